package scheduler

import (
	"slices"

	"github.com/tmbench/tmbench/engine/internal/backend"
	"github.com/tmbench/tmbench/engine/internal/speculate"
)

// This file is speculation with a draft model. A plan only settles how many guesses each
// sequence gets, and gives them blank segments. The draft model fills those in later:
// it takes too long to run under the lock, and it writes to blocks that the tiers may
// have to save first.

// modelDrafting is the scheduler's state for a draft model.
type modelDrafting struct {
	model   backend.DraftModel // nil unless the back end has one
	planner speculate.Planner
	plans   []speculate.Plan
	work    []backend.Draft // for the step that is planned
}

// planGuesses returns a plan for each sequence of the batch that may have a draft.
func (s *Scheduler) planGuesses() []speculate.Plan {
	d := &s.drafting
	d.plans = d.plans[:0]
	for _, q := range s.owners {
		if q.mayDraft() {
			d.plans = append(d.plans, speculate.Plan{
				Acceptance: &q.acceptance, Length: len(q.tokens), Generated: q.generated(), MaxTokens: q.draftLimit(),
				Missing: d.model.Missing(q.table.Blocks, q.computed),
			})
		}
	}
	d.planner.Fill(s.Speculation, d.plans, s.Speculation.MaxSegments-len(s.batch), s.PrefillChunk)
	return d.plans
}

// reserveGuesses puts blank guesses after q's segment, which ends the batch.
func (s *Scheduler) reserveGuesses(q *Sequence, p speculate.Plan) {
	q.guesses = slices.Grow(q.guesses[:0], p.Guesses)[:p.Guesses]
	guesses := s.appendDraft(q, q.guesses)
	if len(guesses) > 0 || p.CatchUp > 0 {
		s.drafting.work = append(s.drafting.work, backend.Draft{
			Tokens: q.tokens, Table: q.table.Blocks, Sampling: q.request.Sampling, Guesses: guesses, CatchUp: p.CatchUp,
		})
	}
}

// followPrompt has a draft model compute a prompt's chunk along with the target, if there
// are tiers. They save a block once, perhaps as soon as it is full, and draft KV that is
// missing then would have to be computed each time that the block comes back.
func (s *Scheduler) followPrompt(q *Sequence, chunk backend.Segment) {
	end := chunk.Position + len(chunk.Tokens)
	if s.drafting.model != nil && s.Tiers != nil && end <= s.Speculation.Model.Context {
		s.drafting.work = append(s.drafting.work, backend.Draft{Tokens: q.tokens[:end], Table: q.table.Blocks, CatchUp: len(chunk.Tokens) + s.PrefillChunk})
	}
}

// runModels runs the batch, after any draft model has filled in its guesses.
func (s *Scheduler) runModels() ([]backend.Token, error) {
	if d := &s.drafting; d.model != nil {
		err := d.model.Guess(s.batch, d.work)
		clear(d.work) // or these would outlive their sequences
		clear(d.plans)
		d.work = d.work[:0]
		if err != nil {
			return nil, err
		}
	}
	return s.backend.Step(s.batch)
}
