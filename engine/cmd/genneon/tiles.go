package main

import "fmt"

const (
	panelWidth   = 16
	panelVectors = panelWidth / lanes
	// entryBytes is the size of kernels.Panel and of kernels.Run: two ints each.
	entryBytes = 16
	// tallest is the most rows whose sums fit the registers, at four registers a row.
	tallest = 6
)

// The vector registers of a tile.
const (
	firstSum    vector = 0  // 24 of them
	firstWeight vector = 24 // 4, widened to float32
	firstInput  vector = 28 // 3, which the rows take in turn
	highHalves  vector = 31 // the mask that widens the second bf16 of a word

	inputVectors = 3
)

// The general registers of a tile.
const (
	out general = iota
	outStride
	input
	inputStride
	weights
	weightStride
	entry   // the current panel or run
	entries // how many are left
	steps   // how many turns of the inner loop are left
	scratch
	partner     // the entry of a tile's second panel
	firstColumn // 2, the place in each of a tile's panels

	firstRow general = 19 // 6, the place in each row of the input
)

// format mirrors kernels.Format.
type format struct {
	name      string
	pairBytes int
}

var (
	bf16 = format{"BF16", 4 * panelWidth}
	f16  = format{"F16", 4 * panelWidth}
	f32  = format{"F32", 8 * panelWidth}
)

// sum returns the first of the four registers that hold a row's sums for one panel.
func sum(rows, panel, row int) vector { return firstSum + vector((panel*rows+row)*panelVectors) }

// tileArguments loads what every tile takes.
func (a *assembler) tileArguments(list string) {
	a.argument("out", out)
	a.byteArgument("outStride", outStride)
	a.argument("a", input)
	a.argument("b", weights)
	a.argument(list, entry)
	a.argument("n", entries)
}

func (a *assembler) setHighHalves() {
	a.emit("MOVW $0xffff0000, %v", scratch)
	a.emit("VDUP %v, V%d.S4", scratch, highHalves)
}

// pointAtRows sets a register to the start of each row of the input.
func (a *assembler) pointAtRows(rows int) {
	a.emit("MOVD %v, %v", input, firstRow)
	for r := range general(rows - 1) {
		a.emit("ADD %v, %v, %v", inputStride, firstRow+r, firstRow+r+1)
	}
}

// pointAtWeights sets column to the first word of a panel or a run.
func (a *assembler) pointAtWeights(of, column general) {
	a.emit("MOVD (%v), %v", of, column)
	a.emit("ADD %v<<2, %v, %[1]v", column, weights)
}

// widenBF16 makes float32 of the first (half 0) or second bf16 of each word.
func (a *assembler) widenBF16(half int, from, to vector) {
	if half == 0 {
		a.emit("VSHL $16, V%d.S4, V%d.S4", from, to)
	} else {
		a.and(highHalves, from, to)
	}
}

// loadWeights fills the weight registers with one half of the pair at column.
func (a *assembler) loadWeights(f format, half int, column general) {
	const w = firstWeight
	switch f {
	case bf16: // both halves load the same words: loads are plentiful, and registers are not
		a.loadPair(0, column, w, w+1)
		a.loadPair(2*vectorBytes, column, w+2, w+3)
		for i := range vector(panelVectors) {
			a.widenBF16(half, w+i, w+i)
		}
	case f16:
		a.loadPair(half*f.pairBytes/2, column, w+1, w+3)
		a.fcvtl(w, w+1, w+1)
		a.fcvtl(w+2, w+3, w+3)
	case f32:
		a.loadPair(half*f.pairBytes/2, column, w, w+1)
		a.loadPair(half*f.pairBytes/2+2*vectorBytes, column, w+2, w+3)
	}
}

// accumulate adds the weight registers, times the next element of each row, to a panel's
// sums. A second panel finds those elements still in their registers.
func (a *assembler) accumulate(rows, panel int) {
	for r := range rows {
		x := firstInput + vector(r%inputVectors)
		if panel == 0 {
			a.emit("FMOVS.P 4(%v), F%d", firstRow+general(r), x)
		}
		for i := range vector(panelVectors) {
			a.fmlaLane(sum(rows, panel, r)+i, firstWeight+i, x, 0)
		}
	}
}

