package main

const (
	groupVectors = groupSize / lanes

	maxInputCode = 63
	leastPeak    = 1e-30
)

// The vector registers of quantise.
const (
	values vector = iota * groupVectors // a group
	spare                               // as many again
)

const (
	signs vector = 2*groupVectors + iota // 2, for the butterflies within a register
	_
	least
	largestCode
	peak
	factor
)

// quantise makes whole groups, with the same bits as the portable Quantise.
func (a *assembler) quantise() {
	a.constants("quantiseConstants", 1, -1, 1, -1, 1, 1, -1, -1, leastPeak, maxInputCode)
	a.function("quantiseNEON", "to *byte, x *float32, groups int")
	a.argument("to", destination)
	a.argument("x", source)
	a.argument("groups", left)
	a.emit("MOVD $quantiseConstants<>(SB), %v", table)
	a.emit("VLD1.P %d(%v), [V%d.S4, V%d.S4]", 2*vectorBytes, table, signs, signs+1)
	a.emit("VLD2R (%v), [V%d.S4, V%d.S4]", table, least, largestCode)

	a.label("group")
	for i := 0; i < groupVectors; i += 2 {
		a.loadPair(i*vectorBytes, source, values+vector(i), values+vector(i)+1)
	}
	x := a.hadamard(values, spare)
	a.findPeak(x, values)
	a.emit("FDIVS F%d, F%d, F%d", peak, largestCode, factor)
	a.emit("FDIVS F%d, F%d, F%[2]d", largestCode, peak)
	a.emit("FMOVS F%d, %d(%v)", peak, scaleOffset, destination)
	for i := range vector(groupVectors) {
		a.fmulLane(x+i, x+i, factor, 0)
		a.unary(fcvtns, x+i, x+i)
	}
	a.storeCodes(x, values)
	a.emit("ADD $%d, %v", groupVectors*vectorBytes, source)
	a.emit("ADD $%d, %v", groupBytes, destination)
	a.repeat("group", left, 1)
	a.emit("RET")
}

// hadamard transforms a group. Each of its five rounds goes from one set of registers to
// the other, and it returns the set that holds the result.
func (a *assembler) hadamard(from, to vector) vector {
	// Within a register, each lane's partner is moved to it, and the lane is added with its sign.
	for round, swap := range []string{"VREV64 V%[1]d.S4, V%[2]d.S4", "VEXT $8, V%[1]d.B16, V%[1]d.B16, V%[2]d.B16"} {
		for i := range vector(groupVectors) {
			a.emit(swap, from+i, to+i)
			a.binary(fmla, to+i, from+i, signs+vector(round))
		}
		from, to = to, from
	}
	for apart := vector(1); apart < groupVectors; apart *= 2 {
		for i := range vector(groupVectors) {
			if i&apart == 0 {
				a.binary(fadd, to+i, from+i, from+i+apart)
				a.binary(fsub, to+i+apart, from+i, from+i+apart)
			}
		}
		from, to = to, from
	}
	return from
}

// findPeak leaves the group's largest magnitude in the first lane of peak.
func (a *assembler) findPeak(x, magnitudes vector) {
	for i := range vector(groupVectors) {
		a.unary(fabs, magnitudes+i, x+i)
	}
	for n := vector(groupVectors / 2); n > 0; n /= 2 {
		for i := range n {
			a.binary(fmax, magnitudes+i, magnitudes+i, magnitudes+i+n)
		}
	}
	a.binary(fmax, peak, magnitudes, least)
	a.fmaxv(peak, peak)
}

// storeCodes writes the sum of a group's codes, and the low byte of each.
func (a *assembler) storeCodes(x, total vector) {
	a.move(x, total)
	for i := vector(1); i < groupVectors; i++ {
		a.emit("VADD V%d.S4, V%d.S4, V%[2]d.S4", x+i, total)
	}
	a.emit("VADDV V%d.S4, V%[1]d", total)
	a.emit("FMOVS F%d, %d(%v)", total, sumOffset, destination)
	for i := range vector(groupVectors / 2) {
		a.emit("VUZP1 V%d.H8, V%d.H8, V%d.H8", x+2*i+1, x+2*i, x+i)
	}
	for i := range vector(groupVectors / 4) {
		a.emit("VUZP1 V%d.B16, V%d.B16, V%d.B16", x+2*i+1, x+2*i, x+i)
	}
	a.storePair(x, x+1, 0, destination)
}
