package cpu

import (
	"cmp"
	"math"

	"github.com/tmbench/tmbench/engine/internal/kernels"
)

// taskQueries is how many queries share one pass over the keys and values. It fills
// whole tiles of six rows or of eight.
const taskQueries = 24

// scratch is one thread's own memory.
type scratch struct {
	queries, scores, mixed kernels.Rows
	sums                   []float32
	panels                 []kernels.Panel
	runs                   []kernels.Run
	widened                widened
	gathered, transposed   []uint32 // MLA's latents, on their way into panels
}

// attend sets b.attended from the queries in b.queries and the layer's cached KV.
func (b *Backend) attend(layer int) {
	c := &b.config
	b.passes++
	b.attended.Resize(len(b.rows), c.Heads*c.HeadDim)

	keys := b.cutSpans(max(1, taskQueries/(c.Heads/c.KVHeads)))
	b.workers.do(len(b.spans)*c.KVHeads, 2*keys*(c.Heads+fetchCost*c.KVHeads)*c.HeadDim, func(thread, task int) {
		b.attendSpan(&b.scratch[thread], layer, task/len(b.spans), b.spans[task%len(b.spans)])
	})
}

// cutSpans divides the rows into spans: consecutive rows of one sequence. It returns how
// many keys the rows see between them.
func (b *Backend) cutSpans(longest int) (keys int) {
	b.spans = b.spans[:0]
	for i, r := range b.rows {
		keys += r.position + 1
		if n := len(b.spans) - 1; i > 0 && r.follows(b.rows[i-1]) && i-b.spans[n].first < longest {
			b.spans[n].end++
		} else {
			b.spans = append(b.spans, interval{i, i + 1})
		}
	}
	return keys
}

// attendSpan computes the query heads of one KV head, for a span.
func (b *Backend) attendSpan(s *scratch, layer, kvHead int, sp interval) {
	c := &b.config
	group := c.Heads / c.KVHeads
	queries := (sp.end - sp.first) * group
	head := func(m kernels.Rows, query int) []float32 {
		return m.Row(sp.first + query/group)[(kvHead*group+query%group)*c.HeadDim:][:c.HeadDim]
	}
	last := b.rows[sp.end-1]
	keys, kv, stride := last.position+1, b.pool.head(layer, kvHead), b.pool.BlockTokens
	gain := float32(1 / math.Sqrt(float64(c.HeadDim)))
	if b.pool.packed() {
		kv, stride = b.widen(s, layer, kvHead, last.segment.Table, keys), kernels.PanelWidth
		s.queries.Resize(queries, 2*b.keyPairs())
		for q := range queries {
			b.pool.adapt(s.queries.Row(q), head(b.queries, q), b.pool.fitted(layer, kvHead), gain)
		}
	} else {
		s.panels, s.runs = b.pool.locate(s.panels[:0], s.runs[:0], last.segment.Table, keys)
		s.queries.Resize(queries, c.HeadDim)
		for q := range queries {
			scale(s.queries.Row(q), head(b.queries, q), gain)
		}
	}
	s.resizeScores(queries, keys)
	b.kernels.Dot(s.scores, s.queries, kv.keys, kernels.BF16, stride, s.panels)
	b.weigh(s, layer, sp, group)

	s.mixed.Resize(queries, 2*b.pool.pairs)
	b.kernels.Mix(s.mixed, s.scores, kv.values, s.runs)
	for q, sum := range s.sums {
		if b.pool.packed() {
			interleave(head(b.attended, q), s.mixed.Row(q), b.pool.fitted(layer, kvHead).ValueScale/sum)
		} else {
			scale(head(b.attended, q), s.mixed.Row(q), 1/sum)
		}
	}
}

func (s *scratch) resizeScores(queries, keys int) {
	// Rows start on cache lines, an odd number apart so that they do not all
	// compete for one set of the cache.
	const line = 16
	s.scores.Resize(queries, (ceilDiv(keys+kernels.Slack, line)|1)*line)
}

// weigh turns a span's scores into weights, and sets s.sums to what each query's add up
// to. Each row of the span has group queries.
func (b *Backend) weigh(s *scratch, layer int, sp interval, group int) {
	keys := b.rows[sp.end-1].position + 1
	s.sums = s.sums[:0]
	window := cmp.Or(b.config.Windows[layer], keys)
	for q := range s.scores.Count {
		scores, visible := s.scores.Row(q), b.rows[sp.first+q/group].position+1
		oldest := max(0, visible-window)
		s.sums = append(s.sums, b.kernels.Softmax(scores[oldest:visible]))
		// A weight of exactly zero leaves a sum as it is, so it does not matter
		// which later tokens are in the span.
		clear(scores[visible:keys])
		clear(scores[:oldest])
	}
}
