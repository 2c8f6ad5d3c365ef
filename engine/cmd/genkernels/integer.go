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

// integerDot is the state of the loop over one strip's groups.
type integerDot struct {
	integerISA
	bits     int
	rows     int
	a        cursor
	strip    strip
	sums     Mem // in float32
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

// dotInteger multiplies rows of groups by a list of panels. The registers hold one group's
// integer sums, so the float sums live on the stack.
func (s integerISA) dotInteger(bits, rows int, constants Mem) {
	TEXT(fmt.Sprintf("dotInt%d%sx%d", bits, s.name, rows), 0,
		"func(out *float32, outStride int, a *byte, groups int, b *uint32, panels *[2]int, n int)")
	Pragma("noescape")
	const mostStrips = 2
	stripBytes, sums := 2*rows*s.bytes(), GP64()
	LEAQ(AllocLocal(mostStrips*stripBytes+s.bytes()).Offset(s.bytes()-1), sums)
	ANDQ(I8(-s.bytes()), sums)
	first, left := param("panels"), param("n")

	Label("tile")
	strips, panels := s.strips(first, left, rows)
	groups, stride := param("groups"), GP64()
	IMUL3Q(U8(groupBytes), groups, stride)
	a, zero := newCursor(param("a"), stride, rows), s.zero()
	var dots []integerDot
	for i, strip := range strips {
		d := integerDot{s, bits, rows, a, strip, Mem{Base: sums, Disp: i * stripBytes}, constants}
		for r := range rows {
			VMOVUPS(zero, d.sum(0, r))
			VMOVUPS(zero, d.sum(1, r))
		}
		dots = append(dots, d)
	}

	Label("group")
	weightBytes := scalesBytes + panelWidth*groupSize*bits/8
	for _, b := range panels {
		s.prefetch(b, weightBytes)
	}
	for _, d := range dots {
		d.scaleAndAdd(d.multiply())
	}
	a.advance(groupBytes)
	for _, b := range panels {
		ADDQ(U32(weightBytes), b)
	}
	DECQ(groups)
	JNZ(LabelRef("group"))

	for _, d := range dots {
		d.store()
	}
	nextTile(first, left, len(panels))
	ret()
}

func (d integerDot) sum(side, row int) Mem { return d.sums.Offset((side*d.rows + row) * d.bytes()) }

func (d integerDot) store() {
	for side, at := range d.strip {
		var results []reg.VecVirtual
		for r := range d.rows {
			results = append(results, d.vector())
			VMOVUPS(d.sum(side, r), results[r])
		}
		store(results, Mem{Base: at.entry, Disp: 8}, 4*at.column)
	}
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
	VMOVUPS(Mem{Base: d.strip[side].b, Disp: scalesBytes + quad*d.bits/8*quadBytes + 4*d.strip[side].column}, w)
	if d.bits == 4 {
		if quad%2 == 1 {
			VPSRLD(U8(4), w, w)
		}
		d.and(d.constant.Offset(lowNibbles), w, w)
	}
	return w
}

// scaleAndAdd takes the weights' zero out of a group's sums, and adds them to the float sums.
func (d integerDot) scaleAndAdd(tile [2][]reg.VecVirtual) {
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
		VPMOVZXWD(Mem{Base: d.strip[side].b, Disp: 2 * d.strip[side].column}, scales[side])
		VPSLLD(U8(16), scales[side], scales[side])
	}
	for r := range d.rows {
		inputScale := d.broadcast(d.a.row(r).Offset(groupScale))
		for side := range tile {
			scale := d.vector()
			VMULPS(inputScale, scales[side], scale)
			VFMADD213PS(d.sum(side, r), scale, tile[side][r])
			VMOVUPS(tile[side][r], d.sum(side, r))
		}
	}
}
