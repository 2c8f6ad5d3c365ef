package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// These kernels only move bytes, so the AVX-512 set uses them too. Their tables are
// explained in ../widen.go.

func widenFP8() {
	TEXT("widenFP8AVX2", NOSPLIT, "func(to *uint32, from *byte, n int, tables *[7][16]byte)")
	Pragma("noescape")
	to, from, left, tables := param("to"), param("from"), param("n"), param("tables")
	table := func(i int) reg.VecVirtual {
		v := YMM()
		VBROADCASTI128(Mem{Base: tables, Disp: 16 * i}, v)
		return v
	}
	plain, fixes := [2]reg.VecVirtual{table(0), table(1)}, [2]reg.VecVirtual{table(2), table(3)}
	nibble, magnitude, beyond := table(4), table(5), table(6)

	Label("codes")
	avx512.prefetch(from, lineBytes)
	codes, small, halves := YMM(), YMM(), [2]reg.VecVirtual{YMM(), YMM()}
	Comment("Unpacking works within each half of a register, which this order undoes.")
	VPERMQ(U8(0b11_01_10_00), Mem{Base: from}, codes)
	VPAND(magnitude, codes, small)
	VPADDB(beyond, small, small)
	VPAND(nibble, codes, halves[0])
	VPSRLW(U8(4), codes, codes)
	VPAND(nibble, codes, halves[1])
	for i, half := range halves {
		fix := YMM()
		VPSHUFB(half, plain[i], half)
		VPSHUFB(small, fixes[i], fix)
		VPXOR(fix, half, half)
	}
	storeInterleaved(to, halves, YMM)
	ADDQ(U8(32), from)
	SUBQ(U8(32), left)
	JG(LabelRef("codes"))
	ret()
}

func widenFP4() {
	TEXT("widenFP4AVX2", NOSPLIT, "func(to *uint32, from *byte, n int, tables *[256][2][16]byte, nibbles *[16]byte)")
	Pragma("noescape")
	to, from, left, tables := param("to"), param("from"), param("n"), param("tables")
	nibble := XMM()
	VMOVDQU(Mem{Base: param("nibbles")}, nibble)

	Label("group")
	avx512.prefetch(from, lineBytes)
	codes, shifted, scale, halves := XMM(), XMM(), GP64(), [2]reg.VecVirtual{XMM(), XMM()}
	VMOVQ(Mem{Base: from}, codes)
	VPSRLW(U8(4), codes, shifted)
	VPUNPCKLBW(shifted, codes, codes)
	VPAND(nibble, codes, codes)
	MOVBQZX(Mem{Base: from, Disp: 8}, scale)
	SHLQ(U8(5), scale)
	for i, half := range halves {
		VMOVDQU(Mem{Base: tables, Index: scale, Scale: 1, Disp: 16 * i}, half)
		VPSHUFB(codes, half, half)
	}
	storeInterleaved(to, halves, XMM)
	ADDQ(U8(9), from)
	SUBQ(U8(9), left)
	JG(LabelRef("group"))
	ret()
}

// storeInterleaved joins low and high bytes, and moves to past them.
func storeInterleaved(to reg.Register, halves [2]reg.VecVirtual, vector func() reg.VecVirtual) {
	first, second := vector(), vector()
	VPUNPCKLBW(halves[1], halves[0], first)
	VPUNPCKHBW(halves[1], halves[0], second)
	VMOVDQU(first, Mem{Base: to})
	VMOVDQU(second, Mem{Base: to, Disp: int(first.Size())})
	ADDQ(U8(2*first.Size()), to)
}

// transpose turns eight vectors into half of a panel's columns, four pairs at a time.
func transpose() {
	TEXT("transposeAVX2", NOSPLIT, "func(to, from *uint32, pairs int)")
	Pragma("noescape")
	to, left := param("to"), param("pairs")
	from := newCursor(param("from"), byteParam("pairs"), 8)

	Label("pairs")
	var rows, twos [4]reg.VecVirtual
	for r := range rows {
		rows[r], twos[r] = YMM(), YMM()
		VMOVDQU(from.row(r), rows[r].AsX())
		VINSERTI128(U8(1), from.row(r+4), rows[r], rows[r])
	}
	for r := range 2 {
		VPUNPCKLDQ(rows[2*r+1], rows[2*r], twos[r])
		VPUNPCKHDQ(rows[2*r+1], rows[2*r], twos[2+r])
	}
	for p := range 2 {
		even, odd := YMM(), YMM()
		VPUNPCKLQDQ(twos[2*p+1], twos[2*p], even)
		VPUNPCKHQDQ(twos[2*p+1], twos[2*p], odd)
		VMOVDQU(even, Mem{Base: to, Disp: 2 * p * bf16.pairBytes})
		VMOVDQU(odd, Mem{Base: to, Disp: (2*p + 1) * bf16.pairBytes})
	}
	from.advance(16)
	ADDQ(U32(4*bf16.pairBytes), to)
	SUBQ(U8(4), left)
	JG(LabelRef("pairs"))
	ret()
}
