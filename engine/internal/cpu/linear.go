package cpu

import (
	"slices"

	"github.com/tmbench/tmbench/engine/internal/kernels"
	"github.com/tmbench/tmbench/engine/internal/model"
)

const (
	// A task of a matrix product is at most this many rows by this many words of
	// weights, so that both stay in a core's own cache.
	taskRows  = 64
	taskWords = 128 << 10
	// With up to streamRows rows, a kernel reads each weight once, so nothing need stay
	// in cache, and a task may be longer.
	streamRows  = 3
	streamWords = 1 << 20

	// Threads share out panels in twos, which is the widest tile of any kernel.
	tilePanels = 2
	// fetchCost is the time to fetch a weight, in multiply-adds.
	fetchCost = 3
)

// A product is a matrix, and where its outputs go.
type product struct {
	out     *kernels.Rows
	weights *model.Matrix
}

func (p product) tiles() int { return ceilDiv(p.weights.Panels(), tilePanels) }

// resize makes room for the outputs of whole panels.
func (p product) resize(rows int) {
	p.out.Resize(rows, p.weights.Panels()*kernels.PanelWidth)
	p.out.Width = p.weights.Rows
}

// An interval runs from first up to end.
type interval struct{ first, end int }

// multiply computes several products of one input, as one job.
func (b *Backend) multiply(in kernels.Rows, products ...product) {
	tiles, words, integer := 0, 0, false
	for _, p := range products {
		p.resize(in.Count)
		tiles, words, integer = tiles+p.tiles(), words+len(p.weights.Words), integer || p.weights.Format.Integer()
	}
	if integer {
		b.quantise(in)
	}
	b.share(in.Count, tiles, words, func(s *scratch, rows, tiles interval) {
		for _, p := range products {
			b.dot(s, p, in, rows, tiles)
			tiles = interval{tiles.first - p.tiles(), tiles.end - p.tiles()}
		}
	})
}

// gate sets b.gated to silu(gate) * up, each piece while it is still in cache.
func (b *Backend) gate(in kernels.Rows, l *model.MLP) {
	gate, up := product{&b.gated, &l.Gate}, product{&b.up, &l.Up}
	gate.resize(in.Count)
	up.resize(in.Count)
	if l.Gate.Format.Integer() {
		b.quantise(in)
	}
	b.share(in.Count, gate.tiles(), len(l.Gate.Words)+len(l.Up.Words), func(s *scratch, rows, tiles interval) {
		b.dot(s, gate, in, rows, tiles)
		b.dot(s, up, in, rows, tiles)
		const tileWidth = tilePanels * kernels.PanelWidth
		first, end := tiles.first*tileWidth, min(tiles.end*tileWidth, b.gated.Stride)
		for r := rows.first; r < rows.end; r++ {
			b.kernels.SwiGLU(b.gated.Row(r)[first:end], b.up.Row(r)[first:end])
		}
	})
}

// quantise sets b.groups from the input of a product with integer weights.
func (b *Backend) quantise(in kernels.Rows) {
	groups := kernels.Groups(in.Width)
	b.groups = slices.Grow(b.groups[:0], in.Count*groups)[:in.Count*groups]
	b.eachOf(in.Count, in.Width*vectorCost, func(i int) { b.kernels.Quantise(b.groups[i*groups:], in.Row(i)) })
}

// share cuts a product into tasks. It makes them few, because a long run of
// weights is read fastest, and equal for each thread.
func (b *Backend) share(rows, tiles, words int, run func(s *scratch, rows, tiles interval)) {
	threads, longest := len(b.scratch), taskWords
	if rows <= streamRows {
		longest = streamWords
	}
	down, across := ceilDiv(rows, taskRows), min(tiles, ceilDiv(words, longest*threads)*threads)
	b.workers.do(down*across, 2*words*(rows+fetchCost), func(thread, task int) {
		run(&b.scratch[thread], piece(rows, down, task/across), piece(tiles, across, task%across))
	})
}

// piece returns number i of the pieces into which n is cut.
func piece(n, pieces, i int) interval {
	return interval{ceilDiv(i*n, pieces), ceilDiv((i+1)*n, pieces)}
}

// dot computes those of the tiles that the product has, for some rows.
func (b *Backend) dot(s *scratch, p product, in kernels.Rows, rows, tiles interval) {
	w := p.weights
	first, end := max(0, tiles.first*tilePanels), min(w.Panels(), tiles.end*tilePanels)
	if first >= end {
		return
	}
	// A kernel reads two panels at a time. Taken from the two halves, they make two
	// unbroken streams for it to prefetch.
	s.panels = s.panels[:0]
	for i := range end - first {
		panel := first + i/2 + i%2*ceilDiv(end-first, 2)
		s.panels = append(s.panels, kernels.Panel{Offset: panel * w.PanelWords(), Column: panel * kernels.PanelWidth})
	}
	out := p.out.Slice(rows.first, rows.end)
	out.Width = out.Stride
	if w.Format.Integer() {
		groups := kernels.Groups(in.Width)
		b.kernels.DotInteger(out, b.groups[rows.first*groups:rows.end*groups], w.Words, w.Format, s.panels)
	} else {
		b.kernels.Dot(out, in.Slice(rows.first, rows.end), w.Words, w.Format, w.Format.PairWords(), s.panels)
	}
	if w.Bias != nil {
		first, end = first*kernels.PanelWidth, min(w.Rows, end*kernels.PanelWidth)
		for r := range out.Count {
			add(out.Row(r)[first:], w.Bias[first:end])
		}
	}
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }
