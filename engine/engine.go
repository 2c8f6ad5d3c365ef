// Package engine is tmbench's reference server: an OpenAI-compatible endpoint
// with a paged KV cache, prefix reuse and continuous batching, around a real
// forward pass.
//
// A request goes from internal/api through the tokenizer to the scheduler, which
// takes blocks from kvcache and gives batches to a back end.
//
// The built-in model has seeded random weights. Its replies mean nothing, but
// what they cost, and what the cache saves, is computed rather than simulated.
package engine

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/tmbench/tmbench/engine/internal/api"
	"github.com/tmbench/tmbench/engine/internal/backend"
	"github.com/tmbench/tmbench/engine/internal/cpu"
	"github.com/tmbench/tmbench/engine/internal/kernels"
	"github.com/tmbench/tmbench/engine/internal/model"
	"github.com/tmbench/tmbench/engine/internal/scheduler"
	"github.com/tmbench/tmbench/engine/internal/tokenizer"
)

const (
	description = "a small Llama-style model with seeded random weights"

	headerTimeout = 30 * time.Second
	// farewell is how long clients get to read that the engine has stopped.
	farewell = time.Second
)

// Engine is a loaded model with its cache.
type Engine struct {
	backend backend.Backend
	model   api.Model
	device  string
}

// New loads the model and reserves the cache. The caller must call Close.
func New(s Settings) (*Engine, error) {
	if err := s.validate(); err != nil {
		return nil, err
	}
	weights, fastest := model.Builtin(), kernels.Available()[0]
	pool := backend.Pool{Blocks: s.CacheTokens / s.BlockTokens, BlockTokens: s.BlockTokens}
	b, err := cpu.New(weights, cpu.Settings{Pool: pool, Threads: s.Threads, Kernels: fastest})
	if err != nil {
		return nil, fmt.Errorf("--cache-tokens %d: %w", s.CacheTokens, err)
	}
	return &Engine{
		backend: b,
		device:  fmt.Sprintf("the CPU (%s kernels)", fastest.Name()),
		model: api.Model{
			Name:        s.Model,
			Description: description,
			Context:     s.Context,
			Tokenizer:   tokenizer.New(),
			Scheduler: scheduler.New(b, scheduler.Settings{
				Pool:         pool,
				PrefixCache:  !s.NoPrefixCache,
				MaxBatch:     s.MaxBatch,
				PrefillChunk: s.PrefillChunk,
				EOS:          weights.EOS,
			}),
		},
	}, nil
}

// String says in a line what is served, and on what.
func (e *Engine) String() string {
	return fmt.Sprintf("%s on %s: %s, so its replies are meaningless", e.model.Name, e.device, description)
}

// Serve answers requests on l until ctx ends, then fails those in flight, closes
// l and returns nil. It may be called once.
//
// The back end keeps Settings.Threads goroutines busy. Unless GOMAXPROCS is
// larger than that, tokens wait for Go to preempt one before they are sent.
func (e *Engine) Serve(ctx context.Context, l net.Listener) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	server := &http.Server{Handler: api.Handler(e.model), ReadHeaderTimeout: headerTimeout}
	served := make(chan error, 1)
	go func() {
		served <- server.Serve(l)
		stop()
	}()
	stepErr := e.model.Scheduler.Run(ctx)

	closing, cancel := context.WithTimeout(context.WithoutCancel(ctx), farewell)
	defer cancel()
	if server.Shutdown(closing) != nil {
		_ = server.Close() // some client is not reading
	}
	if err := <-served; !errors.Is(err, http.ErrServerClosed) {
		return errors.Join(stepErr, err)
	}
	return stepErr
}

// Close frees the model and the cache. Serve must not be running.
func (e *Engine) Close() error { return e.backend.Close() }
