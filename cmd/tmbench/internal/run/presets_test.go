package run

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/tmbench/tmbench/loadgen"
)

func resolve(t *testing.T, args string) loadgen.Job {
	t.Helper()
	f, set := new(Flags), pflag.NewFlagSet("run", pflag.ContinueOnError)
	f.Register(set)
	if err := set.Parse(strings.Fields(args)); err != nil {
		t.Fatal(err)
	}
	jobs, err := f.Resolve(io.Discard)
	if err != nil {
		t.Fatalf("%s: %v", args, err)
	}
	return jobs[0]
}

func TestPresetsHaveThePublishedShapes(t *testing.T) {
	for name, want := range map[string]string{
		"sglang-shared-prefix": "chat: 64 x 2048 + 0, 1 turns of 128 in and 256 out, 1024 requests, 0 at once",
		"lmbenchmark-chat":     "chat: 1 x 1000 + 20000, 20 turns of 64 in and 100 out, 300 requests, 15 at once",
		"lmcache-longdoc":      "longdoc: 8 x 20000 + 0, 1 turns of 32 in and 100 out, 16 requests, 2 at once",
	} {
		job := resolve(t, "--preset "+name)
		w := job.Workload
		got := fmt.Sprintf("%s: %d x %v + %v, %v turns of %v in and %v out, %d requests, %d at once",
			w.Name, w.Prefixes, w.PrefixTokens, w.HistoryTokens, w.Turns, w.InputTokens, w.OutputTokens, job.Load.Requests, job.Load.Concurrency)
		if got != want {
			t.Errorf("%s is\n%s, want\n%s", name, got, want)
		}
	}
}

func TestPresetsLoadGivesWayAsAWhole(t *testing.T) {
	for args, want := range map[string][3]int{
		"":                            {15, 15, 300},
		"--rate 2":                    {0, 0, 300},
		"--max-concurrency 64":        {64, 0, 300},
		"--duration 1m":               {15, 15, 0},
		"--concurrency-stages 1-8@1m": {0, 0, 0},
	} {
		l := resolve(t, "--preset lmbenchmark-chat "+args).Load
		if got := [3]int{l.Concurrency, l.Sessions, l.Requests}; got != want {
			t.Errorf("with %q, concurrency, sessions and requests are %v, want %v", args, got, want)
		}
	}
}
