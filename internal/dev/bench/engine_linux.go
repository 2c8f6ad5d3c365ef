package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/tmbench/tmbench/internal/dev/bench/internal/bandwidth"
	"github.com/tmbench/tmbench/internal/dev/bench/internal/child"
	"github.com/tmbench/tmbench/metrics/result"
)

// Both servers get the same room: a slot for each session, and so many tokens in each.
const (
	chatSessions = 16
	slotTokens   = 2304
)

// A match is the engine beside llama-server.
type match struct {
	*rig
	tools           string
	threads, trials int
	shrink          int
	llamaArgs       string
	page            page

	// These are of the type that is being measured.
	weights weightType
	gguf    string

	bandwidths []float64 // in GB/s
	llamaCPU   string    // the instructions that llama.cpp says it was compiled for
}

// A pair holds something of the engine's, then the same of llama-server's.
type pair[T any] [2]T

func benchEngine(ctx context.Context, args []string, out io.Writer) error {
	m := new(match)
	flags := flag.NewFlagSet("engine", flag.ContinueOnError)
	flags.IntVar(&m.threads, "threads", min(runtime.GOMAXPROCS(0), 8), "threads of each server")
	flags.IntVar(&m.trials, "trials", 5, "trials of each server for each metric; chat takes half as many")
	only := flags.String("only", "", "measure one type of weights: bf16, int8 or int4")
	flags.IntVar(&m.shrink, "shrink", 1, "divide every length by this, to try the benchmark out")
	flags.StringVar(&m.llamaArgs, "llama-args", "--flash-attn on", "settings of llama-server")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if flags.NArg() > 0 || min(m.threads, m.trials, m.shrink) < 1 || m.shrink > 16 {
		return fmt.Errorf("-threads and -trials must be at least 1, and -shrink from 1 to 16; %w", errUsage)
	}
	types := slices.DeleteFunc(slices.Clone(weightTypes), func(w weightType) bool { return *only != "" && w.name != *only })
	if len(types) == 0 {
		return fmt.Errorf("-only must be bf16, int8 or int4; %w", errUsage)
	}
	var err error
	if m.rig, err = newRig(ctx); err != nil {
		return err
	}
	defer m.close()
	if err := m.installLlama(ctx); err != nil {
		return err
	}
	m.page.caption = fmt.Sprintf("%s on %d threads of %s, %s. Medians of %d interleaved trials, with their range.",
		engineModel, m.threads, child.CPUName(), runtime.Version(), m.trials)
	m.page.header = []string{"Weights", "Metric", "tmbench", "llama.cpp", "Ratio", "Target", "Result"}
	for _, m.weights = range types {
		for _, measure := range []func(context.Context) error{m.writeGGUF, m.oneStream, m.chat, m.perplexity, m.memory, m.cacheShare} {
			if err := measure(ctx); err != nil {
				return err
			}
		}
	}
	m.noteMethod()
	return m.page.write(out)
}

func (m *match) noteMethod() {
	if m.shrink > 1 {
		m.page.note("Every length is divided by %d, so these are not the benchmark's figures.", m.shrink)
	}
	m.page.note("Decode is 1 / TPOT of `%s`, and prefill is uncached tokens / TTFT of `%s`.", m.decodeLoad(), m.prefillLoad())
	m.page.note("These threads read memory at %s GB/s, by the best of four ways to read 1 GiB. A token counts as its weights, without its KV.", spread(m.bandwidths))
	m.page.note("Chat is `%s`, with a new prefix in each of %d trials.", m.chatLoad(), m.chatTrials())
	m.page.note("Perplexity is of %d chunks of 512 tokens from Newton's Opticks, scored as llama-perplexity does.", m.perplexityChunks())
	m.page.note("Memory is the peak RSS over the weights and a pool of %s, which `%s` overflows.", megabytes(smallPool*kvTokenBytes), m.noHits())
	m.page.note("llama-server has `%s`, and a slot for each stream. llama.cpp reports `%s`.", m.llamaArgs, m.llamaCPU)
}

func (m *match) installLlama(ctx context.Context) error {
	script := filepath.Join(m.root, "internal", "dev", "tools", "install.sh")
	install := exec.CommandContext(ctx, script, "llama-native", "model")
	install.Stderr = os.Stderr
	if err := install.Run(); err != nil {
		return fmt.Errorf("installing llama-server and the model: %w", err)
	}
	path, err := exec.CommandContext(ctx, script, "path").Output()
	if err != nil {
		return err
	}
	m.tools = strings.TrimSpace(string(path))
	if kind, _ := os.ReadFile(filepath.Join(m.tools, "model.kind")); strings.TrimSpace(string(kind)) != "real" {
		return fmt.Errorf("%s could not be downloaded", engineModel)
	}
	return nil
}

func (m *match) launchEngine(ctx context.Context, cacheTokens int) (*contender, error) {
	args := []string{
		m.tmbench, "serve", "--backend", "cpu", "--model", engineModel, "--threads", strconv.Itoa(m.threads),
		"--context", strconv.Itoa(slotTokens), "--cache-tokens", strconv.Itoa(cacheTokens),
	}
	if m.weights.dtype != "" {
		args = append(args, "--weight-dtype", m.weights.dtype)
	}
	return m.launch(ctx, args...)
}

