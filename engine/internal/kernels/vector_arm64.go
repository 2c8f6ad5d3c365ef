//go:build !purego

package kernels

import (
	"golang.org/x/sys/cpu"

	"github.com/tmbench/tmbench/engine/internal/kvformat"
)

var (
	neon = vector{
		name: "NEON", lanes: 8, // in two registers
		dot: [...][]dotTile{
			BF16: {dotBF16NEONx1, dotBF16NEONx2, dotBF16NEONx3, dotBF16NEONx4, dotBF16NEONx5, dotBF16NEONx6},
			F16:  {dotF16NEONx1, dotF16NEONx2, dotF16NEONx3, dotF16NEONx4, dotF16NEONx5, dotF16NEONx6},
			F32:  {dotF32NEONx1, dotF32NEONx2, dotF32NEONx3, dotF32NEONx4, dotF32NEONx5, dotF32NEONx6},
		},
		mix: []mixTile{mixNEONx1, mixNEONx2, mixNEONx3, mixNEONx4, mixNEONx5, mixNEONx6},
		max: maxNEON, expSum: expSumNEON, swiGLU: swiGLUNEON,
		integer: &integerKernels{
			int8:     []integerTile{dotInt8NEONx1, dotInt8NEONx2},
			int4:     []integerTile{dotInt4NEONx1, dotInt4NEONx2},
			quantise: quantiseNEON,
		},
	}
	integerDotProd = &integerKernels{
		int8:     []integerTile{dotInt8DotProdx1, dotInt8DotProdx2, dotInt8DotProdx3},
		int4:     []integerTile{dotInt4DotProdx1, dotInt4DotProdx2, dotInt4DotProdx3},
		quantise: quantiseNEON,
	}
)

// vectorSets does not ask for NEON, which Go itself needs on arm64.
func vectorSets() []Set {
	if !cpu.ARM64.HasASIMDDP {
		return []Set{&neon}
	}
	withDotProd := neon
	withDotProd.name, withDotProd.integer = "NEON and DotProd", integerDotProd
	return []Set{&withDotProd, &neon}
}

func (*vector) Widen(to []uint32, from []byte, t kvformat.Type) {
	if t == kvformat.FP8 {
		widenFP8NEON(&to[:len(from)/2][0], &from[0], len(from), &fp8Bytes)
		return
	}
	words := len(from) / kvformat.GroupBytes * kvformat.GroupValues / 2
	widenFP4NEON(&to[:words][0], &from[0], len(from), &fp4Bytes)
}

func (*vector) Transpose(panel, vectors []uint32) {
	transposeNEON(&panel[:len(vectors)][0], &vectors[0], len(vectors)/PanelWidth)
}
