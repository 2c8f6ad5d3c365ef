package engine

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/tmbench/tmbench/engine/internal/api"
	"github.com/tmbench/tmbench/engine/internal/backend"
	"github.com/tmbench/tmbench/engine/internal/cpu"
	"github.com/tmbench/tmbench/engine/internal/draftmodel"
	"github.com/tmbench/tmbench/engine/internal/model"
	"github.com/tmbench/tmbench/engine/internal/speculate"
	"github.com/tmbench/tmbench/engine/internal/tokenizer"
)

var errDraftModelOnGPU = errors.New("--draft-model runs only on the CPU")

func (s Settings) validateDraftModel() error {
	_, knownDtype := model.Precisions[s.DraftWeightDtype]
	switch {
	case s.DraftModel == "" && s.DraftWeightDtype != "":
		return errors.New("--draft-weight-dtype needs --draft-model; for a quantised copy of the model, give it the same value as --model")
	case s.DraftModel == "":
		return nil
	case s.Speculate == 0:
		return errors.New("--draft-model has no effect under --speculate 0; give --speculate 4, for example")
	case s.SpeculateNgram != 0:
		return errors.New("--speculate-ngram is for n-gram lookup, whose place --draft-model takes; leave out one or the other")
	case s.Backend == "cuda":
		return fmt.Errorf("--backend cuda: %w; give --backend cpu, or --speculate alone for n-gram lookup", errDraftModelOnGPU)
	case s.Backend == simBackend && s.DraftWeightDtype != "":
		return errors.New("--draft-weight-dtype is not simulated; leave it out, or give --backend cpu")
	case !knownDtype:
		return fmt.Errorf("--draft-weight-dtype must be int8 or int4, not %q; leave it out for the checkpoint's own type", s.DraftWeightDtype)
	}
	return nil
}

// loadDraft returns the draft model of a target, or nil if there is none. A prefill
// process has none, as it never decodes.
func (s Settings) loadDraft(ctx context.Context, target *model.Model, served api.Model, progress io.Writer) (*model.Model, error) {
	if s.DraftModel == "" || s.Disaggregate && s.PrefillURL == "" {
		return nil, nil
	}
	own := api.Model{Name: s.DraftModel, Random: s.LoadFormat == "dummy"}
	precision := model.Precisions[s.DraftWeightDtype]
	var draft *model.Model
	if s.DraftModel == builtin {
		draft, own.Tokenizer = model.BuiltinAs(precision), tokenizer.New()
	} else {
		var err error
		draft, err = loadFolder(ctx, &own, precision, progress)
		if err == nil {
			err = cpu.CheckKV(draft.Config, s.kvType())
		}
		if err != nil {
			return nil, fmt.Errorf("--draft-model %s: %w", s.DraftModel, err)
		}
	}
	// Either embedding may be padded, so only the tokenizers can say.
	for id := range backend.Token(max(target.Vocab, draft.Vocab)) {
		if theirs, ours := own.Tokenizer.Text(id), served.Tokenizer.Text(id); theirs != ours {
			return nil, fmt.Errorf("--draft-model %s has another tokenizer than --model %s: token %d is %q in the first and %q in the second; give a smaller model of the same family",
				s.DraftModel, s.Model, id, theirs, ours)
		}
	}
	draft.EOS = target.EOS // which it must never guess
	return draft, nil
}

// withDraft returns the target's back end joined to one for the draft model, which is made
// with the same settings. It closes the target's if it fails.
func (s Settings) withDraft(target *cpu.Backend, draft *model.Model, like cpu.Settings, served api.Model) (backend.Backend, error) {
	var err error
	var drafter *cpu.Backend
	if like.Format, err = s.calibrate(draft, served); err == nil {
		drafter, err = cpu.New(draft, like)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("--draft-model %s: %w", s.DraftModel, err), target.Close())
	}
	pair := draftmodel.New(target, drafter, like.Pool)
	if s.tiered() {
		return draftmodel.Offloaded{Pair: pair, Identity: s.identify(draft)}, nil
	}
	return pair, nil
}

// draftCosts scales the target's costs to the draft model.
func draftCosts(target, draft *model.Model) speculate.Model {
	share := draftmodel.RelativeCost(target, draft)
	return speculate.Model{PassCost: cpuStepCost * share, RowCost: share, Context: draft.Context}
}

// describeDraft continues a sentence about the engine.
func (d device) describeDraft() string {
	if d.draft == (speculate.Model{}) {
		return ""
	}
	s := d.settings
	text := fmt.Sprintf("; drafts of up to %d tokens by %s%s", s.Speculate, s.DraftModel, quantised(model.Precisions[s.DraftWeightDtype]))
	if d.draft.Context < s.Context {
		text += fmt.Sprintf(", and none past its context of %d", d.draft.Context)
	}
	return text
}
