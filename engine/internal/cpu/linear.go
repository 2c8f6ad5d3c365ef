package cpu

import (
	"github.com/tmbench/tmbench/engine/internal/bf16"
	"github.com/tmbench/tmbench/engine/internal/kernels"
	"github.com/tmbench/tmbench/engine/internal/model"
)

// A task of a matrix product is this many rows by this many panels: small enough
// to stay in a core's own cache, and to share out evenly.
const (
	taskRows   = 32
	taskPanels = 8
)

// linear is a weight matrix, packed in the order in which Dot reads it.
type linear struct {
	words  []uint32
	panels []kernels.Panel
}

// pack joins matrices that take the same input, so that one product gives all
// their outputs side by side.
func pack(matrices ...model.Matrix) linear {
	const width = kernels.PanelWidth
	var l linear
	size := 0
	for _, m := range matrices {
		size += len(m.Data) / 2
	}
	l.words = make([]uint32, size)
	offset := 0
	for _, m := range matrices {
		for first := 0; first < m.Rows; first += width {
			l.panels = append(l.panels, kernels.Panel{Offset: offset, Column: l.outputs()})
			for c := range width {
				row := m.Row(first + c)
				for p := range m.Columns / 2 {
					l.words[offset+p*width+c] = bf16.Pair(row[2*p], row[2*p+1])
				}
			}
			offset += m.Columns / 2 * width
		}
	}
	return l
}

func (l *linear) outputs() int { return len(l.panels) * kernels.PanelWidth }

// multiply sets out to the product of in and l.
func (b *Backend) multiply(out *kernels.Rows, in kernels.Rows, l *linear) {
	out.Resize(in.Count, l.outputs())
	down, across := ceilDiv(in.Count, taskRows), ceilDiv(len(l.panels), taskPanels)
	b.workers.do(down*across, in.Count*in.Width*out.Width, func(_, task int) {
		row, panel := task%down*taskRows, task/down*taskPanels
		end := min(row+taskRows, in.Count)
		panels := l.panels[panel:min(panel+taskPanels, len(l.panels))]
		b.kernels.Dot(out.Slice(row, end), in.Slice(row, end), l.words, kernels.PanelWidth, panels)
	})
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }
