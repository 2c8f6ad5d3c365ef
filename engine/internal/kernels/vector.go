//go:build (amd64 || arm64) && !purego

package kernels

import (
	"math"
	"unsafe"
)

type (
	dotTile func(out *float32, outStride int, a *float32, aStride int, b *uint32, bStride int, panels *[2]int, n, pairs int)
	mixTile func(out *float32, outStride int, a *float32, aStride int, b *uint32, pairs int, runs *[2]int, n int)
)

// vector cuts work into the tiles that the assembly computes. The assembly
// checks no bounds: the offsets of panels and runs are trusted.
type vector struct {
	name    string
	lanes   int
	dot     [F32 + 1][]dotTile // for each format; element i computes i+1 rows
	mix     []mixTile
	wideMix int // tiles of Mix up to this height take two registers of each vector
	max     func(x *float32, n int, lanes *[16]float32)
	expSum  func(x *float32, n int, shift float32, lanes *[16]float32)
	swiGLU  func(gate, up *float32, n int)

	integer *integerKernels
}

func (v *vector) Name() string { return v.name }

// height returns how many of the rows the next tile takes. Tiles are made about
// equal, since a low one does less work for each weight that it loads.
func height(rows, tallest int) int {
	tiles := (rows + tallest - 1) / tallest
	return (rows + tiles - 1) / tiles
}

func (v *vector) Dot(out, a Rows, b []uint32, format Format, stride int, panels []Panel) {
	list := (*[2]int)(unsafe.Pointer(&panels[0]))
	for r := 0; r < a.Count; {
		h := height(a.Count-r, len(v.dot[format]))
		v.dot[format][h-1](&out.Row(r)[0], out.Stride, &a.Row(r)[0], a.Stride, &b[0], stride, list, len(panels), a.Width/2)
		r += h
	}
}

func (v *vector) Mix(out, weights Rows, b []uint32, runs []Run) {
	list, pairs := (*[2]int)(unsafe.Pointer(&runs[0])), out.Width/2
	for r := 0; r < out.Count; {
		h := height(out.Count-r, len(v.mix))
		words := v.lanes
		if h <= v.wideMix {
			words *= 2
		}
		for j := 0; j < pairs; j += words {
			v.mix[h-1](&out.Row(r)[j], out.Stride, &weights.Row(r)[0], weights.Stride, &b[j], pairs, list, len(runs))
		}
		r += h
	}
}

func (v *vector) Softmax(x []float32) float32 {
	n := (len(x) + 2*v.lanes - 1) &^ (2*v.lanes - 1)
	// The lanes lie in the slack, since a local array would escape to the heap.
	padding, lanes := x[len(x):n], (*[16]float32)(x[n:n+16])
	for i := range padding {
		padding[i] = -math.MaxFloat32
	}
	v.max(&x[0], n, lanes)
	largest := lanes[0]
	for _, m := range lanes[1:v.lanes] {
		if m > largest {
			largest = m
		}
	}
	v.expSum(&x[0], n, largest, lanes)
	var sum float32
	for _, s := range lanes[:v.lanes] {
		sum += s
	}
	return sum
}

func (v *vector) SwiGLU(gate, up []float32) { v.swiGLU(&gate[0], &up[:len(gate)][0], len(gate)) }
