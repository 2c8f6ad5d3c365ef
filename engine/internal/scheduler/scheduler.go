// Package scheduler batches sequences continuously. A step is: plan a batch,
// run it on the back end, hand out the tokens.
//
// Every decoding sequence is in every step, and prompts share a fixed number of
// tokens a step in order of arrival. So a long prompt slows the others by one
// chunk's time a token, and never stops them.
//
// When blocks run out the youngest sequence gives up its own and waits. The
// oldest is never preempted for another and fits the pool alone, so some
// sequence always advances.
//
// This file is the whole of a plain step, and loop.go is what other goroutines
// call. Each technique has a file of hooks that do nothing while it is off:
// tiers.go, transfer.go for a prompt that is computed elsewhere, speculation.go and
// draftmodel.go, ranks.go for data-parallel attention, and pipeline.go.
package scheduler

import (
	"slices"
	"sync"
	"time"

	"github.com/tmbench/tmbench/engine/eviction"
	"github.com/tmbench/tmbench/engine/internal/backend"
	"github.com/tmbench/tmbench/engine/internal/clock"
	"github.com/tmbench/tmbench/engine/internal/kvcache"
	"github.com/tmbench/tmbench/engine/internal/migration"
	"github.com/tmbench/tmbench/engine/internal/speculate"
	"github.com/tmbench/tmbench/engine/internal/tiers"
)

// Settings bound the work of a step. They must not change after New.
type Settings struct {
	Pool         backend.Pool
	PrefixCache  bool
	Eviction     eviction.Policy[backend.Block]
	MaxBatch     int   // sequences that hold blocks at once
	MaxQueue     int   // sequences that are accepted beyond those
	PrefillChunk int   // prompt tokens in a step
	EOS          []int // any of these ends a reply
	Ranks        int   // data-parallel ranks, each with its share of MaxBatch and a PrefillChunk of its own; 0 is 1
	Stages       int   // pipeline stages, and so batches in flight; above 1 it needs a backend.Pipeline
	Speculation  speculate.Settings
	Connector    Connector    // nil computes every prompt here
	Tiers        *tiers.Tiers // below the pool; may be nil
	Migrate      bool         // needs Tiers
	Clock        clock.Clock  // the same as that of the back end and the tiers; nil is the system's

	// For a simulation of another server: see serverkind.go.
	Intake       func(promptTokens int) time.Duration // nil is none
	PlanAhead    bool
	PrefillFirst bool
	Slots        bool
}

// Scheduler feeds one back end.
type Scheduler struct {
	Settings
	backend backend.Backend
	paced   backend.Paced // nil unless the back end is
	started time.Time     // the zero of the cache's clock
	longest int           // the most tokens that a sequence can have
	wake    chan struct{}
	idle    bool // the last step found nothing to do
	batch   []backend.Segment
	owners  []*Sequence // of each segment of batch

	mu       sync.Mutex // guards the rest, and is free while the back end runs
	cache    *kvcache.Manager
	migrator *migration.Migrator // nil without Migrate
	waiting  []*Sequence         // oldest first, and all younger than the running
	running  []*Sequence         // oldest first
	totals   Totals
	stopped  bool
	drafting drafting

	intakeEnds time.Time // of the sequence that the last plan could not admit yet
	lastPlan   time.Time
	ranks      []rank
	flights    []flight // oldest first
}

// New returns a scheduler, which does nothing until Run or Step is called.
func New(b backend.Backend, s Settings) *Scheduler {
	s.Clock = clock.OrReal(s.Clock)
	cache := kvcache.New(s.Pool, s.PrefixCache, s.Eviction)
	var tail kvcache.Tail
	if model, ok := b.(interface{ Tail() kvcache.Tail }); ok { // a simulated one with sliding windows or a recurrent state
		tail = model.Tail()
	}
	cache.Keep(tail)
	paced, _ := b.(backend.Paced)
	sched := &Scheduler{Settings: s, backend: b, paced: paced, started: s.Clock.Now(), cache: cache, wake: make(chan struct{}, 1)}
	sched.ranks = make([]rank, max(1, s.Ranks))
	sched.longest = tail.Longest(s.Pool)
	sched.drafting.model, _ = b.(backend.DraftModel)
	sched.attachTiers()
	return sched
}

// Step plans one batch, runs it and delivers its tokens. It reports false when there
// was nothing to do: the next call is then due after a Submit, or at Deadline.
//
// Run is that loop in real time. A caller that keeps virtual time calls Step instead.
func (s *Scheduler) Step() (worked bool, err error) {
	if s.idle && s.paced != nil { // only now, as a stall may have passed meanwhile
		s.paced.Rest()
	}
	defer func() { s.idle = !worked }()
	select {
	case <-s.wake: // this step is the one that was asked for
	default:
	}
	s.plan()
	if copied, err := s.copyBlocks(); err != nil || len(s.batch) == 0 && len(s.flights) == 0 {
		return copied, err
	}
	if s.Stages > 1 {
		return true, s.stepPipeline()
	}
	next, err := s.forward()
	if err != nil {
		return false, err
	}
	s.advance(next)
	return true, nil
}

