//go:build !purego

package kernels

import "golang.org/x/sys/cpu"

var (
	avx2 = vector{
		name: "AVX2", lanes: 8, wideMix: 3,
		dot: [...][]dotTile{
			BF16: {dotBF16AVX2x1, dotBF16AVX2x2, dotBF16AVX2x3, dotBF16AVX2x4, dotBF16AVX2x5, dotBF16AVX2x6},
			F16:  {dotF16AVX2x1, dotF16AVX2x2, dotF16AVX2x3, dotF16AVX2x4, dotF16AVX2x5, dotF16AVX2x6},
			F32:  {dotF32AVX2x1, dotF32AVX2x2, dotF32AVX2x3, dotF32AVX2x4, dotF32AVX2x5, dotF32AVX2x6},
		},
		mix: []mixTile{mixAVX2x1, mixAVX2x2, mixAVX2x3, mixAVX2x4, mixAVX2x5, mixAVX2x6},
		max: maxAVX2, expSum: expSumAVX2, swiGLU: swiGLUAVX2,
		integer: integerAVX2,
	}
	avx512 = vector{
		name: "AVX-512", lanes: 16,
		dot: [...][]dotTile{
			BF16: {dotBF16AVX512x1, dotBF16AVX512x2, dotBF16AVX512x3, dotBF16AVX512x4, dotBF16AVX512x5, dotBF16AVX512x6, dotBF16AVX512x7, dotBF16AVX512x8},
			F16:  {dotF16AVX512x1, dotF16AVX512x2, dotF16AVX512x3, dotF16AVX512x4, dotF16AVX512x5, dotF16AVX512x6, dotF16AVX512x7, dotF16AVX512x8},
			F32:  {dotF32AVX512x1, dotF32AVX512x2, dotF32AVX512x3, dotF32AVX512x4, dotF32AVX512x5, dotF32AVX512x6, dotF32AVX512x7, dotF32AVX512x8},
		},
		mix: []mixTile{mixAVX512x1, mixAVX512x2, mixAVX512x3, mixAVX512x4, mixAVX512x5, mixAVX512x6, mixAVX512x7, mixAVX512x8},
		max: maxAVX512, expSum: expSumAVX512, swiGLU: swiGLUAVX512,
		integer: integerAVX2,
	}

	integerAVX2 = &integerKernels{
		int8:     []integerTile{dotInt8AVX2x1, dotInt8AVX2x2, dotInt8AVX2x3, dotInt8AVX2x4, dotInt8AVX2x5, dotInt8AVX2x6},
		int4:     []integerTile{dotInt4AVX2x1, dotInt4AVX2x2, dotInt4AVX2x3, dotInt4AVX2x4, dotInt4AVX2x5, dotInt4AVX2x6},
		quantise: quantiseAVX2,
	}
	integerAVXVNNI = &integerKernels{
		int8:     []integerTile{dotInt8AVXVNNIx1, dotInt8AVXVNNIx2, dotInt8AVXVNNIx3, dotInt8AVXVNNIx4, dotInt8AVXVNNIx5, dotInt8AVXVNNIx6},
		int4:     []integerTile{dotInt4AVXVNNIx1, dotInt4AVXVNNIx2, dotInt4AVXVNNIx3, dotInt4AVXVNNIx4, dotInt4AVXVNNIx5, dotInt4AVXVNNIx6},
		quantise: quantiseAVX2,
	}
	integerAVX512VNNI = &integerKernels{
		int8:     []integerTile{dotInt8AVX512VNNIx1, dotInt8AVX512VNNIx2, dotInt8AVX512VNNIx3, dotInt8AVX512VNNIx4, dotInt8AVX512VNNIx5, dotInt8AVX512VNNIx6, dotInt8AVX512VNNIx7, dotInt8AVX512VNNIx8},
		int4:     []integerTile{dotInt4AVX512VNNIx1, dotInt4AVX512VNNIx2, dotInt4AVX512VNNIx3, dotInt4AVX512VNNIx4, dotInt4AVX512VNNIx5, dotInt4AVX512VNNIx6, dotInt4AVX512VNNIx7, dotInt4AVX512VNNIx8},
		quantise: quantiseAVX2,
	}
)

func vectorSets() []Set {
	hasAVX2 := cpu.X86.HasAVX2 && cpu.X86.HasFMA // every such processor has F16C too
	var sets []Set
	if cpu.X86.HasAVX512F && cpu.X86.HasAVX512VNNI {
		sets = append(sets, withVNNI(avx512, integerAVX512VNNI))
	}
	if cpu.X86.HasAVX512F {
		sets = append(sets, &avx512)
	}
	if hasAVX2 && cpu.X86.HasAVXVNNI {
		sets = append(sets, withVNNI(avx2, integerAVXVNNI))
	}
	if hasAVX2 {
		sets = append(sets, &avx2)
	}
	return sets
}

func withVNNI(v vector, integer *integerKernels) Set {
	v.name, v.integer = v.name+" and VNNI", integer
	return &v
}
