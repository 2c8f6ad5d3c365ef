package scheduler

import (
	"slices"

	"github.com/tmbench/tmbench/engine/internal/backend"
	"github.com/tmbench/tmbench/engine/internal/speculate"
)

// Speculated counts drafts from the scheduler's start.
type Speculated struct {
	Drafts, Drafted, Accepted int
	AcceptedAt                []int // by position in the draft
}

// drafting is the scheduler's state for speculation.
type drafting struct {
	totals Speculated
	modelDrafting

	// These are kept for their memory.
	drafts []speculate.Draft
	batch  []backend.Segment
	owners []*Sequence
}

// speculating is a sequence's state for speculation.
type speculating struct {
	lookup     *speculate.Lookup    // nil until it first may draft by n-grams
	guesses    []backend.Token      // the latest of a backend.Drafter or a backend.DraftModel
	acceptance speculate.Acceptance // of a draft model's guesses
}

// Speculated may be called from any goroutine.
func (s *Scheduler) Speculated() Speculated {
	s.mu.Lock()
	defer s.mu.Unlock()
	totals := s.drafting.totals
	totals.AcceptedAt = make([]int, s.Speculation.Tokens)
	copy(totals.AcceptedAt, s.drafting.totals.AcceptedAt)
	return totals
}

// mayDraft is false before the reply starts. Its first token comes alone, so that TTFT
// pays for no draft and TPOT covers all of them.
func (q *Sequence) mayDraft() bool { return q.pending() == 1 && q.generated() > 0 }

// draft adds to a planned batch. Each drafted token is a segment of its own, after its
// sequence's and with the same table. Drafts take their blocks last and hold them for one
// step, so they keep no sequence out.
func (s *Scheduler) draft() {
	d := &s.drafting
	drafter, hasDrafter := s.backend.(backend.Drafter)
	var found []speculate.Draft
	var plans []speculate.Plan
	if d.model != nil {
		plans = s.planGuesses()
	} else if !hasDrafter {
		found = s.lookUp()
		if len(found) == 0 {
			return
		}
	}
	planned, owners := s.batch, s.owners
	s.batch, s.owners = d.batch[:0], d.owners[:0]
	for i, q := range owners {
		s.batch, s.owners = append(s.batch, planned[i]), append(s.owners, q)
		switch {
		case !q.mayDraft():
			s.followPrompt(q, planned[i])
		case d.model != nil:
			s.reserveGuesses(q, plans[0])
			plans = plans[1:]
		case hasDrafter:
			q.guesses = drafter.Draft(q.guesses[:0], planned[i], min(s.Speculation.Tokens, q.draftLimit()))
			s.appendDraft(q, q.guesses)
		default:
			s.appendDraft(q, found[0].Tokens)
			found[0].Lookup, found = nil, found[1:] // or it would outlive its sequence
		}
	}
	clear(owners)
	d.batch, d.owners = planned, owners
}

// draftLimit is one less than the reply has left, as a step makes one token more than it accepts.
func (q *Sequence) draftLimit() int { return q.request.MaxTokens - q.generated() - 1 }

// lookUp returns a draft by n-gram lookup for each sequence of the batch that may have one.
func (s *Scheduler) lookUp() []speculate.Draft {
	rows := s.Speculation.MaxSegments - len(s.batch)
	if rows <= 0 {
		return nil
	}
	drafts := s.drafting.drafts[:0]
	for _, q := range s.owners {
		if !q.mayDraft() {
			continue
		}
		if q.lookup == nil {
			q.lookup = speculate.NewLookup(s.Speculation.NGram, len(q.request.Prompt))
		}
		q.lookup.Follow(q.tokens)
		drafts = slices.Grow(drafts, 1)[:len(drafts)+1]
		d := &drafts[len(drafts)-1]
		d.Lookup, d.MaxTokens = q.lookup, q.draftLimit()
	}
	s.drafting.drafts = drafts
	s.Speculation.Fill(drafts, rows, s.EOS)
	return drafts
}

// appendDraft puts as many tokens as have room after q's segment, which ends the batch,
// and returns them.
func (s *Scheduler) appendDraft(q *Sequence, tokens []backend.Token) []backend.Token {
	// Even if all of it is accepted, each other sequence must find its next block.
	blocks := len(q.table.Blocks) + s.cache.Available() - (len(s.running) - 1)
	tokens = tokens[:max(0, min(len(tokens), blocks*s.Pool.BlockTokens-len(q.tokens)-1))]
	if !s.cache.Grow(&q.table, len(q.tokens)+len(tokens)) {
		return nil
	}
	s.batch[len(s.batch)-1].Table = q.table.Blocks
	for j := range tokens {
		segment := backend.Segment{
			Tokens: tokens[j : j+1], Position: len(q.tokens) + j, Table: q.table.Blocks, Sampling: &q.sampling, Rank: q.rank, Drafted: true,
		}
		if q.generated()+j+1 >= q.request.MinTokens {
			segment.Sampling = &q.request.Sampling
		}
		s.batch, s.owners = append(s.batch, segment), append(s.owners, q)
	}
	return tokens
}

// verify takes what was rejected out of the batch, the tables and the drawn tokens. What
// is left reads as so many plain steps, so nothing else learns of a rejected position.
func (s *Scheduler) verify(next []backend.Token) []backend.Token {
	batch, owners, kept := s.batch[:0], s.owners[:0], next[:0]
	for i := 0; i < len(s.batch); {
		q, drafted, accepted := s.owners[i], 0, 0
		for s.sameOwnerFollows(i + drafted) {
			drafted++
		}
		for accepted < drafted && next[accepted] == s.batch[i+1+accepted].Tokens[0] {
			accepted++
		}
		if drafted > 0 {
			s.cache.Shrink(&q.table, len(q.tokens)+accepted)
			s.drafting.totals.add(drafted, accepted)
			s.drafting.planner.Observe(&q.acceptance, drafted, accepted)
		}
		if s.batch[i].Sampling != nil {
			kept, next = append(kept, next[:1+accepted]...), next[1+drafted:]
		}
		batch, owners = append(batch, s.batch[i:][:1+accepted]...), append(owners, s.owners[i:][:1+accepted]...)
		i += 1 + drafted
	}
	s.batch, s.owners = batch, owners
	return kept
}

func (s *Scheduler) sameOwnerFollows(i int) bool {
	return i+1 < len(s.owners) && s.owners[i+1] == s.owners[i]
}

func (t *Speculated) add(drafted, accepted int) {
	t.Drafts, t.Drafted, t.Accepted = t.Drafts+1, t.Drafted+drafted, t.Accepted+accepted
	for i := range accepted {
		if i == len(t.AcceptedAt) {
			t.AcceptedAt = append(t.AcceptedAt, 0)
		}
		t.AcceptedAt[i]++
	}
}
