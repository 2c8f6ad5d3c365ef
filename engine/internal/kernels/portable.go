package kernels

import (
	"math"
	"slices"

	"github.com/tmbench/tmbench/engine/internal/bf16"
)

// portable keeps four sums going at a time, so that the processor need not
// wait for one addition before it starts the next.
type portable struct{}

func (portable) Name() string { return "portable" }

func (portable) Dot(out, a Rows, b []uint32, format Format, stride int, panels []Panel) {
	if format != BF16 {
		dotWidened(out, a, b, format, stride, panels)
		return
	}
	for _, panel := range panels {
		for r := range a.Count {
			x, y := a.Row(r), out.Row(r)[panel.Column:]
			for c := 0; c < PanelWidth; c += 4 {
				var s0, s1, s2, s3 float32
				for k, at := 1, panel.Offset+c; k < len(x); k, at = k+2, at+stride {
					w := (*[4]uint32)(b[at : at+4])
					even, odd := x[k-1], x[k]
					s0 = s0 + even*bf16.Low(w[0]) + odd*bf16.High(w[0])
					s1 = s1 + even*bf16.Low(w[1]) + odd*bf16.High(w[1])
					s2 = s2 + even*bf16.Low(w[2]) + odd*bf16.High(w[2])
					s3 = s3 + even*bf16.Low(w[3]) + odd*bf16.High(w[3])
				}
				y[c], y[c+1], y[c+2], y[c+3] = s0, s1, s2, s3
			}
		}
	}
}

// dotWidened serves the formats that cost more to widen, which it does once for
// all the rows.
func dotWidened(out, a Rows, b []uint32, format Format, stride int, panels []Panel) {
	var even, odd [PanelWidth]float32
	for _, panel := range panels {
		for r := range a.Count {
			clear(out.Row(r)[panel.Column:][:PanelWidth])
		}
		for p := range a.Width / 2 {
			for c := range PanelWidth {
				even[c], odd[c] = format.Pair(b[panel.Offset+p*stride:], c)
			}
			for r := range a.Count {
				x, y := a.Row(r)[2*p:][:2], out.Row(r)[panel.Column:][:PanelWidth]
				for c := range y {
					y[c] = y[c] + x[0]*even[c] + x[1]*odd[c]
				}
			}
		}
	}
}

func (portable) Mix(out, weights Rows, b []uint32, runs []Run) {
	pairs := out.Width / 2
	for r := range out.Count {
		y, rest := out.Row(r), weights.Row(r)
		clear(y)
		for _, run := range runs {
			for j := 0; j < pairs; j += 2 {
				s0, s1, s2, s3 := y[j], y[j+1], y[pairs+j], y[pairs+j+1]
				at := run.Offset + j
				for _, weight := range rest[:run.Count] {
					w := (*[2]uint32)(b[at : at+2])
					s0 += weight * bf16.Low(w[0])
					s1 += weight * bf16.Low(w[1])
					s2 += weight * bf16.High(w[0])
					s3 += weight * bf16.High(w[1])
					at += pairs
				}
				y[j], y[j+1], y[pairs+j], y[pairs+j+1] = s0, s1, s2, s3
			}
			rest = rest[run.Count:]
		}
	}
}

func (portable) Softmax(x []float32) float32 {
	largest := slices.Max(x)
	var sum float32
	for i, v := range x {
		x[i] = exp(v - largest)
		sum += x[i]
	}
	return sum
}

func (portable) SwiGLU(gate, up []float32) {
	for i, g := range gate {
		gate[i] = g * up[i] / (1 + exp(-g))
	}
}

// exp is the assembly's approximation, good to float32's precision and faster
// than math.Exp. See gen/exp.go.
func exp(x float32) float32 {
	const limit, rounder = 50, 3 << 22
	if x < -limit {
		x = -limit
	} else if x > limit {
		x = limit
	}
	n := float32(x*math.Log2E + rounder)
	r := x - (n-rounder)*math.Ln2
	y := 1 + r*(1+r*(1./2+r*(1./6+r*(1./24+r*(1./120+r*(1./720))))))
	return math.Float32frombits(math.Float32bits(y) + math.Float32bits(n)<<23)
}
