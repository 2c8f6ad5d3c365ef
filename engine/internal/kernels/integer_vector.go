//go:build (amd64 || arm64) && !purego

package kernels

import "unsafe"

// An integerTile multiplies its rows of a, which have so many groups each, by n panels.
// A pointer to bytes stands for one to groups, which the assembly's generator does not know.
type integerTile func(out *float32, outStride int, a *byte, groups int, b *uint32, panels *[2]int, n int)

// integerKernels is the assembly of Int8 and Int4. Without it, a set uses the portable code.
type integerKernels struct {
	int8, int4 []integerTile // element i computes i+1 rows
	quantise   func(to *byte, x *float32, groups int)
}

func (v *vector) Quantise(to []Group, x []float32) {
	whole := 0
	if v.integer != nil && len(x) >= GroupSize {
		whole = len(x) / GroupSize
		v.integer.quantise((*byte)(unsafe.Pointer(&to[:whole][0])), &x[0], whole)
	}
	portable{}.Quantise(to[whole:], x[whole*GroupSize:])
}

func (v *vector) DotInteger(out Rows, a []Group, b []uint32, format Format, panels []Panel) {
	if v.integer == nil {
		portable{}.DotInteger(out, a, b, format, panels)
		return
	}
	tiles := v.integer.int8
	if format == Int4 {
		tiles = v.integer.int4
	}
	list, groups := (*[2]int)(unsafe.Pointer(&panels[0])), len(a)/out.Count
	for r := 0; r < out.Count; {
		h := height(out.Count-r, len(tiles))
		tiles[h-1](&out.Row(r)[0], out.Stride, (*byte)(unsafe.Pointer(&a[r*groups])), groups, &b[0], list, len(panels))
		r += h
	}
}
