//go:build e2e

package e2e

import (
	"encoding/json"
	"math"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tmbench/tmbench/metrics/result"
	"github.com/tmbench/tmbench/metrics/tally"
)

// Short prompts keep the runs short on a CPU. A flag given again overrides these.
const (
	shortChat    = "--prefix-tokens 300 --input-tokens 80 --output-tokens 8 --requests 100"
	shortAgent   = "--workload agent --prefix-tokens 600 --output-tokens 8 --requests 100"
	shortLongdoc = "--workload longdoc --prefix-tokens 400 --prefixes 12 --order random --output-tokens 4 --concurrency 2 --requests 100"
)

// onSim keeps the engine's scheduler and cache, at a pace that does not depend on the machine.
const onSim = "--backend sim "

// eachSeed runs check with one seed, or with three under -full.
func eachSeed(t *testing.T, name string, check func(t *testing.T, seed string)) {
	for seed := 1; seed == 1 || *full && seed <= 3; seed++ {
		t.Run(name+"/seed="+strconv.Itoa(seed), func(t *testing.T) { check(t, strconv.Itoa(seed)) })
	}
}

// expectCause runs flags, whose first finding must be want, or which must have none if want is "".
func expectCause(t *testing.T, want, seed, flags string, urls ...string) (*result.Summary, string) {
	t.Helper()
	args := append(strings.Fields(flags), "--seed", seed)
	for _, u := range urls {
		args = append(args, "--url", u)
	}
	dir := run(t, args...)
	s := summary(t, dir)
	if got := firstFinding(s); got != want {
		t.Errorf("the first finding is %q, want %q", got, want)
	}
	if m := s.Cache.MissedTokens; m.FirstUse+m.Concurrent+m.Rounding+m.Lost != s.Tokens.Input-*s.Tokens.Cached {
		t.Errorf("%+v do not add up to %d less %d", *m, s.Tokens.Input, *s.Tokens.Cached)
	}
	return s, dir
}

func firstFinding(s *result.Summary) string {
	if len(s.Findings) == 0 {
		return ""
	}
	return s.Findings[0].Code
}

// byRepliesAlone returns a run's first finding, had its server no metrics.
func byRepliesAlone(t *testing.T, dir string) string {
	t.Helper()
	must(t, os.Remove(filepath.Join(dir, "server.jsonl")))
	s, err := tally.Summarize(dir)
	must(t, err)
	return firstFinding(s)
}

func startEngine(t *testing.T, flags string) string {
	t.Helper()
	u, _ := serve(t, binary, append([]string{"serve"}, strings.Fields(flags)...)...)
	return u
}

func TestCausesPlantedInTheEngine(t *testing.T) {
	const long, steady = 1, 2 // a steady load's replies may fit both size and expiry
	const preempting = "--prefix-tokens 300 --prefixes 2 --output-tokens 200 --concurrency 8 --requests 60"
	for _, c := range []struct {
		name, engine, flags, want string
		kind                      int
	}{
		{"small/chat", onSim + "--cache-tokens 4000", shortChat, "cache_too_small", steady},
		{"small/default", onSim + "--cache-tokens 6000", "--requests 100", "cache_too_small", long},
		{"small/nearly", onSim + "--cache-tokens 9000", "--requests 200", "cache_too_small", long | steady},
		{"small/agent", onSim + "--cache-tokens 5000", shortAgent, "cache_too_small", 0},
		{"small/longdoc", onSim + "--cache-tokens 2800", shortLongdoc + " --prefix-tokens uniform(300,600)", "cache_too_small", 0},
		{"small/blocks", onSim + "--cache-tokens 4096 --block-tokens 64", shortChat, "cache_too_small", steady},
		{"small/preempting", onSim + "--cache-tokens 3072", preempting, "cache_too_small", long | steady},
		// One request at a time: on a busy CPU, those in flight reach the cache in any order.
		{"small/cpu", "--cache-tokens 4000", shortChat + " --concurrency 1 --sessions 16", "cache_too_small", steady},
		{"small/cpu/agent", "--cache-tokens 5000", shortAgent, "cache_too_small", long},
		{"ttl/default", onSim + "--ttl 500ms", "--requests 60", "expiry", steady},
		{"ttl/chat", onSim + "--ttl 1s", shortChat + " --think-time uniform(0s,2s) --sessions 16", "expiry", 0},
		{"ttl/queued", onSim + "--ttl 1s --max-batch 1", "--concurrency 8 --sessions 8 --requests 50", "expiry", long | steady},
		{"ttl/cpu/agent", "--ttl 2s", shortAgent + " --think-time uniform(0s,4s) --sessions 8", "expiry", long},
		{"off/chat", "--no-prefix-cache", shortChat + " --requests 40", "caching_off", 0},
		{"off/agent", onSim + "--no-prefix-cache", shortAgent + " --requests 30 --concurrency 2", "caching_off", 0},
		{"router", onSim + "--replicas 2 --router round-robin", shortAgent, "no_affinity", 0},
		{"blocks", onSim + "--block-tokens 256", shortChat + " --requests 60", "block_rounding", 0},
		{"unshared", onSim, "--workload random --input-tokens 100 --output-tokens 4 --concurrency 1 --requests 30", "little_sharing", 0},
	} {
		if c.kind&long != 0 && !*full {
			continue
		}
		eachSeed(t, c.name, func(t *testing.T, seed string) {
			t.Parallel()
			_, dir := expectCause(t, c.want, seed, c.flags, startEngine(t, c.engine))
			if got := byRepliesAlone(t, dir); got != c.want && (c.kind&steady == 0 || got != "evicted_or_expired") {
				t.Errorf("by the replies alone the first finding is %q, want %q", got, c.want)
			}
		})
	}
	eachSeed(t, "queue", func(t *testing.T, seed string) {
		expectCause(t, "queueing", seed, shortChat+" --concurrency 8 --requests 60", startEngine(t, onSim+"--max-batch 1"))
	})
}

