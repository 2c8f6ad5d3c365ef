//go:build !purego

package kernels

import "github.com/tmbench/tmbench/engine/internal/kvformat"

func (*vector) Widen(to []uint32, from []byte, t kvformat.Type) {
	if t == kvformat.FP8 {
		widenFP8AVX2(&to[:len(from)/2][0], &from[0], len(from), &fp8Bytes)
		return
	}
	words := len(from) / kvformat.GroupBytes * kvformat.GroupValues / 2
	widenFP4AVX2(&to[:words][0], &from[0], len(from), &fp4Bytes, &fp8Bytes[4])
}

func (*vector) Transpose(panel, vectors []uint32) {
	panel, pairs := panel[:len(vectors)], len(vectors)/PanelWidth
	transposeAVX2(&panel[0], &vectors[0], pairs)
	transposeAVX2(&panel[PanelWidth/2], &vectors[len(vectors)/2], pairs)
}
