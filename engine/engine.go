// Package engine is tmbench's reference server: an OpenAI-compatible endpoint
// with a paged KV cache, prefix reuse and continuous batching, around a real
// forward pass.
//
// A request goes from internal/api through the tokenizer to the scheduler, which
// takes blocks from kvcache and gives batches to a back end. Its tokens come back
// through internal/output.
//
// It serves Hugging Face checkpoints of the Llama and Qwen families, or a
// built-in model with seeded random weights. That one's replies mean nothing, but
// what they cost, and what the cache saves, is computed rather than simulated.
// Only the "sim" back end puts a timing model in place of the forward pass.
package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/tmbench/tmbench/engine/internal/api"
	"github.com/tmbench/tmbench/engine/internal/clock"
	"github.com/tmbench/tmbench/engine/internal/cuda/driver"
	"github.com/tmbench/tmbench/engine/internal/cuda/gpu"
	"github.com/tmbench/tmbench/engine/internal/scheduler"
)

const (
	headerTimeout = 30 * time.Second
	// headerBytes bounds what each waiting request holds. net/http would allow 1 MiB.
	headerBytes = 8 << 10
	// shutdownGrace is how long clients get to read that the engine has stopped.
	shutdownGrace = time.Second
)

// Engine is a loaded model with its cache.
type Engine struct {
	device device
	model  api.Model
	server *http.Server
	role   *role
}

// New loads the model and reserves the cache. It reports to progress a download,
// which gives up when ctx ends, and why it passed over a GPU. The caller must call Close.
func New(ctx context.Context, s Settings, progress io.Writer) (*Engine, error) {
	return start(ctx, s, clock.Real{}, progress, driver.Open)
}

func start(ctx context.Context, s Settings, c clock.Clock, progress io.Writer, openGPU func() (gpu.Device, error)) (*Engine, error) {
	e, err := assemble(ctx, s, c, progress, openGPU, func(d device, name string) (*role, error) { return d.findRole(ctx, name, progress) })
	if err != nil {
		return nil, err
	}
	e.server = httpServer(e.role.handler(e.model, e.device.settings))
	return e, nil
}

func httpServer(handler http.Handler) *http.Server {
	return &http.Server{Handler: handler, ReadHeaderTimeout: headerTimeout, MaxHeaderBytes: headerBytes}
}

// assemble returns all of an engine but its HTTP server.
func assemble(ctx context.Context, s Settings, c clock.Clock, progress io.Writer, openGPU func() (gpu.Device, error), findRole func(device, string) (*role, error)) (*Engine, error) {
	if err := s.validate(); err != nil {
		return nil, err
	}
	policy, err := s.policy()
	if err != nil {
		return nil, err
	}
	if s.Model == builtin && s.Backend != simBackend {
		s.Context = cmp.Or(s.Context, builtinContext)
	}
	d, served, err := place(ctx, s, c, progress, openGPU)
	if err != nil {
		return nil, err
	}
	s = d.settings
	role, err := findRole(d, served.Name)
	if err != nil {
		return nil, errors.Join(err, d.close())
	}
	below, err := openTiers(ctx, d, c, progress)
	if err != nil {
		role.close()
		return nil, errors.Join(err, d.close())
	}
	served.Context, served.GPU, served.KV = s.Context, d.monitor, d.kv
	served.Scheduler = scheduler.New(d.backend, d.likeServer(scheduler.Settings{
		Pool:         s.pool(),
		PrefixCache:  !s.NoPrefixCache,
		Eviction:     policy,
		MaxBatch:     s.MaxBatch,
		MaxQueue:     role.maxQueue(s),
		PrefillChunk: s.PrefillChunk,
		EOS:          d.eos,
		Tiers:        below,
		Migrate:      s.Migrate,
		Speculation:  d.speculation(),
		Connector:    role.connector(),
		Clock:        c,
	}))
	return &Engine{device: d, model: served, role: role}, nil
}

// String says in a line what is served, and on what.
func (e *Engine) String() string {
	line := fmt.Sprintf("%s on %s: %s", e.model.Name, e.device.name, e.model.Description)
	if e.model.Random {
		line += ", so its replies are meaningless"
	}
	return fmt.Sprintf("%s; a context of %d tokens and a cache of %d%s; %s%s", line, e.model.Context, e.model.Scheduler.Pool.Tokens(), e.describeTiers(), e.model.KV, e.device.describeDraft())
}

// Serve answers requests on l until ctx ends, then fails those in flight, closes
// l and returns nil. It may be called once.
//
// The back end keeps Settings.Threads goroutines busy. Unless GOMAXPROCS is
// larger than that, tokens wait for Go to preempt one before they are sent.
func (e *Engine) Serve(ctx context.Context, l net.Listener) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	served := make(chan error, 1)
	go func() {
		err := e.server.Serve(l)
		if errors.Is(err, http.ErrServerClosed) {
			err = nil
		} else {
			stop()
		}
		served <- err
	}()
	stepErr := e.model.Scheduler.Run(ctx)
	shutDown(ctx, e.server)
	return errors.Join(stepErr, <-served)
}

func shutDown(ctx context.Context, server *http.Server) {
	closing, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
	defer cancel()
	if server.Shutdown(closing) != nil {
		_ = server.Close() // some client is not reading
	}
}

// Drain closes Serve's listener, and returns once the requests that were accepted
// are answered or ctx ends. Serve goes on until its own context ends.
func (e *Engine) Drain(ctx context.Context) { _ = e.server.Shutdown(ctx) }

// Close frees the model and the cache. Serve must not be running.
func (e *Engine) Close() error {
	e.role.close()
	return errors.Join(e.closeTiers(), e.device.close())
}
