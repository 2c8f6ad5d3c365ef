// Package cpu is the back end that runs a model on the processor's cores.
//
// Weights and KV are bf16; activations and sums are float32. Threads share out
// whole outputs and never parts of a sum, so a token's logits are the same bits
// whatever the batch, the chunking, the blocks or the number of threads.
package cpu

import (
	"fmt"

	"github.com/tmbench/tmbench/engine/internal/backend"
	"github.com/tmbench/tmbench/engine/internal/kernels"
	"github.com/tmbench/tmbench/engine/internal/model"
)

// Settings size a back end.
type Settings struct {
	Pool    backend.Pool
	Threads int
	Kernels kernels.Set
}

// Backend implements backend.Backend.
type Backend struct {
	config      model.Config
	embedding   model.Embedding
	layers      []layer
	finalNorm   []float32
	head        linear
	frequencies []float64

	kernels kernels.Set
	pool    *kvPool
	workers *workers
	scratch []scratch // for each thread

	// The rest is the state of a step, kept for its memory. Each matrix has a
	// row for each of rows.
	rows                  []row
	spans                 []span
	rotation              kernels.Rows
	hidden, normed, delta kernels.Rows
	qkv, attended         kernels.Rows
	gateUp, logits        kernels.Rows
	next                  []backend.Token
}

type layer struct {
	attentionNorm, mlpNorm    []float32
	qkv, output, gateUp, down linear
}

// New packs the model's weights, reserves the KV pool and starts the threads.
func New(m *model.Model, s Settings) (*Backend, error) {
	if m.HeadDim%32 != 0 || (m.Hidden|m.Intermediate|m.Vocabulary)%kernels.PanelWidth != 0 {
		return nil, fmt.Errorf("the CPU kernels need heads of a multiple of 32 and other sizes of a multiple of %d, not %+v",
			kernels.PanelWidth, m.Config)
	}
	pool, err := newKVPool(m.Config, s.Pool)
	if err != nil {
		return nil, err
	}
	b := &Backend{
		config:      m.Config,
		embedding:   m.Embedding,
		finalNorm:   m.FinalNorm,
		head:        pack(m.Head),
		frequencies: ropeFrequencies(m.HeadDim, m.RopeTheta),
		kernels:     s.Kernels,
		pool:        pool,
		workers:     startWorkers(s.Threads),
		scratch:     make([]scratch, s.Threads),
	}
	for _, l := range m.Decoder {
		b.layers = append(b.layers, layer{
			attentionNorm: l.AttentionNorm,
			qkv:           pack(l.Query, l.Key, l.Value),
			output:        pack(l.Output),
			mlpNorm:       l.MLPNorm,
			gateUp:        pack(l.Gate, l.Up),
			down:          pack(l.Down),
		})
	}
	return b, nil
}

// Step implements backend.Backend.
func (b *Backend) Step(batch []backend.Segment) ([]backend.Token, error) {
	b.forward(batch)
	b.next = b.next[:0]
	for i, r := range b.rows {
		b.next = append(b.next, sample(b.logits.Row(i), r.segment.Sampling, r.position, b.config.EOS))
	}
	return b.next, nil
}

// Close implements backend.Backend.
func (b *Backend) Close() error {
	b.workers.stop()
	return unreserve(b.pool.words)
}
