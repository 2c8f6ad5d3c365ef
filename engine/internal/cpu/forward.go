package cpu

import (
	"github.com/tmbench/tmbench/engine/internal/backend"
	"github.com/tmbench/tmbench/engine/internal/kernels"
	"github.com/tmbench/tmbench/engine/internal/model"
)

// row is one token of a step.
type row struct {
	segment  *backend.Segment
	position int
}

func (r row) token() backend.Token { return r.segment.Tokens[r.position-r.segment.Position] }

// follows reports whether r comes straight after before in one table, as within a
// prompt's chunk or a draft.
func (r row) follows(before row) bool {
	return r.position == before.position+1 && &r.segment.Table[0] == &before.segment.Table[0]
}

func (r row) sampled() bool {
	return r.segment.Sampling != nil && r.position == r.segment.Position+len(r.segment.Tokens)-1
}

// forward writes the batch's KV. It leaves in b.rows the tokens to sample after,
// and in b.logits their logits.
func (b *Backend) forward(batch []backend.Segment) {
	b.embed(batch)
	for i := range b.model.Decoder {
		l := &b.model.Decoder[i]
		b.addAndNorm(l.AttentionNorm)
		if l.Latent != nil {
			b.latentAttention(i, l)
		} else {
			b.attention(i, l)
		}
		b.multiply(b.attended, product{&b.delta, &l.Output})

		b.addAndNorm(l.MLPNorm)
		if l.Experts != nil {
			b.mixExperts(l.Experts)
		} else {
			b.feedForward(&b.delta, b.normed, &l.MLP)
		}
	}
	b.addAndNorm(b.model.FinalNorm)
	b.multiply(b.normed, product{&b.logits, &b.model.Head})
}

// attention sets b.attended from b.normed, in a layer that caches keys and values.
func (b *Backend) attention(layer int, l *model.Layer) {
	b.multiply(b.normed, product{&b.queries, &l.Query}, product{&b.keys, &l.Key}, product{&b.values, &l.Value})
	if b.observe != nil {
		b.observe(l)
	}
	b.rotateAndStore(layer, l)
	if layer == b.config.Layers-1 {
		b.keepSampled()
	}
	b.attend(layer)
}

func (b *Backend) feedForward(out *kernels.Rows, in kernels.Rows, mlp *model.MLP) {
	b.gate(in, mlp)
	b.multiply(b.gated, product{out, &mlp.Down})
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
		b.model.Embed(b.delta.Row(i), b.rows[i].token())
		ropeRotation(b.rotation.Row(i), b.frequencies, b.ropeGain, b.rows[i].position)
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
func (b *Backend) rotateAndStore(layer int, l *model.Layer) {
	c := &b.config
	b.eachRow(b.queries.Width+2*b.keys.Width, func(i int) {
		r, queries, keys, values := b.rows[i], b.queries.Row(i), b.keys.Row(i), b.values.Row(i)
		if c.QKNorm {
			normHeads(queries, l.QueryNorm, c.NormEpsilon)
			normHeads(keys, l.KeyNorm, c.NormEpsilon)
		}
		rope(queries, b.rotation.Row(i))
		rope(keys, b.rotation.Row(i))
		for h := range c.KVHeads {
			first, end := h*c.HeadDim, (h+1)*c.HeadDim
			if b.pool.packed() {
				b.pool.pack(layer, h, r, b.rotation.Row(i), keys[first:end], values[first:end])
			} else {
				b.pool.store(b.pool.head(layer, h), r.segment.Table, r.position, keys[first:end], values[first:end])
			}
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
			copy(b.queries.Row(kept), b.queries.Row(i))
			kept++
		}
	}
	b.rows = b.rows[:kept]
}
