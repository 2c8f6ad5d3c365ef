package cpu

import (
	"errors"

	"github.com/tmbench/tmbench/engine/internal/backend"
	"github.com/tmbench/tmbench/engine/internal/bf16"
	"github.com/tmbench/tmbench/engine/internal/kernels"
	"github.com/tmbench/tmbench/engine/internal/kvformat"
	"github.com/tmbench/tmbench/engine/internal/model"
)

// In multi-head latent attention (MLA), a head's key is K c and its value V c, where c is
// the token's latent. Neither is ever computed. A score q·(K c) is (Kᵀq)·c, and a mix
// of values is V times that mix of latents. So each head attends straight to the latents,
// with K absorbed into its query before and V applied after.
//
// The cache has one vector for a token in a layer: its latent, then its rotary key.
// It serves as the value where it lies, and as the key once transposed into a panel.
//
// Servers on GPUs expand the keys and values for a prompt, which takes less arithmetic.
// That would round differently, and a token's logits would depend on the chunking.

const (
	// latentQueries is how many queries share one pass over the latents. It is more than
	// taskQueries, since each pass transposes them.
	latentQueries = 32
	// latentPanels is how many panels are transposed at a time: few enough to stay in cache.
	latentPanels = 2
)

// latentState is the state of a step under MLA, kept for its memory. Each matrix has
// a row for each of the step's.
type latentState struct {
	queryLatents, latents kernels.Rows
	heads                 []latentHead
}

type latentHead struct{ absorbed, mixed, values kernels.Rows }

// CheckKV says why the pool cannot hold a model's KV in a type, if it cannot.
func CheckKV(c model.Config, t kvformat.Type) error {
	if c.MLA != nil && t != kvformat.BF16 {
		return errors.New("a model with multi-head latent attention (MLA) keeps its cache only in bf16; leave out --kv-dtype")
	}
	return nil
}

// latentAttention sets b.attended from b.normed.
func (b *Backend) latentAttention(layer int, l *model.Layer) {
	b.projectLatents(l)
	b.rotateAndStoreLatents(layer, l.Latent)
	if layer == b.config.Layers-1 {
		b.keepSampled()
	}
	c, mla, heads, rows := &b.config, b.config.MLA, b.latent.heads, len(b.rows)
	b.attended.Resize(rows, c.Heads*mla.ValueDim)
	if rows == 0 {
		return
	}

	b.eachHead(mla.KeyDim, func(s *scratch, h int) {
		queries := kernels.Rows{Data: b.queries.Data[h*(mla.KeyDim+c.HeadDim):], Count: rows, Width: mla.KeyDim, Stride: b.queries.Stride}
		b.multiplyAlone(s, queries, product{&heads[h].absorbed, &l.Latent.Absorb[h]})
		heads[h].mixed.Resize(rows, mla.Rank)
	})

	keys := b.cutSpans(max(1, latentQueries/c.Heads))
	// The heads are split further if there are too few spans for the threads.
	groups := min(c.Heads, max(ceilDiv(c.Heads, latentQueries), ceilDiv(len(b.scratch), len(b.spans))))
	b.workers.do(len(b.spans)*groups, 4*keys*(c.Heads+fetchCost*groups)*b.pool.pairs, func(thread, task int) {
		b.attendLatents(&b.scratch[thread], layer, piece(c.Heads, groups, task%groups), b.spans[task/groups])
	})

	b.eachHead(mla.ValueDim, func(s *scratch, h int) {
		b.multiplyAlone(s, heads[h].mixed, product{&heads[h].values, &l.Latent.Expand[h]})
		for i := range rows {
			copy(b.attended.Row(i)[h*mla.ValueDim:], heads[h].values.Row(i))
		}
	})
}

// projectLatents sets b.queries, and the latents with their rotary keys.
func (b *Backend) projectLatents(l *model.Layer) {
	state, w := &b.latent, l.Latent
	queries, latents := product{&b.queries, &l.Query}, product{&state.latents, &w.Down}
	if w.QueryNorm == nil {
		b.multiply(b.normed, queries, latents)
		return
	}
	b.multiply(b.normed, product{&state.queryLatents, &w.QueryDown}, latents)
	b.eachRow(len(w.QueryNorm), func(i int) {
		x := state.queryLatents.Row(i)
		rmsNorm(x, x, w.QueryNorm, model.LatentNormEpsilon)
	})
	b.multiply(state.queryLatents, queries)
}

