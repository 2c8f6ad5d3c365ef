package draftmodel_test

import (
	"context"
	"flag"
	"math"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/tmbench/tmbench/engine/eviction"
	"github.com/tmbench/tmbench/engine/internal/backend"
	"github.com/tmbench/tmbench/engine/internal/cpu"
	"github.com/tmbench/tmbench/engine/internal/diskcache"
	"github.com/tmbench/tmbench/engine/internal/draftmodel"
	"github.com/tmbench/tmbench/engine/internal/kernels"
	"github.com/tmbench/tmbench/engine/internal/model"
	"github.com/tmbench/tmbench/engine/internal/scheduler"
	"github.com/tmbench/tmbench/engine/internal/speculate"
	"github.com/tmbench/tmbench/engine/internal/tiers"
)

// Every run tries the same cases, unless -rapid.seed asks for others.
func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.checks", "200")
	m.Run()
}

var (
	shape = model.Config{Layers: 2, Hidden: 32, Intermediate: 32, Heads: 1, KVHeads: 1, HeadDim: 32, Vocab: 12, EOS: []int{0}, RopeTheta: 10000, NormEpsilon: 1e-5}
	// As a draft model, target is wrong only if its KV is. Stranger is right by chance.
	target, stranger = model.Random(shape, 1), model.Random(shape, 2)
)

// counted is a draft model's back end that counts its work.
type counted struct {
	*cpu.Backend
	passes, rows, largest, reach int
}

func (c *counted) Step(batch []backend.Segment) ([]backend.Token, error) {
	rows := 0
	for _, s := range batch {
		rows, c.reach = rows+len(s.Tokens), max(c.reach, s.Position+len(s.Tokens))
	}
	c.passes, c.rows, c.largest = c.passes+1, c.rows+rows, max(c.largest, rows)
	return c.Backend.Step(batch)
}

type testingT interface {
	rapid.TB
	Cleanup(func())
	Context() context.Context
}

// rig is a scheduler with a draft model, which a test steps.
type rig struct {
	*scheduler.Scheduler
	t     testingT
	pair  *draftmodel.Pair
	draft *counted
}

// ample has room for everything, and drafts whether or not it pays.
func ample() scheduler.Settings {
	return scheduler.Settings{
		Pool: backend.Pool{Blocks: 200, BlockTokens: 4}, PrefixCache: true, MaxBatch: 8, PrefillChunk: 1000,
		Speculation: speculate.Settings{Tokens: 3, StepCost: math.Inf(1), MaxSegments: 100, Model: speculate.Model{Context: 1000}},
	}
}

func newRig(t testingT, s scheduler.Settings, draft *model.Model, below *tiers.Settings) rig {
	onCPU := func(m *model.Model) *cpu.Backend {
		b, err := cpu.New(m, cpu.Settings{Pool: s.Pool, Threads: 1, Kernels: kernels.Available()[0]})
		if err != nil {
			t.Fatal(err)
		}
		return b
	}
	r := rig{t: t, draft: &counted{Backend: onCPU(draft)}}
	r.pair = draftmodel.New(onCPU(target), r.draft, s.Pool)
	t.Cleanup(func() { _ = r.pair.Close() })
	if below != nil {
		var err error
		below.BlockTokens, below.Choice = s.Pool.BlockTokens, tiers.Swap
		if s.Tiers, err = tiers.New(draftmodel.Offloaded{Pair: r.pair}, *below); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = s.Tiers.Close() })
	}
	s.Eviction, _ = eviction.New[backend.Block](eviction.LRU, 0)
	s.EOS, s.MaxQueue = shape.EOS, 100
	r.Scheduler = scheduler.New(r.pair, s)
	return r
}

func (r rig) submit(ctx context.Context, req scheduler.Request) *scheduler.Sequence {
	q, err := r.Submit(ctx, req)
	if err != nil {
		r.t.Fatal(err)
	}
	return q
}

func (r rig) step() {
	if _, err := r.Step(); err != nil {
		r.t.Fatal(err)
	}
}

func (r rig) finish() (steps int) {
	for ; r.Stats().Running+r.Stats().Waiting > 0; steps++ {
		r.step()
	}
	return steps
}

func replyOf(q *scheduler.Sequence) (reply []backend.Token) {
	for out := range q.Tokens() {
		reply = append(reply, out.Token)
	}
	return reply
}

func (r rig) reply(req scheduler.Request) []backend.Token {
	q := r.submit(r.t.Context(), req)
	r.finish()
	return replyOf(q)
}

