package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/tmbench/tmbench/datasets"
	"github.com/tmbench/tmbench/engine/internal/api"
	"github.com/tmbench/tmbench/engine/internal/model"
	"github.com/tmbench/tmbench/engine/internal/tokenizer"
)

// builtinContext is a default only: random weights have no length that they were trained for.
const builtinContext = 32768

// load returns the weights, and what the API must know of them. It settles the
// sizes in s that depend on the model.
func load(ctx context.Context, s *Settings, progress io.Writer) (*model.Model, api.Model, error) {
	served := api.Model{Name: s.Model, Random: s.Model == builtin || s.LoadFormat == "dummy"}
	if s.Model == builtin {
		weights := model.Builtin()
		served.Description, served.Tokenizer = "a small Llama-style model with seeded random weights", tokenizer.New()
		s.Context = cmp.Or(s.Context, builtinContext)
		s.fit(s.Context, tokenBytes(weights.Config))
		return weights, served, nil
	}

	if _, err := os.Stat(s.Model); err != nil && !strings.Contains(s.Model, "/") {
		return nil, served, fmt.Errorf("--model must be %s, a folder, or a hub id such as HuggingFaceTB/SmolLM2-135M-Instruct, not %q", builtin, s.Model)
	}
	weights, err := loadFolder(ctx, &served, progress)
	if err != nil {
		return nil, served, fmt.Errorf("--model %s: %w", s.Model, err)
	}
	if s.Context > weights.Context && !served.Random {
		return nil, served, fmt.Errorf("--context must be at most the model's %d, not %d", weights.Context, s.Context)
	}
	s.fit(weights.Context, tokenBytes(weights.Config))
	return weights, served, nil
}

// loadFolder reads the tokenizer first, as it fails sooner than the weights.
func loadFolder(ctx context.Context, served *api.Model, progress io.Writer) (*model.Model, error) {
	dir, err := datasets.ModelFolder(ctx, served.Name, !served.Random, progress)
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
		own, err := datasets.LoadTokenizer(dir)
		if err != nil {
			return nil, err
		}
		served.Tokenizer, ids = tokenizer.Pretrained(own), own.Size()
	}
	weights, err := model.Load(dir, served.Random)
	if err != nil {
		return nil, err
	}
	if ids > weights.Vocab {
		return nil, fmt.Errorf("tokenizer.json has %d tokens, but config.json a vocab_size of %d", ids, weights.Vocab)
	}
	served.Description = fmt.Sprintf("a %d-layer model of width %d with %s", weights.Layers, weights.Hidden, kind)
	return weights, nil
}

// tokenBytes returns the size of a token's keys and values, in 16 bits.
func tokenBytes(c model.Config) int64 {
	return 2 * 2 * int64(c.Layers) * int64(c.KVHeads) * int64(c.HeadDim)
}
