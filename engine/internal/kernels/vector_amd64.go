//go:build !purego

package kernels

import "golang.org/x/sys/cpu"

func vectorSets() []Set {
	var sets []Set
	if cpu.X86.HasAVX512F {
		sets = append(sets, &vector{
			name: "AVX-512", lanes: 16,
			dot: [...][]dotTile{
				BF16: {dotBF16AVX512x1, dotBF16AVX512x2, dotBF16AVX512x3, dotBF16AVX512x4, dotBF16AVX512x5, dotBF16AVX512x6, dotBF16AVX512x7, dotBF16AVX512x8},
				F16:  {dotF16AVX512x1, dotF16AVX512x2, dotF16AVX512x3, dotF16AVX512x4, dotF16AVX512x5, dotF16AVX512x6, dotF16AVX512x7, dotF16AVX512x8},
				F32:  {dotF32AVX512x1, dotF32AVX512x2, dotF32AVX512x3, dotF32AVX512x4, dotF32AVX512x5, dotF32AVX512x6, dotF32AVX512x7, dotF32AVX512x8},
			},
			mix: []mixTile{mixAVX512x1, mixAVX512x2, mixAVX512x3, mixAVX512x4, mixAVX512x5, mixAVX512x6, mixAVX512x7, mixAVX512x8},
			max: maxAVX512, expSum: expSumAVX512, swiGLU: swiGLUAVX512,
		})
	}
	if cpu.X86.HasAVX2 && cpu.X86.HasFMA { // every such processor has F16C too
		sets = append(sets, &vector{
			name: "AVX2", lanes: 8,
			dot: [...][]dotTile{
				BF16: {dotBF16AVX2x1, dotBF16AVX2x2, dotBF16AVX2x3, dotBF16AVX2x4},
				F16:  {dotF16AVX2x1, dotF16AVX2x2, dotF16AVX2x3, dotF16AVX2x4},
				F32:  {dotF32AVX2x1, dotF32AVX2x2, dotF32AVX2x3, dotF32AVX2x4},
			},
			mix: []mixTile{mixAVX2x1, mixAVX2x2, mixAVX2x3, mixAVX2x4},
			max: maxAVX2, expSum: expSumAVX2, swiGLU: swiGLUAVX2,
		})
	}
	return sets
}
