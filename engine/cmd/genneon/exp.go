package main

import "math"

// The registers that hold the constants of the exponential, in the order of their table.
const (
	floor vector = 16 + iota
	ceiling
	log2E
	rounder
	ln2
	taylor // 1/6!, 1/5!, ... 1/1!

	degree = 6
	one    = taylor + degree - 1
)

// The general registers of the kernels that go along a row.
const (
	source general = iota
	destination
	left
	table
)

// expConstants writes the table. The method is that of the portable exp in package kernels.
func (a *assembler) expConstants() {
	a.constants("expConstants", -50, 50, math.Log2E, 3<<22, math.Ln2, 1./720, 1./120, 1./24, 1./6, 1./2, 1)
}

func (a *assembler) loadExpConstants() {
	a.emit("MOVD $expConstants<>(SB), %v", table)
	for v := floor; v <= one; v++ {
		a.emit("VLD1R.P 4(%v), [V%d.S4]", table, v)
	}
}

// exp replaces x with e^x, as 2^n * e^r with |r| <= ln(2)/2. It overwrites V13 to V15.
func (a *assembler) exp(x vector) {
	const n vector = 13
	y, next := n+1, n+2
	a.binary(fmax, x, x, floor)
	a.move(rounder, n)
	a.binary(fmla, n, x, log2E)
	a.binary(fsub, y, n, rounder)
	a.binary(fmls, x, y, ln2)
	// Horner's rule. A multiply-add overwrites what it adds to, so two registers take turns.
	a.move(taylor, y)
	for i := range vector(degree) {
		a.move(min(taylor+1+i, one), next)
		a.binary(fmla, next, y, x)
		y, next = next, y
	}
	a.emit("VSHL $23, V%d.S4, V%[1]d.S4", n)
	a.emit("VADD V%d.S4, V%d.S4, V%d.S4", n, y, x)
}

// max leaves in lanes eight values, of which one is the largest. n is a multiple of 16.
func (a *assembler) max() {
	a.function("maxNEON", "x *float32, n int, lanes *[16]float32")
	const x, largest vector = 0, 4 // four of each, to hide the instruction's latency
	a.argument("x", source)
	a.argument("n", left)
	a.loadPair(0, source, largest, largest+1)
	a.loadPair(2*vectorBytes, source, largest+2, largest+3)

	a.label("loop")
	a.loadPair(0, source, x, x+1)
	a.loadPair(2*vectorBytes, source, x+2, x+3)
	for i := range vector(4) {
		a.binary(fmax, largest+i, largest+i, x+i)
	}
	a.emit("ADD $%d, %v", 4*vectorBytes, source)
	a.repeat("loop", left, 4*lanes)

	a.binary(fmax, largest, largest, largest+2)
	a.binary(fmax, largest+1, largest+1, largest+3)
	a.argument("lanes", destination)
	a.storePair(largest, largest+1, 0, destination)
	a.emit("RET")
}

// expSum replaces x with e^(x-shift), and leaves eight partial sums in lanes.
func (a *assembler) expSum() {
	a.function("expSumNEON", "x *float32, n int, shift float32, lanes *[16]float32")
	const x, total, shift vector = 0, 2, 4
	a.argument("x", source)
	a.argument("n", left)
	a.emit("FMOVS shift+%d(FP), F%d", a.offsets["shift"], shift)
	a.emit("VDUP V%d.S[0], V%[1]d.S4", shift)
	a.loadExpConstants()
	a.zero(total, 2)

	a.label("loop")
	a.loadPair(0, source, x, x+1)
	for i := range vector(2) {
		a.binary(fsub, x+i, x+i, shift)
		a.exp(x + i)
		a.binary(fadd, total+i, total+i, x+i)
	}
	a.storePair(x, x+1, 0, source)
	a.emit("ADD $%d, %v", 2*vectorBytes, source)
	a.repeat("loop", left, 2*lanes)

	a.argument("lanes", destination)
	a.storePair(total, total+1, 0, destination)
	a.emit("RET")
}

// swiGLU replaces gate with gate * up / (1 + e^-gate).
func (a *assembler) swiGLU() {
	a.function("swiGLUNEON", "gate *float32, up *float32, n int")
	const gate, up, divisor vector = 0, 2, 4
	a.argument("gate", destination)
	a.argument("up", source)
	a.argument("n", left)
	a.loadExpConstants()

	a.label("loop")
	a.loadPair(0, destination, gate, gate+1)
	a.loadPair(0, source, up, up+1)
	for i := range vector(2) {
		a.unary(fneg, divisor, gate+i)
		a.binary(fmin, divisor, divisor, ceiling)
		a.exp(divisor)
		a.binary(fadd, divisor, divisor, one)
		a.binary(fmul, gate+i, gate+i, up+i)
		a.binary(fdiv, gate+i, gate+i, divisor)
	}
	a.storePair(gate, gate+1, 0, destination)
	a.emit("ADD $%d, %v", 2*vectorBytes, destination)
	a.emit("ADD $%d, %v", 2*vectorBytes, source)
	a.repeat("loop", left, 2*lanes)
	a.emit("RET")
}