// request has a prompt of its own for each seed, and a reply of just so many tokens.
func request(seed, prompt, reply int) scheduler.Request {
	tokens := make([]backend.Token, prompt)
	for i := range tokens {
		tokens[i] = backend.Token(1 + (seed+i*i)%11)
	}
	return scheduler.Request{Prompt: tokens, MaxTokens: reply, Sampling: backend.Sampling{IgnoreEOS: true}}
}

func (r rig) checkAllAccepted() {
	if got := r.Speculated(); got.Drafted == 0 || got.Accepted != got.Drafted {
		r.t.Errorf("the model accepted %d of %d of its own guesses", got.Accepted, got.Drafted)
	}
}

func TestRepliesAreUnchangedAndDraftKVIsNeverStale(t *testing.T) {
	var own, rejected, preemptions, cached, restored int
	rapid.Check(t, func(t *rapid.T) {
		size, s := rapid.SampledFrom([]int{1, 3, 4, 16}).Draw(t, "size"), ample()
		s.Speculation.Tokens = 0
		plain := newRig(t, s, target, nil)
		s.Pool = backend.Pool{Blocks: rapid.IntRange(16, 70).Draw(t, "tokens")/size + 1, BlockTokens: size}
		s.MaxBatch, s.PrefillChunk = rapid.IntRange(1, 6).Draw(t, "batch"), rapid.IntRange(1, 12).Draw(t, "chunk")
		s.Speculation = speculate.Settings{
			Tokens: rapid.IntRange(1, 6).Draw(t, "draft"), MaxSegments: rapid.SampledFrom([]int{100, 7, 3}).Draw(t, "segments"),
			StepCost: rapid.SampledFrom([]float64{math.Inf(1), 4}).Draw(t, "cost"),
			Model:    speculate.Model{PassCost: 1, RowCost: 0.25, Context: rapid.SampledFrom([]int{1000, 20}).Draw(t, "context")},
		}
		var below *tiers.Settings
		switch rapid.IntRange(0, 3).Draw(t, "cache") {
		case 0, 1:
			below = &tiers.Settings{HostBytes: 1 << 20}
		case 2:
			s.PrefixCache = false
		}
		draft := target
		if rapid.IntRange(0, 2).Draw(t, "model") == 2 {
			draft = stranger
		}
		r := newRig(t, s, draft, below)

		type job struct {
			*scheduler.Sequence
			cancel       context.CancelFunc
			prompt, want []backend.Token
		}
		var jobs []job
		for range rapid.IntRange(4, 12).Draw(t, "requests") {
			prompt := rapid.SliceOfN(rapid.SampledFrom([]backend.Token{1, 2, 7}), 1, 6).Draw(t, "prompt")
			if i := rapid.IntRange(0, 2*len(jobs)).Draw(t, "after"); i < len(jobs) { // a next turn
				prompt = slices.Concat(jobs[i].prompt, jobs[i].want, prompt)
				prompt = prompt[:min(len(prompt), s.Pool.Tokens()-2)]
			}
			room := s.Pool.Tokens() - len(prompt)
			req := scheduler.Request{
				Prompt: prompt, MinTokens: rapid.IntRange(0, 12).Draw(t, "least"), MaxTokens: room - rapid.IntRange(0, room-1).Draw(t, "spare"),
				// A model never guesses the end of a reply, so only without one is it always right.
				Sampling: backend.Sampling{IgnoreEOS: draft == target, Temperature: float64(rapid.IntRange(0, 1).Draw(t, "heat")), Seed: rapid.Uint64().Draw(t, "seed")},
			}
			ctx, cancel := context.WithCancel(t.Context())
			jobs = append(jobs, job{r.submit(ctx, req), cancel, prompt, plain.reply(req)})
			for range rapid.IntRange(0, 12).Draw(t, "steps") {
				r.step()
			}
			if i := rapid.IntRange(0, 5*len(jobs)).Draw(t, "cancel"); i > 4*len(jobs) {
				jobs[i%len(jobs)].cancel()
			}
		}
		r.finish()

		for i, j := range jobs {
			got := replyOf(j.Sequence)
			if j.Result().Err != nil {
				j.want = j.want[:min(len(got), len(j.want))]
			}
			if !slices.Equal(got, j.want) {
				t.Fatalf("request %d got %v, want %v", i, got, j.want)
			}
		}
		stats, totals := r.Stats(), r.Speculated()
		if stats.HeldBlocks > 0 || r.draft.reach > s.Speculation.Model.Context {
			t.Fatalf("%d blocks are still held, and the draft model reached position %d", stats.HeldBlocks, r.draft.reach)
		}
		if draft == target && totals.Drafted > 0 {
			r.checkAllAccepted()
			own += totals.Drafted
		}
		rejected, preemptions = rejected+totals.Drafted-totals.Accepted, preemptions+stats.Preemptions
		cached, restored = cached+stats.CachedTokens, restored+stats.Below.Tiers[tiers.Host].HitTokens
	})
	if min(own, rejected, preemptions, cached, restored) < 100 {
		t.Errorf("the cases were too tame: %d own guesses, %d rejected, %d preemptions, %d tokens cached and %d restored", own, rejected, preemptions, cached, restored)
	}
}

