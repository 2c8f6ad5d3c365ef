package run

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/tmbench/tmbench/cmd/tmbench/internal/config"
	"github.com/tmbench/tmbench/loadgen"
	"github.com/tmbench/tmbench/metrics"
	"github.com/tmbench/tmbench/workloads"
)

// Flags are the flags of every command that sends load.
type Flags struct {
	Endpoint   loadgen.Endpoint
	EngineArgs string
	Load       loadgen.Load
	SLO        []string
	Label, Out string

	set           *pflag.FlagSet
	workloads     []string
	shape         workloads.Settings // only the fields whose flags were given count
	config        string
	preset        string
	tokenizer     string
	metricsListen string
	habits        habits
}

// SectionKey names the annotation that puts a flag in a section of the help.
const SectionKey = "section"

// Register adds the flags to set.
func (f *Flags) Register(set *pflag.FlagSet) {
	f.set, set.SortFlags = set, false
	set.SetNormalizeFunc(normalize)
	for _, section := range []struct {
		title    string
		register func(*pflag.FlagSet)
	}{
		{"Endpoint", f.registerEndpoint}, {"Workload", f.registerWorkload}, {"Load", f.registerLoad}, {"Results", f.registerResults},
	} {
		part := pflag.NewFlagSet(section.title, pflag.ContinueOnError)
		part.SortFlags = false
		section.register(part)
		part.VisitAll(func(flag *pflag.Flag) { flag.Annotations = map[string][]string{SectionKey: {section.title}} })
		set.AddFlagSet(part)
	}
	f.habits.register(set)
}

func (f *Flags) registerEndpoint(set *pflag.FlagSet) {
	e := &f.Endpoint
	set.StringArrayVar(&e.URLs, "url", nil, "`URL` of an OpenAI-compatible server; repeat it for replicas (default: the bundled engine)")
	set.StringVar(&f.EngineArgs, "engine-args", "", "`FLAGS` of serve for the bundled engine")
	set.StringArrayVar(&e.Models, "model", nil, "`NAME` of the model; several share out the sessions (default: the server's first)")
	set.Var(config.Choice(&e.API, "chat", "completions"), "api", "chat or completions (default: the URL's route, or chat)")
	set.StringVar(&f.tokenizer, "tokenizer", "", "`FOLDER|HUB_ID` of the model, to count tokens where the server gives no usage")
	set.StringVar(&e.APIKey, "api-key", "", "the API `KEY` (default: OPENAI_API_KEY)")
	set.StringArrayVar(&e.Headers, "header", nil, "add the header `'Name: value'`; may be repeated")
	set.StringVar(&e.ExtraBody, "extra-body", "", "`JSON` object of fields to add to each request; null removes one")
	set.StringVar(&e.SessionHeader, "session-header", "", "send each session's id in the header `NAME`")
	set.BoolVar(&e.Spread, "spread", false, "send each turn to the next URL, rather than keep a session on one")
	set.StringVar(&e.CAFile, "ca-file", "", "trust the PEM certificates in `FILE` too")
	set.BoolVar(&e.Insecure, "insecure", false, "do not check the server's certificate")
	e.HTTPVersion = "auto"
	set.Var(config.Choice(&e.HTTPVersion, "auto", "1.1", "2"), "http-version", "1.1, 2, or auto for HTTP/2 where TLS offers it")
	set.DurationVar(&e.Wait, "wait", 0, "wait up to `TIME` for a server that is starting")
	set.DurationVar(&e.Timeout, "timeout", loadgen.DefaultTimeout, "fail a request that takes over `TIME`")
	set.DurationVar(&e.StallTimeout, "stall-timeout", loadgen.DefaultStallTimeout, "fail a reply whose tokens stop for `TIME`")
	set.DurationVar(&e.GiveUp, "give-up", loadgen.DefaultGiveUp, "end the run when no connection has opened for `TIME`")
}

func (f *Flags) registerWorkload(set *pflag.FlagSet) {
	s := &f.shape
	length := func(to *workloads.Dist) pflag.Value { return config.Parsed(to, "DIST", workloads.ParseLength) }
	set.StringSliceVar(&f.workloads, "workload", []string{workloads.Chat}, "chat, agent, longdoc or random; a `LIST`, or all for the first three")
	set.Lookup("workload").DefValue = workloads.Chat
	set.Var(config.Choice(&f.preset, presetNames()...), "preset", "a shape that people compare on: "+strings.Join(presetNames(), ", "))
	set.Var(length(&s.PrefixTokens), "prefix-tokens", "size of a shared opening: a system prompt with its tools, or a document")
	set.Var(config.Parsed(&s.Prefixes, "N", parseWhole), "prefixes", "number of shared openings")
	set.Var(config.Parsed(&s.Zipf, "NAME", parsePopularity), "popularity", "of the openings: uniform, zipf or zipf(exponent)")
	set.Var(length(&s.HistoryTokens), "history-tokens", "text of a session's own, before its first question")
	set.Var(length(&s.InputTokens), "input-tokens", "new tokens a turn")
	set.Var(length(&s.OutputTokens), "output-tokens", "length of a reply")
	set.Var(length(&s.Turns), "turns", "turns a session")
	set.Var(config.Parsed(&s.ThinkTime, "DIST", workloads.ParsePause), "think-time", "pause between turns; for agent, the tool's latency")
	set.Var(config.Choice(&s.History, "live", "fixed"), "history", "live sends the server's replies back, and fixed seeded ones (default live)")
	set.Var(config.Parsed(&s.CompactShare, "SHARE", metrics.ParseShare), "compact-share", "agent: sessions that compact their history")
	set.Var(config.Choice(&s.Order, "tile", "interleave", "random"), "order", "longdoc: tile, interleave or random")
	set.Var(config.Parsed(&s.Questions, "N", ParseCount), "questions", "longdoc: questions on each document in a round")
	s.Seed = 1
	set.Var(config.Parsed(&s.Seed, "N", parseSeed), "seed", "fixes lengths, sharing and timing (default 1)")
	set.StringVar(&s.Salt, "salt", "", "`TEXT` that makes prompts new; repeat one to meet a warm cache (default: random)")
}

