package main

import "fmt"

// Go's assembler lacks most of NEON's arithmetic, so those instructions are written as
// words. Each word's comment is the instruction in Arm's own syntax, and an end-to-end
// test has GNU objdump confirm it. The helpers below keep Arm's order, with the
// destination first.

func (a *assembler) word(bits uint32, syntax string, args ...any) {
	a.emit("WORD $0x%08x // %s", bits, fmt.Sprintf(syntax, args...))
}

// fields places the numbers of a destination and two sources.
func fields(d, n, m vector) uint32 { return uint32(m<<16 | n<<5 | d) }

// An operation is an instruction's name, and its encoding with every register 0.
type operation struct {
	name string
	bits uint32
}

// These work lane by lane on four float32.
var (
	fadd = operation{"fadd", 0x4e20d400}
	fsub = operation{"fsub", 0x4ea0d400}
	fmul = operation{"fmul", 0x6e20dc00}
	fdiv = operation{"fdiv", 0x6e20fc00}
	fmax = operation{"fmax", 0x4e20f400}
	fmin = operation{"fmin", 0x4ea0f400}
	fmla = operation{"fmla", 0x4e20cc00} // d += n*m, rounded once
	fmls = operation{"fmls", 0x4ea0cc00} // d -= n*m, rounded once

	fneg   = operation{"fneg", 0x6ea0f800}
	fabs   = operation{"fabs", 0x4ea0f800}
	scvtf  = operation{"scvtf", 0x4e21d800}  // from int32
	fcvtns = operation{"fcvtns", 0x4e21a800} // to the nearest int32, ties to even
)

func (a *assembler) binary(op operation, d, n, m vector) {
	a.word(op.bits|fields(d, n, m), "%s v%d.4s, v%d.4s, v%d.4s", op.name, d, n, m)
}

func (a *assembler) unary(op operation, d, n vector) {
	a.word(op.bits|fields(d, n, 0), "%s v%d.4s, v%d.4s", op.name, d, n)
}

// laneBits selects one 32-bit lane of an instruction's last register.
func laneBits(lane int) uint32 { return uint32(lane&1<<21 | lane>>1<<11) }

// fmlaLane adds n, times one lane of m, to d.
func (a *assembler) fmlaLane(d, n, m vector, lane int) {
	a.word(0x4f801000|laneBits(lane)|fields(d, n, m), "fmla v%d.4s, v%d.4s, v%d.s[%d]", d, n, m, lane)
}

// fcvtl widens the eight float16 of n into two registers. The second may be n.
func (a *assembler) fcvtl(low, high, n vector) {
	a.word(0x0e217800|fields(low, n, 0), "fcvtl v%d.4s, v%d.4h", low, n)
	a.word(0x4e217800|fields(high, n, 0), "fcvtl2 v%d.4s, v%d.8h", high, n)
}

// shll widens the eight bf16 of n into two registers. The second may be n.
func (a *assembler) shll(low, high, n vector) {
	a.word(0x2e613800|fields(low, n, 0), "shll v%d.4s, v%d.4h, #16", low, n)
	a.word(0x6e613800|fields(high, n, 0), "shll2 v%d.4s, v%d.8h, #16", high, n)
}

// fmulLane sets d to n times one lane of m.
func (a *assembler) fmulLane(d, n, m vector, lane int) {
	a.word(0x4f809000|laneBits(lane)|fields(d, n, m), "fmul v%d.4s, v%d.4s, v%d.s[%d]", d, n, m, lane)
}

// fmaxv sets the first lane of d to the largest lane of n.
func (a *assembler) fmaxv(d, n vector) { a.word(0x6e30f800|fields(d, n, 0), "fmaxv s%d, v%d.4s", d, n) }

// sdotLane adds to each lane of d the dot product of n's four signed bytes there with those in one lane of m.
func (a *assembler) sdotLane(d, n, m vector, lane int) {
	a.word(0x4f80e000|laneBits(lane)|fields(d, n, m), "sdot v%d.4s, v%d.16b, v%d.4b[%d]", d, n, m, lane)
}

// smull multiplies the signed bytes of n and m into two registers of 16-bit lanes. The second may be n or m.
func (a *assembler) smull(low, high, n, m vector) {
	a.word(0x0e20c000|fields(low, n, m), "smull v%d.8h, v%d.8b, v%d.8b", low, n, m)
	a.word(0x4e20c000|fields(high, n, m), "smull2 v%d.8h, v%d.16b, v%d.16b", high, n, m)
}

// sadalp adds to each lane of d the two signed 16-bit numbers that n has there.
func (a *assembler) sadalp(d, n vector) {
	a.word(0x4e606800|fields(d, n, 0), "sadalp v%d.4s, v%d.8h", d, n)
}