// plan fills the batch. A sequence is admitted only once it can start, as by
// then an earlier one may have computed their common prefix.
func (s *Scheduler) plan() {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.Clock.Now()
	s.cache.Advance(now.Sub(s.started))
	s.openTiers()
	defer s.sealTiers()
	s.waiting, s.running = s.dropCancelled(s.waiting), s.dropCancelled(s.running)
	s.runTransfers()
	s.growRunning()
	s.intakeEnds = time.Time{}
	s.batch, s.owners = s.batch[:0], s.owners[:0]
	s.refillRanks()
	for i := 0; i < len(s.running) || s.nextInLine() && s.admit(); i++ {
		q := s.running[i]
		if !s.restored(q) || q.transfer.wait {
			continue // its blocks are on their way
		}
		n := q.unplanned()
		if n > 1 {
			n = min(n, s.ranks[q.rank].budget)
			s.ranks[q.rank].budget -= n
		}
		if n > 0 {
			s.batch, s.owners = append(s.batch, q.segment(n)), append(s.owners, q)
		}
	}
	s.lastPlan = now
	if s.PrefillFirst {
		s.deferDecodes()
	}
	if s.Speculation.Tokens > 0 {
		s.draft()
	}
}

func (s *Scheduler) dropCancelled(queue []*Sequence) []*Sequence {
	return slices.DeleteFunc(queue, func(q *Sequence) bool {
		if err := q.ctx.Err(); err != nil {
			s.end(q, err)
		}
		return q.ended
	})
}

// growRunning finds a place for each running sequence's newest token.
func (s *Scheduler) growRunning() {
	for i := 0; i < len(s.running); {
		if q := s.running[i]; s.cache.Grow(&q.table, len(q.tokens)) {
			i++
		} else if !s.reclaim() {
			s.preemptYoungest()
		}
	}
}

// preemptYoungest sends a sequence back to the queue. Whatever of its KV is
// evicted meanwhile will be computed again.
func (s *Scheduler) preemptYoungest() {
	last := len(s.running) - 1
	q := s.running[last]
	q.transfer.close()
	q.leavePipeline()
	s.release(q, 0, 0) // its session's turn is not over
	q.preempted = true
	s.totals.Preemptions++
	s.running = slices.Delete(s.running, last, last+1)
	s.waiting = slices.Insert(s.waiting, 0, q)
}

// admit starts the oldest waiting sequence, if its whole prompt fits. One
// whose prefix is in this very batch waits a step, and then finds it cached.
func (s *Scheduler) admit() bool {
	if len(s.waiting) == 0 || len(s.running) == s.MaxBatch {
		return false
	}
	q := s.waiting[0]
	if s.inIntake(q) {
		return false
	}
	if s.missedPlan(q) || s.paced != nil && !s.paced.Reached(q.ready) {
		s.Wake() // it may join the next step, even if this one is empty
		return false
	}
	if s.PrefixCache && !s.Slots && slices.ContainsFunc(s.running, func(r *Sequence) bool { return r.leads(q, s.Pool) }) {
		return false
	}
	if !s.allocate(q) {
		return false
	}
	if !q.preempted { // finding its own blocks again is no cache hit
		q.result.Cached, q.result.Queued = q.computed, s.Clock.Now().Sub(q.ready)
		s.totals.PromptTokens += len(q.tokens)
		s.totals.CachedTokens += q.computed
	}
	s.waiting = slices.Delete(s.waiting, 0, 1)
	s.running = append(s.running, q)
	s.startTransfer(q)
	return true
}

// advance books the batch as computed, and delivers its tokens.
func (s *Scheduler) advance(next []backend.Token) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.Clock.Now()
	s.cache.Advance(now.Sub(s.started))
	if s.Speculation.Tokens > 0 {
		next = s.verify(next)
	}
	for i, q := range s.owners {
		q.computed += len(s.batch[i].Tokens)
		if !s.Slots {
			s.cache.Publish(&q.table, q.tokens[:q.computed])
		}
		if q.pending() > 0 {
			continue
		}
		token := next[0]
		next = next[1:]
		q.result.Stopped = slices.Contains(s.EOS, int(token))
		if !q.result.Stopped {
			q.extend(token, s.Pool.Named)
			q.request.Sink.Token(Output{token, now.Sub(q.arrived), s.sameOwnerFollows(i)})
			s.totals.GeneratedTokens++
		}
		if q.result.Stopped || q.generated() == q.request.MaxTokens {
			s.freeSlot(q)
			s.end(q, nil)
		}
	}
	s.running = slices.DeleteFunc(s.running, func(q *Sequence) bool { return q.ended })
}

func (s *Scheduler) end(q *Sequence, err error) {
	q.unwatch()
	err = q.endTransfer(err)
	q.leavePipeline()
	s.ranks[q.rank].load--
	s.release(q, q.request.Session, q.arrived.Sub(s.started))
	q.ended, q.result.Err = true, err
	q.request.Sink.End(q.result)
}