// withBoth calls use with a new server of each kind, sized for so many streams.
func (m *match) withBoth(ctx context.Context, streams int, use func(pair[*contender]) error) error {
	ours, err := m.launchEngine(ctx, streams*slotTokens)
	if err != nil {
		return err
	}
	defer ours.stop()
	theirs, err := m.launch(ctx, append([]string{
		m.llamaProgram("llama-server"), "--model", m.gguf, "--no-ui", "--offline",
		"--threads", strconv.Itoa(m.threads), "--parallel", strconv.Itoa(streams), "--ctx-size", strconv.Itoa(streams * slotTokens),
	}, strings.Fields(m.llamaArgs)...)...)
	if err != nil {
		return err
	}
	defer theirs.stop()
	return use(pair[*contender]{ours, theirs})
}

// trial gives each server the same load, and adds to runs. They take turns to go first.
func (m *match) trial(ctx context.Context, servers pair[*contender], runs *pair[[]*result.Summary], load string) error {
	n := len(runs[0])
	log.Printf("%s, trial %d of %s", m.weights.name, n+1, load)
	for _, side := range []int{n % 2, 1 - n%2} {
		s, err := m.drive(ctx, servers[side].url, load)
		if err != nil {
			return err
		}
		runs[side] = append(runs[side], s)
	}
	return nil
}

const alone = "--workload random --concurrency 1 --requests 1 --input-tokens %d --output-tokens %d"

func (m *match) decodeLoad() string  { return fmt.Sprintf(alone, 32, 128/m.shrink) }
func (m *match) prefillLoad() string { return fmt.Sprintf(alone, 2000/m.shrink, 2) }

func (m *match) oneStream(ctx context.Context) error {
	var decodes, prefills pair[[]*result.Summary]
	var bandwidths []float64
	err := m.withBoth(ctx, 1, func(servers pair[*contender]) error {
		for range m.trials {
			read, err := bandwidth.Measure(m.threads)
			if err != nil {
				return err
			}
			bandwidths = append(bandwidths, read/1e9)
			if err := m.trial(ctx, servers, &decodes, m.decodeLoad()); err != nil {
				return err
			}
			if err := m.trial(ctx, servers, &prefills, m.prefillLoad()); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	m.bandwidths = append(m.bandwidths, bandwidths...)

	speeds := figures(decodes, func(s *result.Summary) float64 { return 1000 / s.TPOT.Mean })
	m.compare("Decode, one stream (tokens/s)", speeds, 1.1)
	if m.weights.dtype == "" { // both read the same number of bytes
		share := func(side int) float64 {
			return median(speeds[side]) * float64(m.weights.bytes) / 1e9 / median(bandwidths)
		}
		m.row("Decode, share of memory bandwidth", percent(share(0)), percent(share(1)), "", "at least 85%", share(0) >= 0.85)
	}
	m.compare("Prefill, 2,000 tokens (tokens/s)",
		figures(prefills, func(s *result.Summary) float64 { return float64(s.Tokens.Input-cached(s)) * 1000 / s.TTFT.Mean }), 1.5)
	return nil
}

// chatLoad is smaller than the workload's defaults, so that a trial takes under a minute on two cores.
func (m *match) chatLoad() string {
	return fmt.Sprintf("--workload chat --concurrency %d --sessions %[1]d --turns 2 --requests %d --prefix-tokens %d --input-tokens %d --output-tokens %d",
		chatSessions, 2*chatSessions, 600/m.shrink, 32/m.shrink, max(2, 16/m.shrink))
}

func (m *match) chatTrials() int { return (m.trials + 1) / 2 }

func (m *match) chat(ctx context.Context) error {
	var runs pair[[]*result.Summary]
	err := m.withBoth(ctx, chatSessions, func(servers pair[*contender]) error {
		for range m.chatTrials() {
			if err := m.trial(ctx, servers, &runs, m.chatLoad()); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	m.compare("Chat, 16 sessions (output tokens/s)", figures(runs, func(s *result.Summary) float64 { return s.Throughput.OutputTokens }), 2)
	hits := figures(runs, func(s *result.Summary) float64 { return float64(cached(s)) / float64(s.Tokens.Input) })
	m.page.note("In %s, chat's hit rate is %s for tmbench and %s for llama-server.", m.weights.name, percent(median(hits[0])), percent(median(hits[1])))
	return nil
}

func cached(s *result.Summary) int64 {
	if s.Tokens.Cached == nil {
		return 0
	}
	return *s.Tokens.Cached
}

func figures(runs pair[[]*result.Summary], of func(*result.Summary) float64) (values pair[[]float64]) {
	for side := range runs {
		for _, s := range runs[side] {
			values[side] = append(values[side], of(s))
		}
	}
	return values
}

// compare adds a row in which more is better.
func (m *match) compare(name string, values pair[[]float64], least float64) {
	ratio := median(values[0]) / median(values[1])
	m.row(name, spread(values[0]), spread(values[1]), fmt.Sprintf("%.2f", ratio), fmt.Sprint("at least ", least), ratio >= least)
}

func (m *match) row(name, ours, theirs, ratio, target string, met bool) {
	result := "missed"
	if met {
		result = "met"
	}
	m.page.rows = append(m.page.rows, []string{m.weights.name + ", " + m.weights.llama, name, ours, theirs, ratio, target, result})
}

func spread(values []float64) string {
	if len(values) == 1 {
		return fmt.Sprintf("%.1f", values[0])
	}
	return fmt.Sprintf("%.1f (%.1f to %.1f)", median(values), slices.Min(values), slices.Max(values))
}

func percent(share float64) string { return fmt.Sprintf("%.1f%%", 100*share) }