func (f *Flags) registerLoad(set *pflag.FlagSet) {
	l := &f.Load
	count := func(to *int) pflag.Value { return config.Parsed(to, "N", ParseCount) }
	stages := func(to *loadgen.Stages) pflag.Value { return config.Parsed(to, "STAGES", loadgen.ParseStages) }
	set.Var(count(&l.Concurrency), "concurrency", "requests in flight (default 4); beside a rate, only a cap")
	set.Var(count(&l.Sessions), "sessions", "live sessions that take turns in those slots (default 4 a slot)")
	set.Var(config.Parsed(&l.Rate, "R", ParseRate), "rate", "open loop: requests a second")
	set.Var(config.Parsed(&l.SessionRate, "R", ParseRate), "session-rate", "open loop: new sessions a second")
	set.Var(config.Choice(&l.Arrival, "poisson", "constant", "gamma"), "arrival", "poisson, constant or gamma (default poisson)")
	set.Var(config.Parsed(&l.Burstiness, "X", ParseRate), "burstiness", "shape of gamma: 1 is Poisson, and less is burstier (default 0.5)")
	set.Var(count(&l.Burst), "burst", "arrivals that come at once, at the same mean rate")
	set.Var(stages(&l.ConcurrencyStages), "concurrency-stages", "steps and ramps, as in 4@30s,4-64@2m")
	set.Var(stages(&l.RateStages), "rate-stages", "the same for --rate")
	set.Var(stages(&l.SessionRateStages), "session-rate-stages", "the same for --session-rate")
	set.Var(config.Parsed(&l.CancelShare, "SHARE", metrics.ParseShare), "cancel-share", "streams to close part-way, as in 10%")
	set.Var(count(&l.Requests), "requests", "stop after so many (default: 500, more for a heavier load, or a minute)")
	set.DurationVar(&l.Duration, "duration", 0, "stop sending after `TIME`")
	set.Var(config.Parsed(new(string), "N|TIME", func(s string) (string, error) { return s, f.setWarmup(s) }), "warmup", "unmeasured load before the run")
}

func (f *Flags) registerResults(set *pflag.FlagSet) {
	set.StringArrayVar(&f.SLO, "slo", nil, "`LIMIT` on each request, for goodput, as in 'ttft<=500ms'; may be repeated")
	set.StringVar(&f.Out, "out", "", "new or empty `DIR` for the results (default: a new one under runs/)")
	set.StringVar(&f.Label, "label", "", "`TEXT` that names the run in tables")
	set.StringVar(&f.metricsListen, "metrics-listen", "", "serve the live run to Prometheus at `HOST:PORT`/metrics")
	set.StringVar(&f.config, "config", "", "YAML `FILE` that sets any flag; the command line wins")
}

// ParseCount reads a whole number above 0.
func ParseCount(s string) (int, error) {
	n, err := strconv.ParseUint(s, 10, 31)
	if err != nil || n == 0 {
		return 0, fmt.Errorf("%q is not a whole number above 0", s)
	}
	return int(n), nil
}

// parseWhole stands in for pflag's integers, which read 010 as 8.
func parseWhole(s string) (int, error) {
	n, err := strconv.ParseUint(s, 10, 31)
	if err != nil {
		return 0, fmt.Errorf("%q is not a whole number of 0 or more", s)
	}
	return int(n), nil
}

// ParseRate reads a number above 0.
func ParseRate(s string) (float64, error) {
	r, err := strconv.ParseFloat(s, 64)
	switch {
	case math.IsInf(r, 1):
		return 0, errors.New("inf is not a rate; to send as fast as the server answers, leave it out and give --concurrency")
	case err != nil || !(r > 0):
		return 0, fmt.Errorf("%q is not a number above 0", s)
	}
	return r, nil
}

// parseSeed takes only seeds that JSON readers hold exactly.
func parseSeed(s string) (uint64, error) {
	n, err := strconv.ParseUint(s, 10, 53)
	if err != nil {
		return 0, fmt.Errorf("%q is not a whole number from 0 to 2^53-1", s)
	}
	return n, nil
}

func parsePopularity(s string) (workloads.Zipf, error) {
	switch s {
	case "uniform":
		return 0, nil
	case "zipf":
		return 1, nil
	}
	if inner, ok := strings.CutPrefix(s, "zipf("); ok && strings.HasSuffix(inner, ")") {
		exponent, err := ParseRate(strings.TrimSuffix(inner, ")"))
		return workloads.Zipf(exponent), err
	}
	return 0, fmt.Errorf("%q is not uniform, zipf or zipf(exponent)", s)
}

func (f *Flags) setWarmup(s string) error {
	f.Load.WarmupRequests, f.Load.WarmupDuration = 0, 0
	if n, err := strconv.ParseUint(s, 10, 31); err == nil {
		f.Load.WarmupRequests = int(n)
		return nil
	}
	d, err := time.ParseDuration(s)
	if err != nil || d < 0 {
		return fmt.Errorf("%q is neither a number of requests nor a time, such as 10s", s)
	}
	f.Load.WarmupDuration = d
	return nil
}
