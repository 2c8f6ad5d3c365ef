package scheduler

import (
	"math"
	"slices"
	"time"

	"github.com/tmbench/tmbench/engine/internal/backend"
	"github.com/tmbench/tmbench/engine/internal/clock"
	"github.com/tmbench/tmbench/engine/internal/migration"
	"github.com/tmbench/tmbench/engine/internal/tiers"
)

// This file is all that the scheduler knows of the tiers below the device. Without
// them, each function is a plain call of the cache or the back end, or nothing.
//
// A sequence that has blocks there is admitted like any other, and then sits out
// the steps until they have arrived.

// restoring is a sequence's dealings with the tiers.
type restoring struct {
	restore *tiers.Restore // nil unless it waits for blocks
	// counted is set once its hits are known. Blocks that come back after a later
	// preemption are no hits.
	counted bool
}

func (s *Scheduler) attachTiers() {
	if s.Tiers == nil {
		return
	}
	s.wake = s.Tiers.Attach(s.cache)
	if s.Migrate {
		s.migrator = migration.New(s.Pool, s.cache, s.Tiers, s.Clock)
	}
}

func (s *Scheduler) openTiers() {
	if s.Tiers != nil {
		s.Tiers.Open()
	}
}

func (s *Scheduler) sealTiers() {
	if s.migrator != nil {
		s.migrator.Plan()
	}
	if s.Tiers != nil {
		s.Tiers.Seal()
	}
}

// reclaim takes back the blocks of migrations, and reports whether there were any.
func (s *Scheduler) reclaim() bool { return s.migrator != nil && s.migrator.Yield() }

// allocate gives q its blocks, and starts to fill those that the tiers have.
func (s *Scheduler) allocate(q *Sequence) (ok bool) {
	if s.Tiers != nil {
		s.Tiers.Settle()
	}
	q.table, q.computed, ok = s.cache.Allocate(q.request.Tenant, q.tokens)
	if !ok {
		return s.reclaim() && s.allocate(q)
	}
	if s.Tiers == nil {
		return true
	}
	if s.migrator != nil && !q.preempted {
		s.migrator.Arrived(q.request.Session, q.arrived)
	}
	p := tiers.Prompt{Table: &q.table, Tenant: q.request.Tenant, Tokens: q.tokens, Cached: q.computed, Counted: q.result.Cached}
	if q.counted {
		p.Counted = math.MaxInt
	}
	q.restore = s.Tiers.Begin(p)
	if q.restore == nil && q.preempted {
		s.credit(q)
	}
	q.counted = q.counted || q.restore == nil
	return true
}

// restored takes any restore of q's further, and reports whether it is over.
func (s *Scheduler) restored(q *Sequence) bool {
	if q.restore == nil {
		return true
	}
	ended := s.Tiers.Continue(q.restore)
	q.computed = q.restore.Reached()
	s.credit(q)
	if ended {
		q.restoring = restoring{counted: true}
		s.startTransfer(q)
	}
	return ended
}

// credit books as hits the tokens that q has gained without computing any.
func (s *Scheduler) credit(q *Sequence) {
	if gain := q.computed - q.result.Cached; gain > 0 && !q.counted {
		q.result.Cached += gain
		s.totals.CachedTokens += gain
	}
}

// release empties q's table. With a session, that session's gap starts.
func (s *Scheduler) release(q *Sequence, session uint64, arrived time.Duration) {
	if q.restore != nil {
		s.Tiers.Abandon(q.restore)
		q.restore = nil
	}
	if s.migrator != nil && session != 0 && q.generated() > 0 {
		s.migrator.Ended(session, q.request.Tenant, q.tokens)
	}
	s.cache.Release(&q.table, session, arrived)
}

func (s *Scheduler) copyBlocks() (copied bool, err error) {
	if s.Tiers == nil {
		return false, nil
	}
	return s.Tiers.Copy()
}

// forward runs the batch, and tells the tiers what recomputing costs.
func (s *Scheduler) forward() ([]backend.Token, error) {
	if s.Tiers == nil {
		return s.runModels()
	}
	began := s.Clock.Now()
	next, err := s.runModels()
	s.Tiers.Stepped(s.batch, s.Clock.Now().Sub(began))
	return next, err
}

// tiersDeadline returns when a transfer or a migration is due, or zero if none is.
func (s *Scheduler) tiersDeadline() (at time.Time) {
	if s.Tiers != nil {
		at = s.Tiers.Deadline()
	}
	if s.migrator != nil {
		at = clock.Earliest(at, s.migrator.Deadline())
	}
	return at
}

// ResetCache forgets every cached prefix that no sequence holds, in every tier,
// and reports whether that was all of them.
func (s *Scheduler) ResetCache() bool {
	s.mu.Lock()
	if s.migrator != nil {
		s.migrator.Reset()
	}
	s.cache.Reset()
	all := len(s.running) == 0
	var wiped <-chan error
	if s.Tiers != nil {
		wiped = s.Tiers.Reset()
	}
	s.mu.Unlock()
	return (wiped == nil || <-wiped == nil) && all
}

// TierStats are the part of Stats that says where prompts' tokens came from.
type TierStats struct {
	MissedTokens int // in no tier; those of a prompt count once its restore has ended
	FreeBlocks   int
	Below        tiers.Stats
	Migrated     migration.Stats
}

func (s *Scheduler) tierStats() TierStats {
	t := TierStats{MissedTokens: s.totals.PromptTokens - s.totals.CachedTokens, FreeBlocks: s.cache.Free()}
	t.MissedTokens -= s.undecided()
	if s.Tiers == nil {
		return t
	}
	t.Below = s.Tiers.Stats()
	for _, q := range slices.Concat(s.running, s.waiting) {
		if !q.counted && (q.restore != nil || q.preempted) {
			t.MissedTokens -= len(q.request.Prompt) - q.result.Cached
		}
	}
	if s.migrator != nil {
		t.Migrated = s.migrator.Stats()
	}
	return t
}
