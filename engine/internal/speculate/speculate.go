// Package speculate drafts tokens by n-gram lookup, and decides how many of those, or of a
// draft model's, are worth verifying.
//
// A token depends only on its logits, the seed and its position. So the back end draws
// after every drafted token as it would have anyway, and a draft is accepted for as long
// as it equals the draws. That accepts a token with the chance that the model gives it,
// which is what rejection sampling achieves for a draft without probabilities. Unlike
// rejection sampling it keeps not only the distribution but each seed's very text.
package speculate

import (
	"slices"

	"github.com/tmbench/tmbench/engine/internal/backend"
)

// Settings say what may be drafted, and what that costs.
type Settings struct {
	Tokens int // the most in a draft; 0 turns drafting off
	NGram  int // the fewest that must match, up to LongestNGram
	// StepCost is the time that a step takes whatever its size, in units of the time
	// that one more row adds. At infinity rows are free, and every match is drafted.
	StepCost float64
	// MaxSegments is the size of a step past which nothing is drafted.
	MaxSegments int
	Model       Model // unused in n-gram lookup
}

// A Draft is one decoding sequence's guess in a step.
type Draft struct {
	Lookup    *Lookup
	MaxTokens int // the most tokens that it may have
	Tokens    []backend.Token

	chance float64 // that all of Tokens are right
}

// Fill gives the drafts of a step at most so many tokens in all, and none that is in never.
//
// A token is drafted only if it raises the tokens that the step is expected to make
// for its time. That asks more of it the larger the batch is.
func (s Settings) Fill(drafts []Draft, rows int, never []int) {
	made, cost := float64(len(drafts)), s.StepCost+float64(len(drafts))
	for i := range drafts {
		drafts[i].Tokens, drafts[i].chance = drafts[i].Tokens[:0], 1
	}
	// Every sequence's first token is weighed before any second one, which is less likely.
	for depth := range s.Tokens {
		for i := range drafts {
			d := &drafts[i]
			if rows <= 0 || len(d.Tokens) < depth || depth >= d.MaxTokens {
				continue
			}
			token, chance := d.Lookup.Guess(depth)
			chance *= d.chance
			if chance > made/cost && !slices.Contains(never, int(token)) {
				d.Tokens, d.chance = append(d.Tokens, token), chance
				made, cost, rows = made+chance, cost+1, rows-1
			}
		}
	}
}
