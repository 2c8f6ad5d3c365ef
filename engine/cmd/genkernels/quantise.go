package main

import (
	"math"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// quantise turns whole groups of inputs into kernels.Group, with the portable code's very bits.
// The AVX-512 sets use it too.
func quantise() {
	table := GLOBL("quantiseConstants", RODATA|NOPTR)
	size := 0
	constant := func(lane func(i int) uint32) Mem {
		for i := range 8 {
			DATA(size+4*i, U32(lane(i)))
		}
		size += 32
		return table.Offset(size - 32)
	}
	everyLane := func(bits uint32) Mem { return constant(func(int) uint32 { return bits }) }
	var signs [3]Mem // -1 in the second lane of each pair that a stage of the transform joins
	for stage := range signs {
		signs[stage] = constant(func(i int) uint32 { return math.Float32bits(float32(1 - 2*(i>>stage&1))) })
	}
	magnitude, leastPeak, maxCode := everyLane(math.MaxInt32), everyLane(math.Float32bits(1e-30)), everyLane(math.Float32bits(63))
	unpacked := constant(func(i int) uint32 { return uint32(i%2*4 + i/2) }) // packing works within each half of a register

	TEXT("quantiseAVX2", NOSPLIT, "func(to *byte, x *float32, groups int)")
	Pragma("noescape")
	to, x, groups := param("to"), param("x"), param("groups")
	limit, order := YMM(), YMM()
	VMOVUPS(maxCode, limit)
	VMOVUPS(unpacked, order)

	Label("group")
	values, peak := hadamard(x, signs), YMM()
	VMOVUPS(leastPeak, peak)
	for _, v := range values {
		absolute := YMM()
		VANDPS(magnitude, v, absolute)
		VMAXPS(absolute, peak, peak)
	}
	acrossLanes(peak, func(other reg.VecVirtual) { VMAXPS(other, peak, peak) })
	factor, sum := YMM(), YMM()
	VDIVPS(peak, limit, factor)
	VDIVSS(limit.AsX(), peak.AsX(), peak.AsX())
	VMOVSS(peak.AsX(), Mem{Base: to, Disp: groupScale})
	VPXOR(sum, sum, sum)
	for _, v := range values {
		VMULPS(factor, v, v)
		VCVTPS2DQ(v, v)
		VPADDD(v, sum, sum)
	}
	acrossLanes(sum, func(other reg.VecVirtual) { VPADDD(other, sum, sum) })
	VMOVSS(sum.AsX(), Mem{Base: to, Disp: groupSum})
	VPACKSSDW(values[1], values[0], values[0])
	VPACKSSDW(values[3], values[2], values[2])
	VPACKSSWB(values[2], values[0], values[0])
	VPERMD(values[0], order, values[0])
	VMOVDQU(values[0], Mem{Base: to})

	ADDQ(U32(4*groupSize), x)
	ADDQ(U8(groupBytes), to)
	DECQ(groups)
	JNZ(LabelRef("group"))
	ret()
}

// hadamard loads a group and transforms it: three stages within each register, and two between them.
func hadamard(x reg.Register, signs [3]Mem) (values [4]reg.VecVirtual) {
	for i := range values {
		values[i] = YMM()
		VMOVUPS(Mem{Base: x, Disp: 32 * i}, values[i])
		for stage, sign := range signs {
			VFMADD132PS(sign, swapLanes(values[i], stage), values[i])
		}
	}
	for _, pair := range [][2]int{{0, 1}, {2, 3}, {0, 2}, {1, 3}} {
		first, second, difference := values[pair[0]], values[pair[1]], YMM()
		VSUBPS(second, first, difference)
		VADDPS(second, first, first)
		values[pair[1]] = difference
	}
	return values
}

// swapLanes returns v with each lane i exchanged for lane i XOR 2^stage.
func swapLanes(v reg.VecVirtual, stage int) reg.VecVirtual {
	swapped := YMM()
	switch stage {
	case 0:
		VPERMILPS(U8(0b10_11_00_01), v, swapped)
	case 1:
		VPERMILPS(U8(0b01_00_11_10), v, swapped)
	default:
		VPERM2F128(U8(1), v, v, swapped)
	}
	return swapped
}

// acrossLanes leaves in every lane of v what join makes of all eight.
func acrossLanes(v reg.VecVirtual, join func(other reg.VecVirtual)) {
	for stage := range 3 {
		join(swapLanes(v, stage))
	}
}
