package calibrate

import (
	"bytes"
	"encoding/json"
	"io"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/tmbench/tmbench/internal/virtual"
	"github.com/tmbench/tmbench/loadgen"
	"github.com/tmbench/tmbench/metrics/metric"
	"github.com/tmbench/tmbench/metrics/result"
	"github.com/tmbench/tmbench/metrics/runfolder"
	"github.com/tmbench/tmbench/workloads"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func random(input, output string) workloads.Settings {
	w := must(workloads.Defaults("random"))
	w.InputTokens, w.OutputTokens = must(workloads.ParseLength(input)), must(workloads.ParseLength(output))
	return w
}

func simulate(t *testing.T, args string, w workloads.Settings, load loadgen.Load, dir string) *result.Summary {
	t.Helper()
	return must(virtual.Run(t.Context(), virtual.Config{Engine: must(virtual.ParseEngineArgs(args)), Workload: w, Load: load, Dir: dir}))
}

// rewrite changes a run's run.json.
func rewrite(t *testing.T, dir string, change func(*result.RunInfo)) {
	t.Helper()
	path := filepath.Join(dir, runfolder.RunFile)
	var info result.RunInfo
	if err := runfolder.ReadVersioned(path, &info); err != nil {
		t.Fatal(err)
	}
	change(&info)
	if err := os.WriteFile(path, must(json.Marshal(info)), 0o600); err != nil {
		t.Fatal(err)
	}
}

// measure returns a folder of runs on the simulator that pass for those of a real server with no metrics page.
func measure(t *testing.T, args string, w workloads.Settings, concurrencies ...int) string {
	t.Helper()
	root := t.TempDir()
	for _, n := range concurrencies {
		dir := filepath.Join(root, strconv.Itoa(n))
		simulate(t, args, w, loadgen.Load{Concurrency: n, Requests: 24 + 4*n}, dir)
		rewrite(t, dir, func(info *result.RunInfo) { info.Endpoint.Simulated, info.Endpoint.ModelError = false, nil })
		if err := os.RemoveAll(filepath.Join(dir, "server.jsonl")); err != nil {
			t.Fatal(err)
		}
	}
	return root
}

func TestAFitPredictsAnotherWorkloadAndLoad(t *testing.T) {
	for name, c := range map[string]struct {
		hidden, learned string
		rate            float64
	}{
		"like a CPU": {
			"--max-batch 4 --prefill-chunk 256 --calibration step=0.012,decode=0.003,decode-context=2e-6,prompt-step=0.01,prefill=0.001,prefill-context=4e-7,request=0.005",
			"--max-batch 4 --prefill-chunk 256", 0.6,
		},
		// These keep time by the roofline, whose form is not that of the costs.
		"a GPU":         {"--model qwen3-32b --tensor-parallel 2 --max-batch 8 --prefill-chunk 512", "--max-batch 8 --prefill-chunk 512", 4},
		"prompts first": {"--gpu l40s --server-kind sglang", "--server-kind sglang", 4},
	} {
		t.Run(name, func(t *testing.T) {
			hidden := "--backend sim " + c.hidden
			fitted := must(Fits{}.Args(t.Context(), []string{measure(t, hidden, random("uniform(32,1600)", "uniform(8,40)"), 1, 2, 4, 12)}, "", io.Discard))
			t.Log(fitted)
			if !strings.Contains(fitted, c.learned) {
				t.Errorf("it did not learn %s", c.learned)
			}
			// The roofline's servers plan ahead, and the one with given costs does not.
			if ahead := !strings.Contains(hidden, "--calibration"); strings.Contains(fitted, "plan-ahead=1") != ahead {
				t.Errorf("it did not learn that planning ahead is %v", ahead)
			}
			chat, load := must(workloads.Defaults("chat")), loadgen.Load{Rate: c.rate, Requests: 100}
			chat.OutputTokens = workloads.Fixed(48)
			want, got := simulate(t, hidden, chat, load, ""), simulate(t, fitted, chat, load, "")
			for _, name := range []string{"ttft.mean", "ttft.p95", "tpot.mean", "e2e.mean"} {
				measured, _ := metric.MustParse(name).Of(want)
				predicted, _ := metric.MustParse(name).Of(got)
				t.Logf("%s: %.1f ms predicted, %+.1f%%", name, predicted, 100*(predicted/measured-1))
				if !(math.Abs(predicted/measured-1) <= 0.10) {
					t.Errorf("%s is %.1f ms, and %.1f ms was predicted", name, measured, predicted)
				}
			}
			if e := got.ModelError; e == nil || e.Source != result.FromCalibration || e.TTFT == nil || *e.TTFT > 0.15 {
				t.Errorf("the prediction's error is: %v", e)
			}
		})
	}
}

// On llama-server, three first turns that came together each computed their shared prefix.
func TestOnlyLlamaServerKeepsARunningPrefixToItself(t *testing.T) {
	runs := measure(t, "--backend sim", random("uniform(32,320)", "16"), 2)
	chat := must(workloads.Defaults("chat"))
	chat.Prefixes, chat.Turns = 1, workloads.Fixed(1)
	for server, shares := range map[string]bool{"vllm": true, "llamacpp": false} {
		rewrite(t, filepath.Join(runs, "2"), func(info *result.RunInfo) { info.Endpoint.Server = server })
		fitted := must(Fits{}.Args(t.Context(), []string{runs}, "", io.Discard))
		together := simulate(t, fitted, chat, loadgen.Load{Concurrency: 3, Requests: 3}, "")
		inTurn := simulate(t, fitted, chat, loadgen.Load{Concurrency: 1, Requests: 3}, "")
		if *together.Cache.HitRate > 0.3 != shares || *inTurn.Cache.HitRate < 0.3 {
			t.Errorf("%s: the hit rate is %.2f together, and %.2f in turn", server, *together.Cache.HitRate, *inTurn.Cache.HitRate)
		}
	}
}

func TestOneLoadAndLengthCannotTellTheCostsApart(t *testing.T) {
	var log bytes.Buffer
	runs := measure(t, "--backend sim", random("200", "16"), 1)
	fitted := must(Fits{}.Args(t.Context(), []string{runs, filepath.Join(runs, "1")}, "", &log))
	for _, want := range []string{"in 1 run ", "cannot tell these costs apart: step, decode,", "did not fill the server's batch"} {
		if !strings.Contains(log.String(), want) {
			t.Errorf("%q is not in:\n%s", want, &log)
		}
	}
	e := simulate(t, fitted, random("200", "16"), loadgen.Load{Concurrency: 8, Requests: 80}, "").ModelError
	if e.TTFT != nil || !strings.Contains(e.Basis, "outside the calibration") {
		t.Errorf("at 8 in flight: %v", e)
	}
}

func TestRunsThatCannotBeFittedAreRefused(t *testing.T) {
	for want, change := range map[string]func(*result.RunInfo){
		"is simulated":          func(info *result.RunInfo) { info.Endpoint.Simulated = true },
		"is invalid":            func(info *result.RunInfo) { info.End = nil },
		"must be of one server": func(info *result.RunInfo) { info.Settings["model"] = "another" },
		"several servers":       func(info *result.RunInfo) { info.Groups["url"] = []string{"a", "b"} },
	} {
		runs := measure(t, "--backend sim", random("50", "4"), 1, 2)
		rewrite(t, filepath.Join(runs, "2"), change)
		if _, err := (Fits{}).Args(t.Context(), []string{runs}, "", io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
