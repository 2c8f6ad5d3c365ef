package main

// lookUp replaces each byte of index with that entry of a table of 16, or with 0 if it is past the end.
func (a *assembler) lookUp(index, table, to vector) {
	a.emit("VTBL V%d.B16, [V%d.B16], V%d.B16", index, table, to)
}

// storeBF16 writes 16 numbers, whose low bytes are in low and whose high bytes are in the next register.
func (a *assembler) storeBF16(low vector) {
	a.emit("VST2.P [V%d.B16, V%d.B16], %d(%v)", low, low+1, 2*vectorBytes, destination)
}

func (a *assembler) widenArguments() {
	a.argument("to", destination)
	a.argument("from", source)
	a.argument("n", left)
	a.argument("tables", table)
}

// widenFP8 widens n bytes with the tables that kernels.fp8Bytes describes.
func (a *assembler) widenFP8() {
	a.function("widenFP8NEON", "to *uint32, from *byte, n int, tables *[7][16]byte")
	const (
		code vector = iota
		magnitude
		correction
		number // 2: the low bytes and the high bytes
		_
		normal // 2 tables
		_
		small // 2 tables
		_
		lowHalf
		noSign
	)
	a.widenArguments()
	a.loadPair(0, table, normal, normal+1)
	a.loadPair(2*vectorBytes, table, small, small+1)
	a.loadPair(4*vectorBytes, table, lowHalf, noSign)

	a.label("loop")
	a.emit("FMOVQ.P %d(%v), F%d", vectorBytes, source, code)
	a.and(noSign, code, magnitude)
	a.and(lowHalf, code, number)
	a.emit("VUSHR $4, V%d.B16, V%d.B16", code, number+1)
	for i := range vector(2) {
		a.lookUp(number+i, normal+i, number+i)
		a.lookUp(magnitude, small+i, correction)
		a.xor(correction, number+i, number+i)
	}
	a.storeBF16(number)
	a.repeat("loop", left, vectorBytes)
	a.emit("RET")
}

// widenFP4 widens n bytes of groups. A group's last byte is its scale, which picks its two tables.
func (a *assembler) widenFP4() {
	a.function("widenFP4NEON", "to *uint32, from *byte, n int, tables *[256][2][16]byte")
	const codeBytes, scale = 8, table + 1
	const codes, later, lowHalf, number vector = 0, 1, 2, 3
	a.widenArguments()
	a.fillBytes(0x0f, lowHalf)

	a.label("group")
	a.emit("FMOVD.P %d(%v), F%d", codeBytes, source, codes)
	a.emit("MOVBU.P 1(%v), %v", source, scale)
	a.emit("ADD %v<<5, %v, %[1]v", scale, table)
	a.loadPair(0, scale, number, number+1)
	a.emit("VUSHR $4, V%d.B16, V%d.B16", codes, later)
	a.and(lowHalf, codes, codes)
	a.emit("VZIP1 V%d.B16, V%d.B16, V%[2]d.B16", later, codes)
	a.lookUp(codes, number, number)
	a.lookUp(codes, number+1, number+1)
	a.storeBF16(number)
	a.repeat("group", left, codeBytes+1)
	a.emit("RET")
}

// transpose makes a panel of 16 vectors of some pairs, a square of 4 by 4 words at a time.
func (a *assembler) transpose() {
	a.function("transposeNEON", "to *uint32, from *uint32, pairs int")
	const stride, cursor = left + 1, left + 2
	const square, shuffled vector = 0, 4
	a.argument("to", destination)
	a.argument("from", source)
	a.argument("pairs", left)
	a.byteArgument("pairs", stride)

	a.label("loop")
	a.emit("MOVD %v, %v", source, cursor)
	for column := range panelVectors {
		for i := range vector(lanes) {
			a.emit("VLD1.P (%v)(%v), [V%d.S4]", cursor, stride, square+i)
		}
		a.interleave(square, shuffled)
		a.interleave(shuffled, square)
		for pair := range lanes {
			a.emit("FMOVQ F%d, %d(%v)", square+vector(pair), (pair*panelVectors+column)*vectorBytes, destination)
		}
	}
	a.emit("ADD $%d, %v", vectorBytes, source)
	a.emit("ADD $%d, %v", panelWidth*vectorBytes, destination)
	a.repeat("loop", left, lanes)
	a.emit("RET")
}

// interleave alternates the words of two registers with those of the next two. Done twice,
// that transposes the four.
func (a *assembler) interleave(from, to vector) {
	for i := range vector(2) {
		a.emit("VZIP1 V%d.S4, V%d.S4, V%d.S4", from+2+i, from+i, to+2*i)
		a.emit("VZIP2 V%d.S4, V%d.S4, V%d.S4", from+2+i, from+i, to+2*i+1)
	}
}
