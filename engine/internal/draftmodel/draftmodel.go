// Package draftmodel pairs the served model, the target, with a cheaper one that guesses
// its next tokens. Nothing here can change a reply, as the target checks every guess.
//
// The draft model has a pool of the same shape as the target's, and uses the same block
// tables. So it needs no block manager: a block that is shared, cached, evicted or given
// up is so for both models.
//
// It need compute nothing until it is to guess, so prompts and large batches do not pay for
// it. Each slot of the pool has a mark, which says that its draft KV is for the same
// tokens as its target KV. Whatever writes the target's clears the mark, and before a guess
// the draft model computes a sequence's unmarked positions.
package draftmodel

import (
	"errors"
	"iter"

	"github.com/tmbench/tmbench/engine/internal/backend"
)

// A Model is a back end for one of the two. Within a step, each segment must see the KV of
// any other that shares its blocks, as it does on the CPU.
type Model interface {
	backend.Backend
	backend.Copier
}

// Pair is the target's back end, and a backend.DraftModel.
type Pair struct {
	Model // the target
	draft Model
	pool  backend.Pool
	marks []byte // for each slot, 1 or 0

	// These are kept for their memory.
	pass     []backend.Segment
	sampling []backend.Sampling
}

var _ backend.DraftModel = (*Pair)(nil)

// New takes over two back ends with the same pool and the same end-of-sequence tokens.
func New(target, draft Model, pool backend.Pool) *Pair {
	return &Pair{Model: target, draft: draft, pool: pool, marks: make([]byte, pool.Tokens())}
}

// Close implements backend.Backend.
func (p *Pair) Close() error { return errors.Join(p.Model.Close(), p.draft.Close()) }

// Missing implements backend.DraftModel.
func (p *Pair) Missing(table []backend.Block, n int) (missing int) {
	for first, end := range p.unmarked(table, n) {
		missing += end - first
	}
	return missing
}

// Guess implements backend.DraftModel. It makes one pass for all the first guesses, in
// which it also catches up, then one for all the second, and so on.
func (p *Pair) Guess(batch []backend.Segment, drafts []backend.Draft) error {
	for _, s := range batch {
		p.mark(s, 0)
	}
	p.pass, p.sampling = p.pass[:0], p.sampling[:0]
	for _, d := range drafts {
		p.catchUp(d)
		// It draws with the target's seed, so that where the models agree their draws do.
		d.Sampling.IgnoreEOS = true
		p.sampling = append(p.sampling, d.Sampling)
	}
	for depth := 0; ; depth++ {
		for i, d := range drafts {
			if depth < len(d.Guesses) {
				p.add(backend.Segment{Tokens: before(d, depth), Position: len(d.Tokens) - 1 + depth, Table: d.Table, Sampling: &p.sampling[i]})
			}
		}
		if len(p.pass) == 0 {
			return nil
		}
		next, err := p.draft.Step(p.pass)
		if err != nil {
			return err
		}
		for _, d := range drafts {
			if depth < len(d.Guesses) {
				d.Guesses[depth], next = next[0], next[1:]
			}
		}
		p.pass = p.pass[:0]
	}
}

// before returns the token that a draft's guess follows.
func before(d backend.Draft, guess int) []backend.Token {
	if guess == 0 {
		return d.Tokens[len(d.Tokens)-1:]
	}
	return d.Guesses[guess-1 : guess]
}

// catchUp adds a sequence's missing positions to the pass, earliest first.
func (p *Pair) catchUp(d backend.Draft) {
	known, left := len(d.Tokens), d.CatchUp
	if len(d.Guesses) > 0 { // the last token goes in with the first guess
		known, left = known-1, known
	}
	for first, end := range p.unmarked(d.Table, known) {
		n := min(end-first, left)
		if n == 0 {
			return
		}
		p.add(backend.Segment{Tokens: d.Tokens[first:][:n], Position: first, Table: d.Table})
		left -= n
	}
}

// add marks a segment at once, so that a shared prefix goes into the pass only once.
func (p *Pair) add(s backend.Segment) {
	p.pass = append(p.pass, s)
	p.mark(s, 1)
}

func (p *Pair) mark(s backend.Segment, value byte) {
	for i := range s.Tokens {
		p.marks[p.slot(s.Table, s.Position+i)] = value
	}
}

func (p *Pair) slot(table []backend.Block, position int) int {
	return int(table[position/p.pool.BlockTokens])*p.pool.BlockTokens + position%p.pool.BlockTokens
}

// unmarked yields the first and the end of each run of unmarked positions below n.
func (p *Pair) unmarked(table []backend.Block, n int) iter.Seq2[int, int] {
	return func(yield func(first, end int) bool) {
		for first := 0; first < n; {
			end := first
			for end < n && p.marks[p.slot(table, end)] == 0 {
				end++
			}
			if end > first && !yield(first, end) {
				return
			}
			first = end + 1
		}
	}
}
