package speculate_test

import (
	"context"
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/stat/distuv"

	"github.com/tmbench/tmbench/engine/eviction"
	"github.com/tmbench/tmbench/engine/internal/backend"
	"github.com/tmbench/tmbench/engine/internal/cpu"
	"github.com/tmbench/tmbench/engine/internal/cuda"
	"github.com/tmbench/tmbench/engine/internal/cuda/ptx"
	"github.com/tmbench/tmbench/engine/internal/draftmodel"
	"github.com/tmbench/tmbench/engine/internal/kernels"
	"github.com/tmbench/tmbench/engine/internal/kvformat"
	"github.com/tmbench/tmbench/engine/internal/model"
	"github.com/tmbench/tmbench/engine/internal/scheduler"
	"github.com/tmbench/tmbench/engine/internal/speculate"
	"github.com/tmbench/tmbench/engine/internal/tiers"
)

const (
	vocabulary  = 3 // so small that drafts are often right
	maxSegments = 12
	chunk       = 16
)

var prompt = []backend.Token{0, 0, 1, 1, 2, 2, 0, 2, 1, 0}

func tiny() *model.Model {
	return model.Random(model.Config{
		Layers: 2, Hidden: 64, Intermediate: 64, Heads: 2, KVHeads: 1, HeadDim: 32, Vocab: vocabulary, RopeTheta: 10000, NormEpsilon: 1e-5,
	}, 7)
}

// eachFormat runs a check for each type of KV.
func eachFormat(t *testing.T, check func(*testing.T, kvformat.Format), types ...kvformat.Type) {
	samples, err := cpu.Observe(tiny(), prompt, 1)
	if err != nil {
		t.Fatal(err)
	}
	t.Run("bf16", func(t *testing.T) { check(t, kvformat.Format{}) })
	for _, quantised := range types {
		t.Run(quantised.String(), func(t *testing.T) { check(t, samples.Fit(quantised, true)) })
	}
}

func onCPU(t *testing.T, pool backend.Pool, format kvformat.Format) *cpu.Backend {
	b, err := cpu.New(tiny(), cpu.Settings{Pool: pool, Format: format, Threads: 1, Kernels: kernels.Available()[0]})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = b.Close() })
	return b
}

// generate runs the requests together, with drafts of up to so many tokens and a host tier.
func generate(t *testing.T, b backend.Backend, pool backend.Pool, draft int, requests []scheduler.Request) ([][]backend.Token, *scheduler.Scheduler) {
	lru, _ := eviction.New[backend.Block](eviction.LRU, 0)
	host, err := tiers.New(b.(backend.Copier), tiers.Settings{BlockTokens: pool.BlockTokens, HostBytes: 4 << 20, Choice: tiers.Swap})
	if err != nil {
		t.Fatal(err)
	}
	defer host.Close()
	s := scheduler.New(b, scheduler.Settings{
		Tiers: host, Pool: pool, PrefixCache: true, Eviction: lru, MaxBatch: 3, MaxQueue: len(requests), PrefillChunk: chunk,
		Speculation: speculate.Settings{Tokens: draft, NGram: 1, StepCost: math.Inf(1), MaxSegments: maxSegments, Model: speculate.Model{Context: 1000}},
	})
	var sequences []*scheduler.Sequence
	for _, r := range requests {
		q, err := s.Submit(t.Context(), r)
		if err != nil {
			t.Fatal(err)
		}
		sequences = append(sequences, q)
	}
	ctx, stop := context.WithCancel(t.Context())
	done := make(chan error)
	go func() { done <- s.Run(ctx) }()
	replies := make([][]backend.Token, len(sequences))
	for i, q := range sequences {
		for out := range q.Tokens() {
			replies[i] = append(replies[i], out.Token)
		}
	}
	held := s.Stats().HeldBlocks
	stop()
	if err := <-done; err != nil || held != 0 {
		t.Fatalf("error %v, and %d blocks are still held", err, held)
	}
	if got := s.Speculated(); draft > 0 && (got.Accepted == 0 || got.Accepted == got.Drafted) {
		t.Errorf("want drafts both accepted and rejected, got %+v", got)
	}
	return replies, s
}

// mixed returns greedy and sampled requests in turn.
func mixed(n, tokens int) (requests []scheduler.Request) {
	for i := range n {
		requests = append(requests, scheduler.Request{
			Prompt: prompt[i%4:], MaxTokens: tokens, Sampling: backend.Sampling{Temperature: float64(i % 2), Seed: uint64(i)},
		})
	}
	return requests
}

func TestRepliesOnTheCPUAreUnchanged(t *testing.T) {
	eachFormat(t, checkCPU, kvformat.FP8, kvformat.FP4)
}

func checkCPU(t *testing.T, format kvformat.Format) {
	requests, ample := mixed(8, 40), backend.Pool{Blocks: 40, BlockTokens: 16}
	first, _ := generate(t, onCPU(t, ample, format), ample, 0, requests)
	// Second turns read, from the host tier, the blocks that drafts were written to.
	for i, reply := range first {
		next := requests[i]
		next.Prompt, next.MaxTokens = slices.Concat(next.Prompt, reply), 20
		requests = append(requests, next)
	}
	want, _ := generate(t, onCPU(t, ample, format), ample, 0, requests)
	for _, size := range []int{1, 2, 5, 16, 32} {
		pool := backend.Pool{Blocks: 100 / size, BlockTokens: size}
		got, s := generate(t, onCPU(t, pool, format), pool, 5, requests)
		preemptions, restored := s.Stats().Preemptions, s.Stats().Below.Tiers[tiers.Host].HitTokens
		if !slices.EqualFunc(got, want, slices.Equal) || preemptions == 0 || restored == 0 {
			t.Errorf("blocks of %d, with %d preemptions and %d tokens restored:\ngot  %v\nwant %v", size, preemptions, restored, got, want)
		}
	}
}

// The interpreter faults on a race between blocks, so this also shows that the rows of
// one table may share a step. A request joins while others draft, which takes no graph.
func TestRepliesOnTheGPUAreUnchanged(t *testing.T) { eachFormat(t, checkGPU, kvformat.FP8) }

func checkGPU(t *testing.T, format kvformat.Format) {
	requests, pool := mixed(5, 14), backend.Pool{Blocks: 12, BlockTokens: 5}
	b, err := cuda.New(ptx.NewDevice(ptx.Settings{}), tiny(), cuda.Settings{
		BlockTokens: pool.BlockTokens, Blocks: pool.Blocks, MaxRows: chunk + maxSegments, MaxSegments: maxSegments, MaxContext: 24, Format: format,
	})
	if err != nil {
		t.Fatal(err)
	}
	defer b.Close()
	got, _ := generate(t, b, pool, 4, requests)
	if want, _ := generate(t, b, pool, 0, requests); !slices.EqualFunc(got, want, slices.Equal) {
		t.Errorf("got  %v\nwant %v", got, want)
	}
}

// The chances come from the logits alone, not from the sampler.
func TestSampledRepliesHaveTheModelsDistribution(t *testing.T) {
	pool := backend.Pool{Blocks: 4, BlockTokens: 16}
	b := onCPU(t, pool, kvformat.Format{})
	t.Run("n-grams", func(t *testing.T) { checkDistribution(t, b, b, pool) })
	t.Run("a draft model", func(t *testing.T) {
		other, err := cpu.New(model.Random(tiny().Config, 8), cpu.Settings{Pool: pool, Threads: 1, Kernels: kernels.Available()[0]})
		if err != nil {
			t.Fatal(err)
		}
		defer other.Close()
		checkDistribution(t, draftmodel.New(b, other, pool), b, pool)
	})
}

// checkDistribution compares the replies of a back end that drafts with the logits of b, its target.
func checkDistribution(t *testing.T, drafting backend.Backend, b *cpu.Backend, pool backend.Pool) {
	const draws, length, temperature = 4000, 4, 2
	requests := make([]scheduler.Request, draws)
	for i := range requests {
		requests[i] = scheduler.Request{Prompt: prompt, MaxTokens: length, Sampling: backend.Sampling{Temperature: temperature, Seed: uint64(i)}}
	}
	replies, _ := generate(t, drafting, pool, 2, requests)
	seen := map[[length]backend.Token]float64{}
	for _, reply := range replies {
		seen[[length]backend.Token(reply)]++
	}

	var chiSquared, cells float64
	var visit func(reply []backend.Token, expected float64)
	visit = func(reply []backend.Token, expected float64) {
		if len(reply) == length {
			off := seen[[length]backend.Token(reply)] - expected
			chiSquared, cells = chiSquared+off*off/expected, cells+1
			return
		}
		if _, err := b.Step([]backend.Segment{{Tokens: slices.Concat(prompt, reply), Table: []backend.Block{0}, Sampling: &backend.Sampling{}}}); err != nil {
			t.Fatal(err)
		}
		var weights [vocabulary]float64
		sum := 0.0
		for token := range weights {
			weights[token] = math.Exp(float64(b.Logits(0)[token]) / temperature)
			sum += weights[token]
		}
		for token, weight := range weights {
			visit(append(reply, backend.Token(token)), expected*weight/sum)
		}
	}
	visit(nil, draws)
	if limit := (distuv.ChiSquared{K: cells - 1}).Quantile(0.999); chiSquared > limit {
		t.Errorf("chi-squared over %g replies is %.0f, past %.0f", cells, chiSquared, limit)
	}
}
