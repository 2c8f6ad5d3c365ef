package main

import (
	"fmt"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// These mirror kernels.Group, and a group of a panel in kernels.Int8 or kernels.Int4.
const (
	groupSize  = 32
	groupScale = groupSize
	groupSum   = groupSize + 4
	groupBytes = groupSize + 8

	scalesBytes = 2 * panelWidth
	quadBytes   = 4 * panelWidth // four bytes of each column
)

// integerISA is an instruction set's way to multiply bytes.
type integerISA struct {
	isa
	name string
	vnni bool
}

func integerDots() {
	constants := integerConstants()
	for _, s := range []integerISA{{avx2, "AVX2", false}, {avx2, "AVXVNNI", true}, {avx512, "AVX512VNNI", true}} {
		for rows := 1; rows <= s.rows; rows++ {
			s.dotInteger(8, rows, constants)
			s.dotInteger(4, rows, constants)
		}
	}
}

// integerDot is the state of the loop over one tile's groups.
type integerDot struct {
	integerISA
	bits     int
	rows     int
	a        cursor
	b        [2]reg.Register
	column   [2]int // the first of each of the tile's two registers, within its panel
	constant Mem
}

// The places of the constants in their table. Each fills the widest register.
const (
	lowNibbles = 64 * iota
	wordsOfOne
)

func integerConstants() Mem {
	table := GLOBL("integerConstants", RODATA|NOPTR)
	for i := range 16 {
		DATA(8*i, [...]U64{0x0f0f0f0f0f0f0f0f, 0x0001000100010001}[i/8])
	}
	return table
}

// dotInteger multiplies rows of groups by a list of panels. A tile is two registers wide, as
// in dot. The registers hold one group's integer sums, so the float sums live on the stack.
func (s integerISA) dotInteger(bits, rows int, constants Mem) {
	TEXT(fmt.Sprintf("dotInt%d%sx%d", bits, s.name, rows), 0,
		"func(out *float32, outStride int, a *byte, groups int, b *uint32, panels *[2]int, n int)")
	Pragma("noescape")
	sums := GP64()
	LEAQ(AllocLocal((2*rows+1)*s.bytes()).Offset(s.bytes()-1), sums)
	ANDQ(I8(-s.bytes()), sums)
	sum := func(side, r int) Mem { return Mem{Base: sums, Disp: (side*rows + r) * s.bytes()} }
	first, left := param("panels"), param("n")

	Label("tile")
	d := integerDot{integerISA: s, bits: bits, rows: rows, constant: constants}
	var entries [2]reg.Register
	entries, d.column = s.panelsOfTile(first, left)
	for side, entry := range entries {
		d.b[side] = GP64()
		MOVQ(Mem{Base: entry}, d.b[side])
		LEAQ(Mem{Base: param("b"), Index: d.b[side], Scale: 4}, d.b[side])
	}
	groups, stride := param("groups"), GP64()
	IMUL3Q(U8(groupBytes), groups, stride)
	d.a = newCursor(param("a"), stride, rows)
	zero := s.zero()
	for r := range rows {
		VMOVUPS(zero, sum(0, r))
		VMOVUPS(zero, sum(1, r))
	}

	Label("group")
	weightBytes := scalesBytes + panelWidth*groupSize*bits/8
	prefetch(d.b[0], weightBytes)
	if s.lanes == panelWidth {
		prefetch(d.b[1], weightBytes)
	}
	d.scaleAndAdd(d.multiply(), sum)
	d.a.advance(groupBytes)
	ADDQ(U32(weightBytes), d.b[0])
	ADDQ(U32(weightBytes), d.b[1])
	DECQ(groups)
	JNZ(LabelRef("group"))

	for side, entry := range entries {
		var results []reg.VecVirtual
		for r := range rows {
			results = append(results, s.vector())
			VMOVUPS(sum(side, r), results[r])
		}
		store(results, Mem{Base: entry, Disp: 8}, 4*d.column[side])
	}
	s.nextTile(first, left)
	ret()
}

// narrow reports whether a group's sums stay in 16 bits, as AVX2's of 4-bit weights can:
// each takes 16 products of at most 15 * 63.
func (d integerDot) narrow() bool { return !d.vnni && d.bits == 4 }

// multiply returns the sums of one group's products, with the weights taken as unsigned.
func (d integerDot) multiply() (tile [2][]reg.VecVirtual) {
	if d.vnni {
		tile = d.accumulators(d.rows)
	}
	for quad := range groupSize / 4 {
		weights := [2]reg.VecVirtual{d.weights(0, quad), d.weights(1, quad)}
		for r := range d.rows {
			x := d.broadcast(d.a.row(r).Offset(4 * quad))
			for side, w := range weights {
				if d.vnni {
					VPDPBUSD(x, w, tile[side][r])
					continue
				}
				product := d.vector()
				VPMADDUBSW(x, w, product)
				if !d.narrow() {
					VPMADDWD(d.constant.Offset(wordsOfOne), product, product)
				}
				switch {
				case quad == 0:
					tile[side] = append(tile[side], product)
				case d.narrow():
					VPADDW(product, tile[side][r], tile[side][r])
				default:
					VPADDD(product, tile[side][r], tile[side][r])
				}
			}
		}
	}
	return tile
}

// weights loads four elements of each of a register's columns, as bytes.
func (d integerDot) weights(side, quad int) reg.VecVirtual {
	w := d.vector()
	VMOVUPS(Mem{Base: d.b[side], Disp: scalesBytes + quad*d.bits/8*quadBytes + 4*d.column[side]}, w)
	if d.bits == 4 {
		if quad%2 == 1 {
			VPSRLD(U8(4), w, w)
		}
		d.and(d.constant.Offset(lowNibbles), w, w)
	}
	return w
}

// scaleAndAdd takes the weights' zero out of a group's sums, and adds them to the float sums.
func (d integerDot) scaleAndAdd(tile [2][]reg.VecVirtual, sum func(side, r int) Mem) {
	for r := range d.rows {
		offset := d.broadcast(d.a.row(r).Offset(groupSum))
		VPSLLD(U8(d.bits-1), offset, offset)
		for side := range tile {
			v := tile[side][r]
			if d.narrow() {
				VPMADDWD(d.constant.Offset(wordsOfOne), v, v)
			}
			VPSUBD(offset, v, v)
			VCVTDQ2PS(v, v)
		}
	}
	var scales [2]reg.VecVirtual
	for side := range scales {
		scales[side] = d.vector()
		VPMOVZXWD(Mem{Base: d.b[side], Disp: 2 * d.column[side]}, scales[side])
		VPSLLD(U8(16), scales[side], scales[side])
	}
	for r := range d.rows {
		inputScale := d.broadcast(d.a.row(r).Offset(groupScale))
		for side := range tile {
			scale := d.vector()
			VMULPS(inputScale, scales[side], scale)
			VFMADD213PS(sum(side, r), scale, tile[side][r])
			VMOVUPS(tile[side][r], sum(side, r))
		}
	}
}
