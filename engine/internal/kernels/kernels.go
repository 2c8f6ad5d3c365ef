// Package kernels holds the arithmetic of the CPU back end: AVX-512, AVX2 and NEON
// assembly, and portable Go for every other processor.
//
// Vectors run across outputs, never along a sum, so each output of Dot and Mix
// is one chain of multiply-adds in index order. That makes a row's result the
// same bits whatever other rows are computed beside it, which is what lets the
// engine answer alike cold, cached, batched and chunked. Different sets may
// differ from each other in the last bits.
package kernels

import "github.com/tmbench/tmbench/engine/internal/kvformat"

//go:generate go run -C ../../cmd/genkernels . -out ../../internal/kernels/simd_amd64.s -stubs ../../internal/kernels/simd_amd64.go -pkg kernels
//go:generate go run ../../cmd/genneon

const (
	// PanelWidth is the number of columns in a Panel.
	PanelWidth = 16
	// Slack is the capacity that a row needs past its length in Softmax, which
	// works in whole registers.
	Slack = 48
)

// Set is one implementation of the kernels.
type Set interface {
	// Name says which instructions the set uses.
	Name() string

	// Dot multiplies each row of a by each panel, whose pair p starts at word
	// p*stride. Results are stored in the order of the panels, so a panel that is
	// partly unused may be overlapped by the next.
	Dot(out, a Rows, b []uint32, format Format, stride int, panels []Panel)

	// Quantise turns x into Groups(len(x)) groups. Zeros fill the last.
	Quantise(to []Group, x []float32)

	// DotInteger is Dot for Int8 and Int4, whose groups lie one after another. A has
	// the groups of each row of out in turn.
	DotInteger(out Rows, a []Group, b []uint32, format Format, panels []Panel)

	// Mix sums the bf16 vectors of the runs under each row of weights. A vector has
	// out.Width elements, a multiple of 32; its word j holds elements j and
	// j+out.Width/2.
	Mix(out, weights Rows, b []uint32, runs []Run)

	// Softmax replaces x with e^(x-max(x)) and returns the sum, by which the
	// caller divides. It may overwrite Slack elements past the end of x.
	Softmax(x []float32) float32

	// SwiGLU replaces gate with silu(gate)*up. The length is a multiple of 16.
	SwiGLU(gate, up []float32)

	// Widen turns a multiple of 32 numbers in FP8 or FP4 into bf16, exactly. Word j
	// gets numbers 2j and 2j+1.
	Widen(to []uint32, from []byte, t kvformat.Type)

	// Transpose makes a BF16 panel, with a stride of PanelWidth, of PanelWidth vectors
	// that Widen wrote.
	Transpose(panel, vectors []uint32)
}

// Available returns the sets that this processor runs, fastest first.
func Available() []Set { return append(vectorSets(), portable{}) }

// Panel places PanelWidth columns of a right-hand matrix.
type Panel struct {
	Offset int // of its first word
	Column int // where its results go in a row of the output
}

// Run places vectors that lie one after another.
type Run struct {
	Offset int // of its first word
	Count  int // at least 1
}

// Rows is a view of a row-major float32 matrix.
type Rows struct {
	Data                 []float32
	Count, Width, Stride int
}

// Row returns row i.
func (m Rows) Row(i int) []float32 { return m.Data[i*m.Stride:][:m.Width] }

// Slice returns the rows from first up to end.
func (m Rows) Slice(first, end int) Rows {
	return Rows{m.Data[first*m.Stride:], end - first, m.Width, m.Stride}
}

// Resize gives m a new shape, in its own memory where that is large enough.
// The contents are then undefined.
func (m *Rows) Resize(count, width int) {
	if n := count * width; cap(m.Data) < n {
		m.Data = make([]float32, n, max(n, 2*cap(m.Data)))
	}
	*m = Rows{m.Data[:count*width], count, width, width}
}