// Three conversations take turns. Where there are tiers, the pool holds only one.
func TestAConversationsDraftKVIsComputedOnce(t *testing.T) {
	const chats, turns, question, answer = 3, 5, 30, 10
	for name, below := range map[string]*tiers.Settings{
		"in the pool": nil,
		"from host":   {HostBytes: 1 << 20},
		"from disk":   {Disk: diskcache.Settings{Dir: t.TempDir(), Size: 4 << 20}},
	} {
		t.Run(name, func(t *testing.T) {
			s := ample()
			if below != nil {
				s.Pool.Blocks = s.Pool.BlocksFor(turns*(question+answer)) + 1
			}
			r := newRig(t, s, target, below)
			var histories [chats][]backend.Token
			for range turns {
				for i := range histories {
					req := request(i, question, answer)
					req.Prompt = slices.Concat(histories[i], req.Prompt)
					histories[i] = slices.Concat(req.Prompt, r.reply(req))
					if below != nil {
						if err := r.Tiers.Flush(time.Minute); err != nil {
							t.Fatal(err)
						}
					}
				}
			}
			r.checkAllAccepted()
			// Each turn computes again the part of a block that the last one ended on.
			most := chats * turns * (question + answer + s.Pool.BlockTokens)
			hits := r.Stats().Below.Tiers
			if restored := hits[tiers.Host].HitTokens + hits[tiers.Disk].HitTokens; r.draft.rows > most || below != nil && restored < most {
				t.Errorf("the draft model computed %d tokens, want at most %d; %d were restored", r.draft.rows, most, restored)
			}
		})
	}
}

func TestABatchSharesItsPassesAndItsPrefix(t *testing.T) {
	const sequences, prompt, reply = 6, 41, 13
	r := newRig(t, ample(), target, nil)
	r.reply(request(1, prompt, 1))
	if r.draft.rows > 0 {
		t.Errorf("the draft model computed %d tokens before the first token", r.draft.rows)
	}
	for i := range sequences {
		req := request(1, prompt, reply)
		req.Prompt[prompt-1] = backend.Token(1 + i)
		r.submit(t.Context(), req)
	}
	steps := r.finish()
	r.checkAllAccepted()
	// After the first token, three steps make three guesses and four tokens each.
	if steps != 4 || r.draft.passes != 9 || r.draft.rows > prompt+sequences*reply {
		t.Errorf("%d steps took %d passes of %d tokens in all", steps, r.draft.passes, r.draft.rows)
	}
}

func TestALongPromptIsCaughtUpOnInChunks(t *testing.T) {
	s := ample()
	s.PrefillChunk = 16
	r := newRig(t, s, target, nil)
	r.reply(request(1, 200, 40))
	r.checkAllAccepted()
	if r.draft.largest > s.PrefillChunk+1 {
		t.Errorf("a pass had %d tokens", r.draft.largest)
	}
}

// The second request gets the first one's very blocks, and would be timed as too fast.
func TestNothingIsReusedWithoutAPrefixCache(t *testing.T) {
	s := ample()
	s.PrefixCache = false
	r := newRig(t, s, target, nil)
	r.reply(request(1, 40, 9))
	first := r.draft.rows
	r.reply(request(1, 40, 9))
	if first < 40 || r.draft.rows != 2*first {
		t.Errorf("the draft model computed %d tokens, and then %d", first, r.draft.rows-first)
	}
}

func TestABlockFromAPrefillProcessHasNoDraftKV(t *testing.T) {
	r, table := newRig(t, ample(), target, nil), []backend.Block{5, 2, 9}
	if err := r.pair.Guess(nil, []backend.Draft{{Tokens: request(1, 12, 0).Prompt, Table: table, CatchUp: 11}}); err != nil {
		t.Fatal(err)
	}
	before := r.pair.Missing(table, 12)
	_, size := r.pair.BlockBytes()
	if err := r.pair.Restore(table[1:2], [][]byte{make([]byte, size)}); err != nil {
		t.Fatal(err)
	}
	if after := r.pair.Missing(table, 12); before != 1 || after != 5 {
		t.Errorf("%d positions were missing, and then %d; want 1 and 5", before, after)
	}
}
