package main

import (
	"fmt"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// entryBytes is the size of kernels.Panel and of kernels.Run: two ints each.
const entryBytes = 16

// cursor addresses one column of several rows, with a register for every four.
type cursor struct {
	bases           []reg.Register
	stride, stride3 reg.Register
}

func newCursor(base, stride reg.Register, rows int) cursor {
	c := cursor{bases: []reg.Register{base}, stride: stride}
	if rows > 3 {
		c.stride3 = GP64()
		LEAQ(Mem{Base: stride, Index: stride, Scale: 2}, c.stride3)
	}
	for len(c.bases)*4 < rows {
		next := GP64()
		LEAQ(Mem{Base: c.bases[len(c.bases)-1], Index: stride, Scale: 4}, next)
		c.bases = append(c.bases, next)
	}
	return c
}

func (c cursor) row(r int) Mem {
	m := Mem{Base: c.bases[r/4]}
	switch r % 4 {
	case 1, 2:
		m.Index, m.Scale = c.stride, uint8(r%4)
	case 3:
		m.Index, m.Scale = c.stride3, 1
	}
	return m
}

func (c cursor) advance(bytes uint8) {
	for _, base := range c.bases {
		ADDQ(U8(bytes), base)
	}
}

// accumulators returns a tile of zeros, two registers wide.
func (s isa) accumulators(rows int) [2][]reg.VecVirtual {
	var tile [2][]reg.VecVirtual
	for range rows {
		tile[0] = append(tile[0], s.zero())
		tile[1] = append(tile[1], s.zero())
	}
	return tile
}

func (s isa) highHalves() reg.VecVirtual {
	bits, slot := GP32(), AllocLocal(8)
	MOVL(U32(0xffff0000), bits)
	MOVL(bits, slot)
	return s.broadcast(slot)
}

// unpack widens a register of bf16 pairs into two of float32.
func (s isa) unpack(from Mem, highHalves reg.VecVirtual) [2]reg.VecVirtual {
	low, high := s.vector(), s.vector()
	VMOVUPS(from, high)
	VPSLLD(U8(16), high, low)
	s.and(highHalves, high, high)
	return [2]reg.VecVirtual{low, high}
}

// store writes a register to each row of out, starting column elements in.
func store(rows []reg.VecVirtual, column Op, disp int) {
	out, stride := param("out"), byteParam("outStride")
	if column != nil {
		skip := GP64()
		MOVQ(column, skip)
		LEAQ(Mem{Base: out, Index: skip, Scale: 4}, out)
	}
	for _, v := range rows {
		VMOVUPS(v, Mem{Base: out, Disp: disp})
		ADDQ(stride, out)
	}
}

// dot multiplies rows of a by a list of panels. A tile is two registers wide:
// one panel with AVX2, two with AVX-512.
func (s isa) dot(f format, rows int) {
	TEXT(fmt.Sprintf("dot%s%sx%d", f.name, s.name, rows), NOSPLIT,
		"func(out *float32, outStride int, a *float32, aStride int, b *uint32, bStride int, panels *[2]int, n, pairs int)")
	Pragma("noescape")
	widen := s.widener(f)
	first, left := param("panels"), param("n")

	Label("tile")
	entries, column := s.panelsOfTile(first, left)
	var b [2]reg.Register
	for i, entry := range entries {
		b[i] = GP64()
		MOVQ(Mem{Base: entry}, b[i])
		LEAQ(Mem{Base: param("b"), Index: b[i], Scale: 4, Disp: column[i] * f.columnBytes}, b[i])
	}
	a := newCursor(param("a"), byteParam("aStride"), rows)
	bStride, pairs := byteParam("bStride"), param("pairs")
	tile := s.accumulators(rows)

	Label("pair")
	prefetch(b[0], f.pairBytes)
	if s.lanes == panelWidth {
		prefetch(b[1], f.pairBytes)
	}
	for half := range 2 {
		weights := [2]reg.VecVirtual{widen(Mem{Base: b[0]}, half), widen(Mem{Base: b[1]}, half)}
		for r := range rows {
			x := s.broadcast(a.row(r).Offset(4 * half))
			VFMADD231PS(weights[0], x, tile[0][r])
			VFMADD231PS(weights[1], x, tile[1][r])
		}
	}
	a.advance(8)
	ADDQ(bStride, b[0])
	ADDQ(bStride, b[1])
	DECQ(pairs)
	JNZ(LabelRef("pair"))

	for i, entry := range entries {
		store(tile[i], Mem{Base: entry, Disp: 8}, 4*column[i])
	}
	s.nextTile(first, left)
	ret()
}

// panelsOfTile returns, for each of a tile's two registers, its entry in the list of
// panels and its first column in that panel.
func (s isa) panelsOfTile(first, left reg.Register) (entries [2]reg.Register, column [2]int) {
	if s.lanes < panelWidth {
		return [2]reg.Register{first, first}, [2]int{0, s.lanes}
	}
	Comment("A last panel without a partner is computed twice.")
	second := GP64()
	LEAQ(Mem{Base: first, Disp: entryBytes}, second)
	CMPQ(left, U8(1))
	CMOVQEQ(first, second)
	return [2]reg.Register{first, second}, [2]int{}
}

// nextTile ends the loop over a list of panels.
func (s isa) nextTile(first, left reg.Register) {
	perTile := uint8(2 * s.lanes / panelWidth)
	ADDQ(U8(perTile*entryBytes), first)
	SUBQ(U8(perTile), left)
	JG(LabelRef("tile"))
}

// mix sums one register's width of each vector in a list of runs, under each
// row's weights.
func (s isa) mix(rows int) {
	TEXT(fmt.Sprintf("mix%sx%d", s.name, rows), NOSPLIT,
		"func(out *float32, outStride int, a *float32, aStride int, b *uint32, pairs int, runs *[2]int, n int)")
	Pragma("noescape")
	mask := s.highHalves()
	a := newCursor(param("a"), byteParam("aStride"), rows)
	run, left, bStride := param("runs"), param("n"), byteParam("pairs")
	tile := s.accumulators(rows)

	Label("run")
	b, count := GP64(), GP64()
	MOVQ(Mem{Base: run}, b)
	LEAQ(Mem{Base: param("b"), Index: b, Scale: 4}, b)
	MOVQ(Mem{Base: run, Disp: 8}, count)

	Label("vector")
	prefetch(b, lineBytes)
	values := s.unpack(Mem{Base: b}, mask)
	for r := range rows {
		weight := s.broadcast(a.row(r))
		VFMADD231PS(values[0], weight, tile[0][r])
		VFMADD231PS(values[1], weight, tile[1][r])
	}
	a.advance(4)
	ADDQ(bStride, b)
	DECQ(count)
	JNZ(LabelRef("vector"))

	ADDQ(U8(entryBytes), run)
	DECQ(left)
	JNZ(LabelRef("run"))

	store(tile[0], nil, 0)
	store(tile[1], param("pairs"), 0)
	ret()
}
