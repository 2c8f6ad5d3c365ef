package kernels

import (
	"math"

	"github.com/tmbench/tmbench/engine/internal/bf16"
	"github.com/tmbench/tmbench/engine/internal/kvformat"
)

// Every FP8 number is exactly a bf16, and so is every FP4 number times its group's
// scale. Widening is therefore a matter of tables.

// fp8Values has no NaNs: their codes, which are never stored, carry on from 448 to 480.
var fp8Values = func() (values [256]bf16.Value) {
	for code := range values {
		x := kvformat.E4M3(code).Float()
		if code&0x7f == 0x7f {
			x = float32(math.Copysign(480, float64(0x7f-code)))
		}
		values[code] = bf16.From(x)
	}
	return values
}()

// fp8Bytes splits fp8Values into tables that a shuffle can hold. A normal number's low
// byte follows from the code's low half, and its high byte from the high half. Tables
// 2 and 3 then correct the 16 least magnitudes, which include the subnormal ones.
// The rest are constants: two masks, and what makes a shuffle skip larger magnitudes.
var fp8Bytes = func() (tables [7][16]byte) {
	for i := range 16 {
		tables[0][i], tables[1][i] = byte(fp8Values[16+i]), byte(fp8Values[i<<4|8]>>8)
		tables[2][i], tables[3][i] = tables[0][i]^byte(fp8Values[i]), tables[1][0]^byte(fp8Values[i]>>8)
		tables[4][i], tables[5][i], tables[6][i] = 0x0f, 0x7f, 0x70
	}
	return tables
}()

// fp4Bytes has, for each scale, the low bytes and then the high bytes of the 16 codes' values.
var fp4Bytes = func() (tables [256][2][16]byte) {
	for scale := range tables {
		for code := range 16 {
			v := bf16.From(fp8Values[scale].Float() * kvformat.E2M1(code).Float())
			tables[scale][0][code], tables[scale][1][code] = byte(v), byte(v>>8)
		}
	}
	return tables
}()

func (portable) Widen(to []uint32, from []byte, t kvformat.Type) {
	if t == kvformat.FP8 {
		for i := range len(from) / 2 {
			to[i] = bf16.Pair(fp8Values[from[2*i]], fp8Values[from[2*i+1]])
		}
		return
	}
	const pairs = kvformat.GroupValues / 2
	for ; len(from) > 0; to, from = to[pairs:], from[kvformat.GroupBytes:] {
		low, high := &fp4Bytes[from[pairs]][0], &fp4Bytes[from[pairs]][1]
		for i, codes := range from[:pairs] {
			first, second := codes&15, codes>>4
			to[i] = uint32(low[first]) | uint32(high[first])<<8 | uint32(low[second])<<16 | uint32(high[second])<<24
		}
	}
}

func (portable) Transpose(panel, vectors []uint32) {
	pairs := len(vectors) / PanelWidth
	for c := range PanelWidth {
		for p, pair := range vectors[c*pairs:][:pairs] {
			panel[p*PanelWidth+c] = pair
		}
	}
}
