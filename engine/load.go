package engine

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tmbench/tmbench/engine/internal/api"
	"github.com/tmbench/tmbench/engine/internal/model"
	"github.com/tmbench/tmbench/engine/internal/tokenizer"
	"github.com/tmbench/tmbench/engine/sizing"
	"github.com/tmbench/tmbench/internal/hf"
)

// load returns the weights, and what the API must know of them. Its Context is the
// most that the model suits. If there is an admit, it can refuse a checkpoint
// before the weights are fetched.
func load(ctx context.Context, s Settings, progress io.Writer, admit func(model.Config) error) (*model.Model, api.Model, error) {
	served := api.Model{Name: s.Model, Random: s.Model == builtin || s.LoadFormat == "dummy"}
	if s.Model == builtin {
		weights := model.BuiltinAs(s.precision())
		served.Description, served.Tokenizer = "a small Llama-style model with seeded random weights"+quantised(s.precision()), tokenizer.New()
		served.Context = weights.Context
		return weights, served, nil
	}

	if _, err := os.Stat(s.Model); err != nil && !strings.Contains(s.Model, "/") {
		if slices.Contains(sizing.Presets(), s.Model) {
			return nil, served, fmt.Errorf("--model %s is a preset, which has no weights; add --backend sim, or give a folder or a hub id", s.Model)
		}
		return nil, served, fmt.Errorf("--model must be %s, a folder, or a hub id such as HuggingFaceTB/SmolLM2-135M-Instruct, not %q", builtin, s.Model)
	}
	if admit != nil {
		c, err := loadConfig(ctx, s.Model, progress)
		if err == nil {
			err = admit(c)
		}
		if err != nil {
			return nil, served, fmt.Errorf("--model %s: %w", s.Model, err)
		}
	}
	weights, err := loadFolder(ctx, &served, s.precision(), progress)
	if err != nil {
		return nil, served, fmt.Errorf("--model %s: %w", s.Model, err)
	}
	if s.Context > weights.Context && !served.Random {
		return nil, served, fmt.Errorf("--context must be at most the model's %d, not %d", weights.Context, s.Context)
	}
	served.Context, served.Vocabulary = weights.Context, weights.Vocab
	return weights, served, nil
}

func loadConfig(ctx context.Context, name string, progress io.Writer) (model.Config, error) {
	dir, err := hf.ModelFolder(ctx, name, false, progress)
	if err != nil {
		return model.Config{}, err
	}
	return model.ReadConfig(dir)
}

// loadFolder reads the tokenizer first, as it fails sooner than the weights.
func loadFolder(ctx context.Context, served *api.Model, precision model.Precision, progress io.Writer) (*model.Model, error) {
	dir, err := hf.ModelFolder(ctx, served.Name, !served.Random, progress)
	if err != nil {
		return nil, err
	}
	kind, ids := "its own weights", 0
	if served.Random {
		kind = "seeded random weights"
	}
	if _, err := os.Stat(filepath.Join(dir, "tokenizer.json")); served.Random && errors.Is(err, fs.ErrNotExist) {
		served.Tokenizer, kind = tokenizer.StandIn(), kind+" and the built-in tokenizer"
	} else {
		own, err := hf.LoadTokenizer(dir)
		if err != nil {
			return nil, err
		}
		served.Tokenizer, ids = tokenizer.Pretrained(own), own.Size()
	}
	weights, err := model.LoadAs(dir, served.Random, precision)
	if err != nil {
		return nil, err
	}
	if ids > weights.Vocab {
		return nil, fmt.Errorf("tokenizer.json has %d tokens, but config.json a vocab_size of %d", ids, weights.Vocab)
	}
	served.Description = fmt.Sprintf("a %d-layer model of width %d with %s", weights.Layers, weights.Hidden, kind) + quantised(precision)
	return weights, nil
}
