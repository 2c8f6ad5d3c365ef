// Package cpu is the back end that runs a model on the processor's cores.
//
// Weights keep the checkpoint's type or are integers, KV is bf16 or narrower, and
// activations are float32. Threads share out whole outputs and never parts of a sum, so a token's
// logits are the same bits whatever the batch, the chunking, the blocks or the
// number of threads.
package cpu

import (
	"slices"

	"github.com/tmbench/tmbench/engine/internal/backend"
	"github.com/tmbench/tmbench/engine/internal/kernels"
	"github.com/tmbench/tmbench/engine/internal/kvformat"
	"github.com/tmbench/tmbench/engine/internal/model"
	"github.com/tmbench/tmbench/engine/internal/offheap"
)

// Settings size a back end.
type Settings struct {
	Pool    backend.Pool
	Threads int
	Kernels kernels.Set
	Format  kvformat.Format
}

// Backend implements backend.Backend.
type Backend struct {
	model       *model.Model
	config      model.Config
	frequencies []float64
	ropeGain    float64

	kernels kernels.Set
	pool    *kvPool
	workers *workers
	scratch []scratch // for each thread
	passes  int       // of attention, so far

	observe func(*model.Layer) // if set, called when a layer has its queries, keys and values

	// The rest is the state of a step, kept for its memory. Each matrix has a
	// row for each of rows.
	rows                  []row
	spans                 []interval
	rotation              kernels.Rows
	hidden, normed, delta kernels.Rows
	queries, keys, values kernels.Rows
	attended, gated, up   kernels.Rows
	logits                kernels.Rows
	groups                []kernels.Group // the latest product's input, if its weights are integers
	next                  []backend.Token
	mixture               mixture
	latent                latentState
}

// New reserves the KV pool and starts the threads. It uses the model's weights
// where they are.
func New(m *model.Model, s Settings) (*Backend, error) {
	pool, err := newKVPool(m.Config, s.Pool, s.Format)
	if err != nil {
		return nil, err
	}
	b := &Backend{
		model:   m,
		config:  m.Config,
		kernels: s.Kernels,
		pool:    pool,
		workers: startWorkers(s.Threads, m.Hidden),
		scratch: make([]scratch, s.Threads),
	}
	b.frequencies, b.ropeGain = m.Rope()
	if m.MLA != nil {
		b.latent.heads = make([]latentHead, m.Heads)
	}
	return b, nil
}

// Step implements backend.Backend.
func (b *Backend) Step(batch []backend.Segment) ([]backend.Token, error) {
	b.forward(batch)
	rows := len(b.rows)
	b.next = slices.Grow(b.next[:0], rows)[:rows]
	b.workers.do(rows, rows*b.config.Vocab*scalarCost, func(_, i int) {
		b.next[i] = b.Choose(b.logits.Row(i), b.rows[i].segment.Sampling, b.rows[i].position)
	})
	return b.next, nil
}

// Logits returns those from which the last step drew its i-th token.
func (b *Backend) Logits(i int) []float32 { return b.logits.Row(i) }

// Choose returns the token that a step would draw from these logits, which it may change.
func (b *Backend) Choose(logits []float32, s *backend.Sampling, position int) backend.Token {
	return sample(logits, s, position, b.config.EOS)
}

// Close implements backend.Backend.
func (b *Backend) Close() error {
	b.workers.stop()
	return offheap.Free(b.pool.words)
}
