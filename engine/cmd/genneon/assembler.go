package main

import (
	"fmt"
	"math"
	"strings"
)

// A general is one of the general registers.
type general int

func (r general) String() string { return fmt.Sprintf("R%d", int(r)) }

// A vector is the number of one of the 32 vector registers. Go's assembler calls it
// V or F, depending on the instruction.
type vector int

const (
	lanes       = 4 // float32 values in a vector register
	vectorBytes = 16
	lineBytes   = 64
	// ahead is how far past its loads a kernel prefetches.
	ahead = 2048
)

// assembler collects functions in Go's assembly, which puts the destination last.
type assembler struct {
	code, declarations strings.Builder
	offsets            map[string]int // of the current function's arguments
}

// function starts a function. Each parameter is a name and a type, which is float32 or
// takes 8 bytes.
func (a *assembler) function(name, parameters string) {
	a.offsets = map[string]int{}
	size := 0
	for i, parameter := range strings.Split(parameters, ", ") {
		name, kind, _ := strings.Cut(parameter, " ")
		a.offsets[name], size = 8*i, 8*i+8
		if kind == "float32" {
			size -= 4
		}
	}
	fmt.Fprintf(&a.declarations, "\n//go:noescape\nfunc %s(%s)\n", name, parameters)
	fmt.Fprintf(&a.code, "\n// func %s(%s)\nTEXT ·%[1]s(SB), NOSPLIT, $0-%[3]d\n", name, parameters, size)
}

// constants writes a table, between functions.
func (a *assembler) constants(name string, values ...float32) {
	fmt.Fprintln(&a.code)
	for i, v := range values {
		fmt.Fprintf(&a.code, "DATA %s<>+%d(SB)/4, $0x%08x // %g\n", name, 4*i, math.Float32bits(v), v)
	}
	fmt.Fprintf(&a.code, "GLOBL %s<>(SB), RODATA|NOPTR, $%d\n", name, 4*len(values))
}

func (a *assembler) emit(format string, args ...any) {
	fmt.Fprintf(&a.code, "\t"+format+"\n", args...)
}

func (a *assembler) label(name string) { fmt.Fprintf(&a.code, "\n%s:\n", name) }

// argument loads an integer or a pointer.
func (a *assembler) argument(name string, to general) {
	a.emit("MOVD %s+%d(FP), %v", name, a.offsets[name], to)
}

// byteArgument loads an argument that counts 4-byte elements, in bytes.
func (a *assembler) byteArgument(name string, to general) {
	a.argument(name, to)
	a.emit("LSL $2, %v", to)
}

// repeat takes step from left, and jumps back to the label while anything is left.
func (a *assembler) repeat(label string, left general, step int) {
	a.emit("SUBS $%d, %v", step, left)
	a.emit("BGT %s", label)
}

// loadPair loads two vector registers from consecutive places.
func (a *assembler) loadPair(offset int, base general, first, second vector) {
	a.emit("FLDPQ %d(%v), (F%d, F%d)", offset, base, first, second)
}

func (a *assembler) storePair(first, second vector, offset int, base general) {
	a.emit("FSTPQ (F%d, F%d), %d(%v)", first, second, offset, base)
}

func (a *assembler) move(from, to vector) { a.emit("VMOV V%d.B16, V%d.B16", from, to) }

func (a *assembler) and(x, y, to vector) { a.emit("VAND V%d.B16, V%d.B16, V%d.B16", x, y, to) }

func (a *assembler) xor(x, y, to vector) { a.emit("VEOR V%d.B16, V%d.B16, V%d.B16", x, y, to) }

// fillBytes sets every byte of a register.
func (a *assembler) fillBytes(value byte, to vector) { a.emit("VMOVI $%d, V%d.B16", value, to) }

// zero clears count registers, from first on.
func (a *assembler) zero(first vector, count int) {
	for i := range vector(count) {
		a.fillBytes(0, first+i)
	}
}

// prefetch asks for the bytes that lie ahead of base. It never faults.
func (a *assembler) prefetch(base general, bytes int) {
	for line := 0; line < bytes; line += lineBytes {
		a.emit("PRFM %d(%v), PLDL1KEEP", ahead+line, base)
	}
}
