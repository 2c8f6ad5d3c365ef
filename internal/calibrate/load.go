package calibrate

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/tmbench/tmbench/engine/calibration"
	"github.com/tmbench/tmbench/internal/spec"
	"github.com/tmbench/tmbench/internal/units"
	"github.com/tmbench/tmbench/metrics"
	"github.com/tmbench/tmbench/metrics/result"
	"github.com/tmbench/tmbench/metrics/runfolder"
)

const (
	// mostRuns bounds the time of a fit, and mostRequests the memory of a run, of which a fit uses only the start.
	mostRuns, mostRequests = 64, 100_000
	// mostLost is the share of requests that may lack times. The replay leaves out their load.
	mostLost = 0.02
)

// measured is the runs of one server, and what it said of itself.
type measured struct {
	runs          []calibration.Run
	model         string
	cacheTokens   int
	noPrefixCache bool
	slots         bool // requests in flight share no KV
}

// load reads the runs at paths, each of which is a run, or a folder of trials, steps or workloads.
func load(paths []string) (*measured, error) {
	dirs, err := folders(paths)
	if err != nil {
		return nil, err
	}
	m, first := new(measured), ""
	for _, dir := range dirs {
		loaded, err := metrics.Load(dir)
		if err != nil {
			return nil, err
		}
		if len(loaded.Runs) != 1 {
			return nil, fmt.Errorf("%s is not the folder of one run", dir)
		}
		s := loaded.Runs[0]
		if why := unfit(s); why != "" {
			return nil, fmt.Errorf("%s %s", dir, why)
		}
		server := describeServer(s)
		if first = cmp.Or(first, server); server != first {
			return nil, fmt.Errorf("the runs must be of one server, but %s is of %s and %s of %s", dirs[0], first, dir, server)
		}
		run, err := readRun(dir, s)
		if err != nil {
			return nil, err
		}
		m.runs, m.model = append(m.runs, run), spec.Model.Text(s.Settings)
		m.slots = s.Endpoint.Server == "llamacpp"
		if page := s.Server; page != nil {
			if page.CacheTokens != nil {
				m.cacheTokens = int(*page.CacheTokens)
			}
			m.noPrefixCache = m.noPrefixCache || page.PrefixCaching != nil && !*page.PrefixCaching
		}
	}
	return m, nil
}

// folders returns each run folder once, however often it is named.
func folders(paths []string) (dirs []string, err error) {
	var seen []os.FileInfo
	for _, path := range paths {
		if path == "" {
			return nil, errors.New("a path is empty; name a run's or a sweep's folder")
		}
		if _, err := os.Stat(path); err != nil {
			return nil, fmt.Errorf("%s: %w", path, runfolder.Cause(err))
		}
		found := runfolder.RunFolders(path)
		if found == nil {
			return nil, fmt.Errorf("%s holds no %s; name the folder of a run or a sweep", path, runfolder.RequestsFile)
		}
		for _, dir := range found {
			info, err := os.Stat(dir)
			if err != nil {
				return nil, err
			}
			if !slices.ContainsFunc(seen, func(other os.FileInfo) bool { return os.SameFile(info, other) }) {
				dirs, seen = append(dirs, filepath.Clean(dir)), append(seen, info)
			}
			if len(dirs) > mostRuns {
				return nil, fmt.Errorf("that is more than %d runs; name those of one or two sweeps", mostRuns)
			}
		}
	}
	return dirs, nil
}

// describeServer leaves out the URL, since a server that is started again may have another port.
func describeServer(s *result.Summary) string {
	text := fmt.Sprintf("%q on %s", spec.Model.Text(s.Settings), cmp.Or(s.Endpoint.Server, "an unknown server"))
	if args := spec.EngineArgs.Text(s.Settings); args != "" {
		text += fmt.Sprintf(" with %q", args)
	}
	return text
}

// unfit says why no model can be fitted to a run, or returns "".
func unfit(s *result.Summary) string {
	const someReuse = 0.05
	r, ideal := s.Requests, s.Cache.IdealHitRate
	switch {
	case s.Simulated:
		return "is simulated; a calibration needs the times of a real server"
	case !s.Valid:
		return "is invalid: " + cmp.Or(append(s.InvalidReasons, "it is not marked as valid")...)
	case s.Embeddings():
		return "is of embeddings, which the simulator does not time"
	case spec.ShardCount(s.Settings) > 1:
		return "is one shard of a load; join the shards with tmbench merge"
	case slices.ContainsFunc(s.Groups, func(g result.Group) bool { return g.By == "url" || g.By == "model" }),
		s.Server != nil && (s.Server.Alternated || s.Server.Engines != nil && *s.Server.Engines > 1):
		return "is of several servers or replicas; measure one alone, and simulate more with --replicas"
	case float64(r.Failed+r.Cancelled) > mostLost*float64(r.Total):
		return fmt.Sprintf("has %d of %d requests that failed or were cancelled, and their load cannot be replayed", r.Failed+r.Cancelled, r.Total)
	case s.Tokens.Source != "server":
		return "has only estimates of its tokens, since the server's replies had no usage"
	case s.Tokens.Cached == nil && ideal != nil && *ideal > someReuse:
		return fmt.Sprintf("could have found %s of its input cached, but has no count of how much it did; %s, or measure with --no-reuse",
			units.Percent(*ideal), s.Endpoint.HowToReportCached())
	}
	return ""
}

func readRun(dir string, s *result.Summary) (calibration.Run, error) {
	run := calibration.Run{Name: dir, ClosedLoop: !spec.OpenLoop(s.Settings)}
	untimed := 0
	err := runfolder.EachRecord(dir, func(r *result.Record) error {
		switch {
		case r.Outcome != result.OK || len(run.Requests) == mostRequests:
		case r.TTFT <= r.Wait || r.NotStreamed || r.Hidden > 0 || r.Output == 0 || r.Input == 0:
			untimed++
		default:
			q := calibration.Request{
				Sent: time.Duration(r.Sent-s.Started.UnixMicro()) * time.Microsecond, TTFT: r.TTFT - r.Wait, E2E: r.E2E - r.Wait,
				LongestGap: r.MaxGap, Input: r.Input, Output: r.Output, Session: r.Session,
			}
			if s.Tokens.Cached != nil {
				q.Cached = r.CachedTokens()
			}
			if spec.Rate.In(s.Settings) || spec.RateStages.In(s.Settings) {
				q.Session = len(run.Requests) // the rate sets each one's time, whatever its session
			}
			run.Requests = append(run.Requests, q)
		}
		return nil
	})
	if err != nil {
		return run, err
	}
	if all := untimed + len(run.Requests); float64(untimed) > mostLost*float64(all) {
		return run, fmt.Errorf("%s has %d of %d replies whose stream did not show their first token", dir, untimed, all)
	}
	slices.SortStableFunc(run.Requests, func(a, b calibration.Request) int { return cmp.Compare(a.Sent, b.Sent) })
	return run, nil
}
