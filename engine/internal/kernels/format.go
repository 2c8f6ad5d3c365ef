package kernels

import (
	"encoding/binary"
	"math"

	"github.com/tmbench/tmbench/engine/internal/bf16"
)

// Format is the number type of a panel. A float format says how a run of words holds
// one pair: elements 2p and 2p+1 of each of the panel's columns. An integer format says
// how it holds a group, after the columns' scales; see integer.go.
type Format int

const (
	// BF16 has both elements of column c in word c: one load, a shift and a mask
	// then give two registers of float32.
	BF16 Format = iota
	// F16 has element 2p of every column, two columns to a word, then element 2p+1.
	F16
	// F32 has element 2p of every column, then element 2p+1.
	F32
	// Int8 has eight runs of a word for each column. Run q has elements 4q to 4q+3, each plus 128.
	Int8
	// Int4 has four such runs, of elements plus 8. The bytes of run r have elements 8r to 8r+3
	// in their low halves, and the next four in their high halves.
	Int4
)

// PairWords returns the length of a pair's run.
func (f Format) PairWords() int {
	if f == F32 {
		return 2 * PanelWidth
	}
	return PanelWidth
}

// Pair returns the elements of column c in the run that words starts with.
func (f Format) Pair(words []uint32, c int) (even, odd float32) {
	switch f {
	case F16:
		shift := c % 2 * 16
		return widenF16(words[c/2] >> shift), widenF16(words[(PanelWidth+c)/2] >> shift)
	case F32:
		return math.Float32frombits(words[c]), math.Float32frombits(words[PanelWidth+c])
	}
	return bf16.Low(words[c]), bf16.High(words[c])
}

// Bytes returns the size of one element of a float format.
func (f Format) Bytes() int { return 2 * f.PairWords() / PanelWidth }

// Decode fills x from little-endian elements of a float format, as a checkpoint has them.
func (f Format) Decode(x []float32, raw []byte) {
	for i := range x {
		switch f {
		case F16:
			x[i] = widenF16(uint32(binary.LittleEndian.Uint16(raw[2*i:])))
		case F32:
			x[i] = math.Float32frombits(binary.LittleEndian.Uint32(raw[4*i:]))
		default:
			x[i] = bf16.Value(binary.LittleEndian.Uint16(raw[2*i:])).Float()
		}
	}
}

// widenF16 returns the finite float16 in the low half of word. Moved into place,
// its bits are a float32 that is too small by the difference of the two biases.
func widenF16(word uint32) float32 {
	return math.Float32frombits(word&0x8000<<16|word&0x7fff<<13) * 0x1p112
}
