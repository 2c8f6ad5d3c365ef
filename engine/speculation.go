package engine

import (
	"cmp"
	"errors"
	"fmt"
	"math"

	"github.com/tmbench/tmbench/engine/internal/speculate"
)

// DefaultSpeculate is the --speculate of a --draft-model that is given without one.
const DefaultSpeculate = 4

const (
	maxDraft     = 32
	defaultNGram = 2

	// What a step costs before its first row, in rows. The CPU's is from BenchmarkVerify.
	// The GPU's is assumed: a GPU's arithmetic hides more rows than that behind the weights,
	// but each row also reads its sequence's KV.
	cpuStepCost = 4
	gpuStepCost = 64
	// maxDraftedStep is far past the size at which a draft can pay on either.
	maxDraftedStep = 256
)

// Speculation configures speculative decoding by n-gram lookup, or by the drafter that Drafting names.
type Speculation struct {
	Speculate       int  // the most tokens in a draft; 0 is off
	SpeculateNgram  int  // the fewest tokens that must match; 0 takes the default
	SpeculateAlways bool // draft in full wherever possible, whether or not it pays
}

func (s Settings) validateSpeculation() error {
	switch {
	case s.Speculate < 0 || s.Speculate > maxDraft:
		return fmt.Errorf("--speculate must be from 0 to %d, not %d", maxDraft, s.Speculate)
	case s.SpeculateNgram < 0 || s.SpeculateNgram > speculate.LongestNGram:
		return fmt.Errorf("--speculate-ngram must be from 1 to %d, not %d", speculate.LongestNGram, s.SpeculateNgram)
	case s.Speculate == 0 && s.SpeculateNgram != 0:
		return errors.New("--speculate-ngram has no effect without drafts; give --speculate 4, for example")
	case s.Speculate == 0 && s.SpeculateAlways:
		return errors.New("--speculate-always has no effect without drafts; give --speculate 4, for example")
	}
	return nil
}

// maxSegments returns the size of the largest step. Each drafted token is a segment.
func (s Settings) maxSegments() int {
	return max(s.MaxBatch, min(s.MaxBatch*(1+s.Speculate), maxDraftedStep))
}

func (d device) speculation() speculate.Settings {
	s, cost := d.settings, float64(cpuStepCost)
	if s.SpeculateAlways {
		cost = math.Inf(1)
	} else if d.dev != nil {
		cost = gpuStepCost
	}
	return speculate.Settings{
		Tokens: s.Speculate, NGram: cmp.Or(s.SpeculateNgram, defaultNGram),
		StepCost: cost, MaxSegments: min(s.maxSegments(), maxDraftedStep), Model: d.draft,
	}
}
