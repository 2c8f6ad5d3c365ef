package engine

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/tmbench/tmbench/engine/internal/sim"
	"github.com/tmbench/tmbench/engine/sizing"
)

// The values of Parallelism.SpecMethod, which are vLLM's.
const (
	draftModelMethod = "draft_model"
	eagleMethod      = "eagle"
	mtpMethod        = "mtp"
)

// Parallelism spreads a simulated model beyond one tensor-parallel group. A count of 0 is 1.
type Parallelism struct {
	PipelineParallel     int  // stages
	DataParallel         int  // ranks of attention, which share the routed experts
	EnableExpertParallel bool // each GPU has whole experts
}

// Drafting names a drafter in place of n-gram lookup, with Speculation.Speculate tokens in
// a draft. The CPU runs a draft model, and the rest is for a simulation.
type Drafting struct {
	SpecMethod string // "draft_model", "eagle" or "mtp"; DraftModel implies the first
	DraftModel string // as Settings.Model is
	// DraftWeightDtype is "int8" or "int4" to quantise the draft model on the CPU.
	DraftWeightDtype string

	// One of these says how good the drafts are.
	AcceptanceRate   float64 // the chance of a drafted token, given that those before it were accepted
	AcceptanceLength float64 // the mean tokens that a step makes for a request
}

// Layout returns how each engine's model is spread over its simulated GPUs.
func (s Settings) Layout() sizing.Layout {
	return sizing.Layout{Tensor: max(1, s.TensorParallel), Pipeline: s.PipelineParallel, Data: s.DataParallel, Expert: s.EnableExpertParallel}
}

// SimulatedGPUs returns how many GPUs a simulation starts with, over all its replicas and prefill processes.
func (s Settings) SimulatedGPUs() int { return s.Layout().GPUs() * s.processes() }

func (s Settings) validateParallelism() error {
	for _, f := range []struct {
		flag  string
		given bool
	}{
		{"--pipeline-parallel", s.PipelineParallel != 0}, {"--data-parallel", s.DataParallel != 0}, {"--enable-expert-parallel", s.EnableExpertParallel},
		{"--spec-method", s.SpecMethod != ""},
		{"--acceptance-rate", s.AcceptanceRate != 0}, {"--acceptance-length", s.AcceptanceLength != 0},
	} {
		if f.given && s.Backend != simBackend {
			return fmt.Errorf("%s is only simulated, so it needs --backend sim", f.flag)
		}
	}
	switch {
	case s.PipelineParallel < 0 || s.PipelineParallel > sim.MaxGPUs:
		return fmt.Errorf("--pipeline-parallel must be from 1 to %d, not %d", sim.MaxGPUs, s.PipelineParallel)
	case s.DataParallel < 0 || s.DataParallel > sim.MaxGPUs:
		return fmt.Errorf("--data-parallel must be from 1 to %d, not %d", sim.MaxGPUs, s.DataParallel)
	case s.CacheTokens > 0 && s.CacheTokens < s.Layout().Ranks()*max(2, s.BlockTokens):
		return fmt.Errorf("--cache-tokens %d is for all %d ranks together, and leaves each less than a block; give more", s.CacheTokens, s.Layout().Ranks())
	case s.Backend == simBackend:
		return s.validateDrafting()
	}
	return nil
}

func (s Settings) validateDrafting() error {
	switch method := s.SpecMethod; {
	case s.Speculate == 0 && s.Drafting == Drafting{}:
		return nil
	case s.Speculate == 0:
		return errors.New("--spec-method, --acceptance-rate and --acceptance-length have no effect without drafts; give --speculate 3, for example")
	case s.SpeculateNgram != 0 || s.SpeculateAlways:
		return errors.New("--speculate-ngram and --speculate-always are for n-gram lookup, which finds nothing in the filler of --backend sim; leave them out")
	case method == "" && s.DraftModel == "":
		return errors.New("--speculate under --backend sim needs a drafter to simulate; give --spec-method eagle or mtp, or --draft-model MODEL")
	case method != "" && method != draftModelMethod && method != eagleMethod && method != mtpMethod:
		return fmt.Errorf("--spec-method must be draft_model, eagle (for EAGLE-3 too) or mtp, not %q", method)
	case method == draftModelMethod && s.DraftModel == "":
		return errors.New("--spec-method draft_model needs --draft-model MODEL")
	case method != "" && method != draftModelMethod && s.DraftModel != "":
		return fmt.Errorf("--spec-method %s takes its shape from --model; leave out --draft-model", method)
	case (s.AcceptanceRate == 0) == (s.AcceptanceLength == 0):
		return errors.New("filler has no acceptance rate of its own, so --speculate under --backend sim needs one of --acceptance-rate and --acceptance-length, above 0")
	case !(s.AcceptanceRate >= 0 && s.AcceptanceRate <= 1):
		return fmt.Errorf("--acceptance-rate must be above 0 and at most 1, such as 0.7, not %g", s.AcceptanceRate)
	case s.AcceptanceRate == 0 && !(s.AcceptanceLength >= 1 && s.AcceptanceLength <= float64(s.Speculate+1)):
		return fmt.Errorf("--acceptance-length must be from 1 to %d under --speculate %d, not %g", s.Speculate+1, s.Speculate, s.AcceptanceLength)
	}
	return nil
}

// drafter returns the one that the settings give a simulated model, or nil.
func (s Settings) drafter(ctx context.Context, target sizing.Model, progress io.Writer) (*sim.Drafter, error) {
	if s.Speculate == 0 {
		return nil, nil
	}
	d := &sim.Drafter{Tokens: s.Speculate, Acceptance: s.AcceptanceRate, Shared: s.DraftModel == ""}
	if s.AcceptanceLength > 0 {
		d.Acceptance = sim.AcceptanceFor(s.AcceptanceLength, s.Speculate)
	}
	switch {
	case s.SpecMethod == eagleMethod:
		d.Model = target.EAGLE()
	case s.SpecMethod == mtpMethod && target.MTPLayers == 0:
		return nil, fmt.Errorf("--spec-method mtp needs a model with multi-token prediction layers, and the config of %s names none; give eagle, or --draft-model MODEL", target.Name)
	case s.SpecMethod == mtpMethod:
		d.Model = target.MTP()
	default:
		var err error
		d.Model, err = sizing.FindModel(ctx, s.DraftModel, progress)
		if err != nil {
			return nil, fmt.Errorf("--draft-model: %w", err)
		}
		if d.Model.WeightBytes == 0 {
			return nil, fmt.Errorf("--draft-model %s cannot be simulated, as the size of its weights is not known; give an unquantised one", d.Model.Name)
		}
		if target.Vocab != 0 && d.Model.Vocab != target.Vocab {
			return nil, fmt.Errorf("--draft-model %s has a vocabulary of %d and %s one of %d; give a smaller model of the same family", d.Model.Name, d.Model.Vocab, target.Name, target.Vocab)
		}
	}
	return d, nil
}
