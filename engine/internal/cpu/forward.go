package cpu

import "github.com/tmbench/tmbench/engine/internal/backend"

// row is one token of a step.
type row struct {
	segment  *backend.Segment
	position int
}

func (r row) token() backend.Token { return r.segment.Tokens[r.position-r.segment.Position] }

func (r row) sampled() bool {
	return r.segment.Sampling != nil && r.position == r.segment.Position+len(r.segment.Tokens)-1
}

// forward writes the batch's KV. It leaves in b.rows the tokens to sample after,
// and in b.logits their logits.
func (b *Backend) forward(batch []backend.Segment) {
	b.embed(batch)
	for i := range b.layers {
		l := &b.layers[i]
		b.addAndNorm(l.attentionNorm)
		b.multiply(&b.qkv, b.normed, &l.qkv)
		b.rotateAndStore(i)
		if i == len(b.layers)-1 {
			b.keepSampled()
		}
		b.attend(i)
		b.multiply(&b.delta, b.attended, &l.output)

		b.addAndNorm(l.mlpNorm)
		b.feedForward(l)
	}
	b.addAndNorm(b.finalNorm)
	b.multiply(&b.logits, b.normed, &b.head)
}

// embed starts the residual stream at zero, with the embeddings to be added.
func (b *Backend) embed(batch []backend.Segment) {
	b.rows = b.rows[:0]
	for i := range batch {
		for j := range batch[i].Tokens {
			b.rows = append(b.rows, row{&batch[i], batch[i].Position + j})
		}
	}
	b.hidden.Resize(len(b.rows), b.config.Hidden)
	b.delta.Resize(len(b.rows), b.config.Hidden)
	b.rotation.Resize(len(b.rows), b.config.HeadDim)
	b.eachRow(b.config.Hidden, func(i int) {
		clear(b.hidden.Row(i))
		b.embedding.Lookup(b.delta.Row(i), b.rows[i].token())
		ropeRotation(b.rotation.Row(i), b.frequencies, b.rows[i].position)
	})
}

// addAndNorm adds b.delta to the residual stream, and sets b.normed from it.
func (b *Backend) addAndNorm(gains []float32) {
	b.normed.Resize(len(b.rows), b.config.Hidden)
	b.eachRow(b.config.Hidden, func(i int) {
		add(b.hidden.Row(i), b.delta.Row(i))
		rmsNorm(b.normed.Row(i), b.hidden.Row(i), gains, b.config.NormEpsilon)
	})
}

// rotateAndStore applies RoPE to queries and keys, and caches keys and values.
func (b *Backend) rotateAndStore(layer int) {
	c := &b.config
	keysAt, valuesAt := c.Heads*c.HeadDim, (c.Heads+c.KVHeads)*c.HeadDim
	b.eachRow(b.qkv.Width, func(i int) {
		r, qkv := b.rows[i], b.qkv.Row(i)
		rope(qkv[:valuesAt], b.rotation.Row(i))
		for h := range c.KVHeads {
			at := h * c.HeadDim
			b.pool.store(b.pool.head(layer, h), r.segment.Table, r.position, qkv[keysAt+at:], qkv[valuesAt+at:])
		}
	})
}

// keepSampled drops the other rows: once the last layer has their KV, nothing
// reads their output.
func (b *Backend) keepSampled() {
	kept := 0
	for i, r := range b.rows {
		if r.sampled() {
			b.rows[kept] = r
			copy(b.hidden.Row(kept), b.hidden.Row(i))
			copy(b.qkv.Row(kept), b.qkv.Row(i))
			kept++
		}
	}
	b.rows = b.rows[:kept]
}

// feedForward sets b.delta from b.normed.
func (b *Backend) feedForward(l *layer) {
	width := b.config.Intermediate
	b.multiply(&b.gateUp, b.normed, &l.gateUp)
	b.eachRow(width, func(i int) {
		both := b.gateUp.Row(i)
		b.kernels.SwiGLU(both[:width], both[width:])
	})
	gated := b.gateUp
	gated.Width = width
	b.multiply(&b.delta, gated, &l.down)
}