// storePanel writes each row's sums where a panel's entry says.
func (a *assembler) storePanel(rows, panel int, of general) {
	a.emit("MOVD 8(%v), %v", of, scratch)
	a.emit("ADD %v<<2, %v, %[1]v", scratch, out)
	for r := range rows {
		s := sum(rows, panel, r)
		a.storePair(s, s+1, 0, scratch)
		a.storePair(s+2, s+3, 2*vectorBytes, scratch)
		a.emit("ADD %v, %v", outStride, scratch)
	}
}

// dot multiplies rows of a by a list of panels. A low tile takes two panels at a time:
// with one it has too few sums in flight to hide the latency of a multiply-add.
func (a *assembler) dot(f format, rows int) {
	a.function(fmt.Sprintf("dot%sNEONx%d", f.name, rows),
		"out *float32, outStride int, a *float32, aStride int, b *uint32, bStride int, panels *[2]int, n int, pairs int")
	a.tileArguments("panels")
	a.byteArgument("aStride", inputStride)
	a.byteArgument("bStride", weightStride)
	if f == bf16 {
		a.setHighHalves()
	}

	a.label("tile")
	panels := []general{entry}
	if rows <= inputVectors {
		panels = append(panels, partner)
		a.emit("// A last panel without a partner is computed twice.")
		a.emit("ADD $%d, %v, %v", entryBytes, entry, partner)
		a.emit("CMP $1, %v", entries)
		a.emit("CSEL EQ, %v, %v, %[2]v", entry, partner)
	}
	for p, of := range panels {
		a.pointAtWeights(of, firstColumn+general(p))
	}
	a.pointAtRows(rows)
	a.zero(firstSum, len(panels)*rows*panelVectors)
	a.argument("pairs", steps)

	a.label("pair")
	for half := range 2 {
		for p := range panels {
			a.loadWeights(f, half, firstColumn+general(p))
			a.accumulate(rows, p)
		}
	}
	for p := range general(len(panels)) {
		a.prefetch(firstColumn+p, f.pairBytes)
		a.emit("ADD %v, %v", weightStride, firstColumn+p)
	}
	a.repeat("pair", steps, 1)

	for p, of := range panels {
		a.storePanel(rows, p, of)
	}
	a.emit("ADD $%d, %v", len(panels)*entryBytes, entry)
	a.repeat("tile", entries, len(panels))
	a.emit("RET")
}

// mix sums eight words of each vector in a list of runs, under each row's weights.
func (a *assembler) mix(rows int) {
	a.function(fmt.Sprintf("mixNEONx%d", rows),
		"out *float32, outStride int, a *float32, aStride int, b *uint32, pairs int, runs *[2]int, n int")
	a.tileArguments("runs")
	a.byteArgument("aStride", inputStride)
	a.byteArgument("pairs", weightStride)
	a.setHighHalves()
	a.pointAtRows(rows)
	a.zero(firstSum, rows*panelVectors)

	a.label("run")
	a.pointAtWeights(entry, firstColumn)
	a.emit("MOVD 8(%v), %v", entry, steps)

	a.label("vector")
	const w = firstWeight
	a.prefetch(firstColumn, lineBytes)
	a.loadPair(0, firstColumn, w+2, w+3)
	for i := range vector(2) {
		a.widenBF16(0, w+2+i, w+i)
		a.widenBF16(1, w+2+i, w+2+i)
	}
	a.accumulate(rows, 0)
	a.emit("ADD %v, %v", weightStride, firstColumn)
	a.repeat("vector", steps, 1)

	a.emit("ADD $%d, %v", entryBytes, entry)
	a.repeat("run", entries, 1)

	for r := range rows {
		s := sum(rows, 0, r)
		a.storePair(s, s+1, 0, out)
		a.emit("ADD %v, %v, %v", weightStride, out, scratch)
		a.storePair(s+2, s+3, 0, scratch)
		a.emit("ADD %v, %v", outStride, out)
	}
	a.emit("RET")
}
