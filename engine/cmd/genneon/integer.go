package main

import "fmt"

// The layout of kernels.Group, and of a panel's group: a bf16 scale for each column, then
// lines of 16 words. A word holds four consecutive 8-bit weights of its column, or eight
// of 4 bits with the first four in the low halves of its bytes.
const (
	groupSize   = 32
	scaleOffset = groupSize
	sumOffset   = scaleOffset + 4
	groupBytes  = sumOffset + 4

	scaleBytes = 2 * panelWidth
)

// A row of an integer tile takes four registers for its sums, and four for the products
// of the current group.
const (
	tallestInteger        = inputVectors
	firstProduct          = firstSum + tallestInteger*panelVectors
	byteMask       vector = highHalves
)

// integerTile is one kernel for Int8 or Int4.
type integerTile struct {
	*assembler
	bits, rows int
	dotProd    bool // whether it may use SDOT, which came with Armv8.2
}

// integerTiles writes every height. Without SDOT, the last row's registers are needed as scratch.
func (a *assembler) integerTiles(bits int) {
	for rows := 1; rows <= tallestInteger; rows++ {
		integerTile{a, bits, rows, true}.dot("DotProd")
		if rows < tallestInteger {
			integerTile{a, bits, rows, false}.dot("NEON")
		}
	}
}

func product(row int) vector { return firstProduct + vector(row*panelVectors) }

// dot multiplies rows of groups by a list of panels.
func (t integerTile) dot(name string) {
	t.function(fmt.Sprintf("dotInt%d%sx%d", t.bits, name, t.rows),
		"out *float32, outStride int, a *byte, groups int, b *uint32, panels *[2]int, n int")
	t.tileArguments("panels")
	t.argument("groups", inputStride)
	t.emit("MOVD $%d, %v", groupBytes, scratch)
	t.emit("MUL %v, %v", scratch, inputStride)
	if t.bits == 8 {
		t.fillBytes(0x80, byteMask)
	} else {
		t.fillBytes(0x0f, byteMask)
	}
	codeBytes := panelWidth * groupSize * t.bits / 8

	t.label("tile")
	t.pointAtWeights(entry, firstColumn)
	t.pointAtRows(t.rows)
	t.zero(firstSum, t.rows*panelVectors)
	t.argument("groups", steps)

	t.label("group")
	t.prefetch(firstColumn, scaleBytes+codeBytes)
	t.startProducts()
	for half := range 2 {
		for r := range t.rows {
			t.emit("FMOVQ %d(%v), F%d", half*vectorBytes, firstRow+general(r), firstInput+vector(r))
		}
		t.multiplyHalf(scaleBytes + half*codeBytes/2)
	}
	t.addProducts()
	t.emit("ADD $%d, %v", scaleBytes+codeBytes, firstColumn)
	for r := range general(t.rows) {
		t.emit("ADD $%d, %v", groupBytes, firstRow+r)
	}
	t.repeat("group", steps, 1)

	t.storePanel(t.rows, 0, entry)
	t.emit("ADD $%d, %v", entryBytes, entry)
	t.repeat("tile", entries, 1)
	t.emit("RET")
}

// startProducts allows for 4-bit weights being stored 8 too high, once for the whole group.
// Those of 8 bits are 128 too high, which SDOT cannot take, so their top bit is flipped instead.
func (t integerTile) startProducts() {
	if t.bits == 8 {
		t.zero(firstProduct, t.rows*panelVectors)
		return
	}
	for r := range t.rows {
		t.emit("MOVW %d(%v), %v", sumOffset, firstRow+general(r), scratch)
		t.emit("NEG %v<<3, %[1]v", scratch)
		t.emit("VDUP %v, V%d.S4", scratch, product(r))
		for i := vector(1); i < panelVectors; i++ {
			t.move(product(r), product(r)+i)
		}
	}
}

// multiplyHalf multiplies the 16 codes in each row's input register by the weights at
// offset, eight columns at a time. A quad is four codes, which are one lane.
func (t integerTile) multiplyHalf(offset int) {
	const w = firstWeight
	quadsInLine := 8 / t.bits
	for quad := 0; quad < lanes; quad += quadsInLine {
		for first := 0; first < panelVectors; first += 2 {
			t.loadPair(offset+quad/quadsInLine*lineBytes+first*vectorBytes, firstColumn, w, w+1)
			for i := range vector(2) {
				column := vector(first) + i
				if t.bits == 8 {
					t.xor(byteMask, w+i, w+i)
					t.multiplyQuad(column, w+i, quad)
					continue
				}
				t.emit("VUSHR $4, V%d.B16, V%d.B16", w+i, w+2+i)
				t.and(byteMask, w+i, w+i)
				t.multiplyQuad(column, w+i, quad)
				t.multiplyQuad(column, w+2+i, quad+1)
			}
		}
	}
}

// multiplyQuad adds four columns' weights, times one quad of each row, to those columns' products.
func (t integerTile) multiplyQuad(column, weight vector, quad int) {
	for r := range t.rows {
		x, to := firstInput+vector(r), product(r)+column
		if t.dotProd {
			t.sdotLane(to, weight, x, quad)
			continue
		}
		// Inputs have 7 bits, so the sum of two products fits 16.
		low := product(tallestInteger - 1)
		high := low + 1
		t.emit("VDUP V%d.S[%d], V%d.S4", x, quad, high)
		t.smull(low, high, weight, high)
		t.emit("VADDP V%d.H8, V%d.H8, V%[2]d.H8", high, low)
		t.sadalp(to, low)
	}
}

// addProducts adds the group's products, times the scales of column and row, to the sums.
func (t integerTile) addProducts() {
	const w, rowScale, scale = firstWeight, firstInput, firstInput + 1
	t.loadPair(0, firstColumn, w+1, w+3)
	t.shll(w, w+1, w+1)
	t.shll(w+2, w+3, w+3)
	for r := range t.rows {
		t.emit("FMOVS %d(%v), F%d", scaleOffset, firstRow+general(r), rowScale)
		for i := range vector(panelVectors) {
			t.fmulLane(scale, w+i, rowScale, 0)
			t.unary(scvtf, product(r)+i, product(r)+i)
			t.binary(fmla, sum(t.rows, 0, r)+i, product(r)+i, scale)
		}
	}
}
