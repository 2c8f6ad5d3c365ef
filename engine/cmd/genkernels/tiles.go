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

// A strip is a part of a tile that is two registers wide: one panel with AVX2, two with AVX-512.
type strip [2]struct {
	entry  reg.Register // in the list of panels
	b      reg.Register // the panel's next words
	column int          // the first, within the panel
}

// wide reports whether a tile of so many rows has two strips. With one, a low tile of AVX2
// would have too few sums going to hide an addition's latency.
func (s isa) wide(rows int) bool { return s.lanes < panelWidth && 2*rows <= s.rows }

// strips lays a tile over the next one or two panels of a list, and also returns each panel's b.
func (s isa) strips(first, left reg.Register, rows int) (strips []strip, panels []reg.Register) {
	entries := []reg.Register{first}
	if s.lanes == panelWidth || s.wide(rows) {
		Comment("A last panel without a partner is computed twice.")
		second := GP64()
		LEAQ(Mem{Base: first, Disp: entryBytes}, second)
		CMPQ(left, U8(1))
		CMOVQEQ(first, second)
		entries = append(entries, second)
	}
	for _, entry := range entries {
		b := GP64()
		MOVQ(Mem{Base: entry}, b)
		LEAQ(Mem{Base: param("b"), Index: b, Scale: 4}, b)
		panels = append(panels, b)
		strips = append(strips, strip{{entry, b, 0}, {entry, b, s.lanes}})
	}
	if s.lanes == panelWidth {
		return []strip{{strips[0][0], strips[1][0]}}, panels
	}
	return strips, panels
}

// nextTile ends the loop over a list of panels, of which a tile takes so many.
func nextTile(first, left reg.Register, panels int) {
	ADDQ(U8(panels*entryBytes), first)
	SUBQ(U8(panels), left)
	JG(LabelRef("tile"))
}

// lead returns how many words ahead of its loads a loop should prefetch, which goes round length
// times for entry i of a list. Short panels and runs are KV blocks, which may lie anywhere, so
// there it leads to the entry that is a step further down the list.
func (s isa) lead(list, left reg.Register, i, step int, length reg.Register) reg.Register {
	const short = 64
	lead, done := GP64(), fmt.Sprint("led", i)
	MOVQ(U32(s.ahead/4), lead)
	CMPQ(length, U8(short))
	JG(LabelRef(done))
	CMPQ(left, U8(i+step))
	JLE(LabelRef(done))
	MOVQ(Mem{Base: list, Disp: (i + step) * entryBytes}, lead)
	SUBQ(Mem{Base: list, Disp: i * entryBytes}, lead)
	Label(done)
	return lead
}

// dot multiplies rows of a by a list of panels.
func (s isa) dot(f format, rows int) {
	TEXT(fmt.Sprintf("dot%s%sx%d", f.name, s.name, rows), NOSPLIT,
		"func(out *float32, outStride int, a *float32, aStride int, b *uint32, bStride int, panels *[2]int, n, pairs int)")
	Pragma("noescape")
	widen := s.widener(f)
	first, left := param("panels"), param("n")

	Label("tile")
	strips, panels := s.strips(first, left, rows)
	pairs := param("pairs")
	var leads []reg.Register
	for i := range panels {
		leads = append(leads, s.lead(first, left, i, len(panels), pairs))
	}
	a, bStride := newCursor(param("a"), byteParam("aStride"), rows), byteParam("bStride")
	var sums [][2][]reg.VecVirtual
	for range strips {
		sums = append(sums, s.accumulators(rows))
	}

	Label("pair")
	for i, b := range panels {
		prefetchAt(Mem{Base: b, Index: leads[i], Scale: 4}, f.pairBytes)
	}
	for half := range 2 {
		for i, strip := range strips {
			var weights [2]reg.VecVirtual
			for side, at := range strip {
				weights[side] = widen(Mem{Base: at.b, Disp: at.column * f.columnBytes}, half)
			}
			s.multiplyAdd(sums[i], weights, a, 4*half)
		}
	}
	a.advance(8)
	for _, b := range panels {
		ADDQ(bStride, b)
	}
	DECQ(pairs)
	JNZ(LabelRef("pair"))

	for i, strip := range strips {
		for side, at := range strip {
			store(sums[i][side], Mem{Base: at.entry, Disp: 8}, 4*at.column)
		}
	}
	nextTile(first, left, len(panels))
	ret()
}

// multiplyAdd adds to each row's sums two registers times the row's element at an offset.
func (s isa) multiplyAdd(sums [2][]reg.VecVirtual, registers [2]reg.VecVirtual, a cursor, offset int) {
	for r := range sums[0] {
		x := s.broadcast(a.row(r).Offset(offset))
		VFMADD231PS(registers[0], x, sums[0][r])
		VFMADD231PS(registers[1], x, sums[1][r])
	}
}

// mix sums one register's width of each vector in a list of runs, or two in a wide tile,
// under each row's weights.
func (s isa) mix(rows int) {
	TEXT(fmt.Sprintf("mix%sx%d", s.name, rows), NOSPLIT,
		"func(out *float32, outStride int, a *float32, aStride int, b *uint32, pairs int, runs *[2]int, n int)")
	Pragma("noescape")
	mask := s.highHalves()
	a := newCursor(param("a"), byteParam("aStride"), rows)
	run, left, bStride := param("runs"), param("n"), byteParam("pairs")
	sums := [][2][]reg.VecVirtual{s.accumulators(rows)}
	if s.wide(rows) {
		sums = append(sums, s.accumulators(rows))
	}

	Label("run")
	b, count := GP64(), GP64()
	MOVQ(Mem{Base: run}, b)
	LEAQ(Mem{Base: param("b"), Index: b, Scale: 4}, b)
	MOVQ(Mem{Base: run, Disp: 8}, count)
	lead := s.lead(run, left, 0, 1, count)

	Label("vector")
	prefetchAt(Mem{Base: b, Index: lead, Scale: 4}, 2*lineBytes) // the next tile's line too
	for i := range sums {
		s.multiplyAdd(sums[i], s.unpack(Mem{Base: b, Disp: i * s.bytes()}, mask), a, 0)
	}
	a.advance(4)
	ADDQ(bStride, b)
	DECQ(count)
	JNZ(LabelRef("vector"))

	ADDQ(U8(entryBytes), run)
	DECQ(left)
	JNZ(LabelRef("run"))

	for i := range sums {
		store(sums[i][0], nil, i*s.bytes())
		store(sums[i][1], param("pairs"), i*s.bytes())
	}
	ret()
}