func TestCausesOfAHealthyEngine(t *testing.T) {
	for block, flags := range map[int64]string{1: shortLongdoc + " --prefixes 4", 16: shortChat, 32: shortAgent} {
		eachSeed(t, "block="+strconv.FormatInt(block, 10), func(t *testing.T, seed string) {
			s, _ := expectCause(t, "", seed, flags+" --requests 50 --concurrency 2", startEngine(t, "--block-tokens "+strconv.FormatInt(block, 10)))
			if g := s.Cache.Causes.Inferred; s.Cache.MissedTokens.Lost > 0 || g.Counts > 4 && g.Block != block {
				t.Errorf("%+v, %+v", *s.Cache.MissedTokens, g)
			}
		})
	}
}

// roundRobin hides servers behind one URL.
func roundRobin(t *testing.T, urls ...string) string {
	var targets []*url.URL
	for _, u := range urls {
		target, err := url.Parse(u)
		must(t, err)
		targets = append(targets, target)
	}
	var turn atomic.Int64
	proxy := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(targets[0])
		if r.In.Method == http.MethodPost {
			r.Out.URL.Host = targets[turn.Add(1)%int64(len(targets))].Host
		}
	}})
	t.Cleanup(proxy.Close)
	return proxy.URL
}

func TestCausesAcrossReplicas(t *testing.T) {
	a, b := startEngine(t, onSim), startEngine(t, onSim)
	for name, flags := range map[string]string{"chat": shortChat, "agent": shortAgent} {
		eachSeed(t, name+"/sticky", func(t *testing.T, seed string) { expectCause(t, "", seed, flags, a, b) })
		eachSeed(t, name+"/spread", func(t *testing.T, seed string) { expectCause(t, "no_affinity", seed, flags+" --spread", a, b) })
		eachSeed(t, name+"/proxy", func(t *testing.T, seed string) { expectCause(t, "no_affinity", seed, flags, roundRobin(t, a, b)) })
	}
}

func TestCausesOnLlamaServer(t *testing.T) {
	if !*full {
		t.Skip("llama-server takes a minute for this: make e2e-full")
	}
	// One thread, since two spin while they wait for each other on a busy machine.
	u, _ := serve(t, tool(t, "llama-native/bin/llama-server"), "--model", tool(t, "model.gguf"), "--threads", "1", "--parallel", "1", "--cache-ram", "0", "--no-ui", "--offline")
	const flags = "--prefixes 1 --prefix-tokens 80 --input-tokens 30 --output-tokens 4 --concurrency 1 --sessions 1 --requests 12"
	eachSeed(t, "healthy", func(t *testing.T, seed string) {
		s, _ := expectCause(t, "", seed, flags, u)
		if s.Cache.MissedTokens.Lost > 0 || s.Cache.Causes.Inferred.Block != 1 {
			t.Errorf("%+v, %+v", *s.Cache.MissedTokens, s.Cache.Causes.Inferred)
		}
	})
	eachSeed(t, "off", func(t *testing.T, seed string) {
		expectCause(t, "caching_off", seed, flags+` --requests 7 --extra-body {"cache_prompt":false}`, u)
	})
}

func TestCausesCurveAgreesWithAnalyze(t *testing.T) {
	dir := run(t, append(strings.Fields(shortAgent+" --prefixes 3"), "--engine-args", onSim)...)
	s, err := tally.Summarize(dir)
	must(t, err)
	drawn := slices.DeleteFunc(s.Detail.Capacity, func(p [2]float64) bool { return p[0] < 2048 })
	var sizes []string
	for _, p := range drawn {
		sizes = append(sizes, strconv.Itoa(int(p[0])))
	}
	stdout, stderr, code := tmbench(t, "analyze", dir, "--policy", "lru", "--keep-replies", "--block-tokens", "1", "--capacity-tokens", strings.Join(sizes, ","), "--format", "json")
	var analysis struct {
		Curves []struct {
			HitRate float64 `json:"hit_rate"`
		}
	}
	if err := json.Unmarshal([]byte(stdout), &analysis); err != nil || code != 0 || len(analysis.Curves) != len(drawn) || len(drawn) < 8 {
		t.Fatalf("%v, exit code %d\n%s%s", err, code, stdout, stderr)
	}
	for i, p := range drawn {
		if got := analysis.Curves[i].HitRate; math.Abs(got-p[1]) > 0.01 {
			t.Errorf("at %.0f tokens the report has %.4f, and analyze %.4f", p[0], p[1], got)
		}
	}
}