// rotateAndStoreLatents applies RoPE to the rotary parts, and caches the latents.
func (b *Backend) rotateAndStoreLatents(layer int, w *model.Latent) {
	c, mla, turn := &b.config, b.config.MLA, rope
	if mla.Interleaved {
		turn = ropeInterleaved
	}
	b.eachRow(c.Heads*c.HeadDim+2*mla.Rank, func(i int) {
		r, x := b.rows[i], b.latent.latents.Row(i)
		for h := range c.Heads {
			turn(b.rotaryQuery(i, h), b.rotation.Row(i))
		}
		rmsNorm(x, x[:mla.Rank], w.Norm, model.LatentNormEpsilon)
		turn(x[mla.Rank:], b.rotation.Row(i))
		stored := b.pool.latent(layer, r.segment.Table, r.position)
		for j := range len(x) / 2 {
			stored[j] = bf16.Pair(bf16.From(x[2*j]), bf16.From(x[2*j+1]))
		}
	})
}

func (b *Backend) rotaryQuery(row, head int) []float32 {
	plain, rotary := b.config.MLA.KeyDim, b.config.HeadDim
	return b.queries.Row(row)[head*(plain+rotary)+plain:][:rotary]
}

// ropeInterleaved turns one head, in which element 2i pairs with element 2i+1.
func ropeInterleaved(x, rotation []float32) {
	half := len(rotation) / 2
	for i, cos := range rotation[:half] {
		sin, even, odd := rotation[half+i], x[2*i], x[2*i+1]
		x[2*i], x[2*i+1] = even*cos-odd*sin, odd*cos+even*sin
	}
}

// eachHead runs a product of each head's own matrix, which is width by the latent's rank.
func (b *Backend) eachHead(width int, run func(s *scratch, head int)) {
	c := &b.config
	b.workers.do(c.Heads, c.Heads*width*c.MLA.Rank*(len(b.rows)+fetchCost), func(thread, head int) {
		run(&b.scratch[thread], head)
	})
}

// multiplyAlone computes a whole product on the thread that calls it.
func (b *Backend) multiplyAlone(s *scratch, in kernels.Rows, p product) {
	p.resize(in.Count)
	b.dot(s, p, in, interval{0, in.Count}, interval{0, p.tiles()})
}

// attendLatents mixes the latents for some heads of a span.
func (b *Backend) attendLatents(s *scratch, layer int, heads, sp interval) {
	rank, group, gain := b.config.MLA.Rank, heads.end-heads.first, b.config.LatentGain()
	queries, last := (sp.end-sp.first)*group, b.rows[sp.end-1]
	place := func(query int) (row, head int) { return sp.first + query/group, heads.first + query%group }
	s.queries.Resize(queries, rank+b.config.HeadDim)
	for q := range queries {
		row, head := place(q)
		scale(s.queries.Row(q)[:rank], b.latent.heads[head].absorbed.Row(row), gain)
		scale(s.queries.Row(q)[rank:], b.rotaryQuery(row, head), gain)
	}

	keys := last.position + 1
	s.resizeScores(queries, keys)
	b.scoreLatents(s, layer, last.segment.Table, keys)
	b.weigh(s, layer, sp, group)

	s.panels, s.runs = b.pool.locate(s.panels[:0], s.runs[:0], last.segment.Table, keys)
	s.mixed.Resize(queries, 2*b.pool.pairs)
	b.kernels.Mix(s.mixed, s.scores, b.pool.latents(layer), s.runs)
	for q, sum := range s.sums {
		row, head := place(q)
		interleave(b.latent.heads[head].mixed.Row(row), s.mixed.Row(q), 1/sum) // which leaves out the rotary keys' mix
	}
}

// scoreLatents sets s.scores from s.queries and a sequence's first n positions.
func (b *Backend) scoreLatents(s *scratch, layer int, table []backend.Block, n int) {
	const width = kernels.PanelWidth
	pairs := b.pool.pairs
	if s.gathered == nil {
		s.gathered, s.transposed = make([]uint32, width*pairs), make([]uint32, latentPanels*width*pairs)
	}
	s.panels = s.panels[:0]
	for first := 0; first < n; first += width {
		for i := range min(width, n-first) {
			copy(s.gathered[i*pairs:], b.pool.latent(layer, table, first+i))
		}
		panel := kernels.Panel{Offset: len(s.panels) * width * pairs, Column: first}
		b.kernels.Transpose(s.transposed[panel.Offset:], s.gathered)
		s.panels = append(s.panels, panel)
		if len(s.panels) == latentPanels || first+width >= n {
			b.kernels.Dot(s.scores, s.queries, s.transposed, kernels.BF16, width, s.panels)
			s.panels = s.panels[:0]
		}
	}
}

// latents returns the one plane of a layer.
func (p *kvPool) latents(layer int) []uint32 { return p.words[layer*p.planeWords:][:p.planeWords] }

// latent returns a position's vector. Word j has elements 2j and 2j+1.
func (p *kvPool) latent(layer int, table []backend.Block, position int) []uint32 {
	return p.latents(layer)[p.offset(table[position/p.BlockTokens])+position%p.BlockTokens*p.pairs:][:p.pairs]
}
