package kernels

import (
	"math"

	"github.com/tmbench/tmbench/engine/internal/bf16"
)

// Int8 and Int4 weights are multiplied in integers, so the inputs are quantised too.
// Both are cut into groups of 32 along the sum, and each group has a scale.
//
// A transformer's activations have a few elements far larger than the rest, and a
// scale that holds one of those would round its neighbours to nothing. So each group
// first goes through a Hadamard transform, which spreads an outlier over the whole group.
// The transform is orthogonal: applied to weights and inputs alike, it leaves their product as it was.
//
// That gains more than a bit of precision, and inputs spend one: they have 7 bits, so
// that AVX2 can add two products with an unsigned byte and not overflow 16 bits.

const (
	// GroupSize is how many elements share a scale.
	GroupSize = 32

	maxInputCode = 63
	// leastPeak stands in for the largest magnitude in a group of zeros, so that it can be divided by.
	leastPeak = 1e-30

	// scaleWords come first in a panel's group: a bf16 for each column, in order.
	scaleWords = PanelWidth / 2
)

// A Group is GroupSize inputs after the transform: element i is Scale * Codes[i].
type Group struct {
	Codes [GroupSize]int8
	Scale float32
	Sum   int32 // of Codes, which lets a kernel take weights as unsigned
}

// Groups returns how many groups n elements take.
func Groups(n int) int { return (n + GroupSize - 1) / GroupSize }

// Integer reports whether the format is for DotInteger and not for Dot.
func (f Format) Integer() bool { return f == Int8 || f == Int4 }

// GroupWords returns the length of one group of all of a panel's columns.
func (f Format) GroupWords() int { return scaleWords + PanelWidth*GroupSize*f.bits()/32 }

func (f Format) bits() int {
	if f == Int4 {
		return 4
	}
	return 8
}

// zero is the stored number that stands for a weight of 0.
func (f Format) zero() int32 { return 1 << (f.bits() - 1) }

// place returns where a panel's group keeps element i of column c.
func (f Format) place(c, i int) (word, shift int) {
	quad, inQuad := i/4, i%4
	if f == Int4 {
		return scaleWords + quad/2*PanelWidth + c, 8*inQuad + 4*(quad%2)
	}
	return scaleWords + quad*PanelWidth + c, 8 * inQuad
}

// column returns the scale and the signed codes of column c of a panel's group.
func (f Format) column(group []uint32, c int) (scale float32, codes [GroupSize]int32) {
	mask, zero := uint32(1)<<f.bits()-1, f.zero()
	for first := 0; first < GroupSize; first += 4 {
		word, shift := f.place(c, first)
		for i := range 4 {
			codes[first+i] = int32(group[word]>>(shift+8*i)&mask) - zero
		}
	}
	return bf16.Value(group[c/2] >> (c % 2 * 16)).Float(), codes
}

// hadamard transforms x in place. Done twice, it multiplies x by GroupSize.
func hadamard(x *[GroupSize]float32) {
	for apart := 1; apart < GroupSize; apart *= 2 {
		for first := 0; first < GroupSize; first += 2 * apart {
			for i := first; i < first+apart; i++ {
				a, b := &x[i%GroupSize], &x[(i+apart)%GroupSize]
				*a, *b = *a+*b, *a-*b
			}
		}
	}
}

// round rounds to the nearest integer, ties to even, for magnitudes under 2^22.
func round(x float32) float32 {
	const rounder = 3 << 22
	return float32(x+rounder) - rounder
}

func (portable) Quantise(to []Group, x []float32) {
	for g := range Groups(len(x)) {
		var values [GroupSize]float32
		copy(values[:], x[g*GroupSize:])
		hadamard(&values)
		peak := float32(leastPeak)
		for _, v := range values {
			peak = max(peak, v, -v)
		}
		group, factor := Group{Scale: peak / maxInputCode}, maxInputCode/peak
		for i, v := range values {
			group.Codes[i] = int8(math.RoundToEven(float64(v * factor)))
			group.Sum += int32(group.Codes[i])
		}
		to[g] = group
	}
}

func (portable) DotInteger(out Rows, a []Group, b []uint32, format Format, panels []Panel) {
	groups := len(a) / out.Count
	for _, panel := range panels {
		for r := range out.Count {
			clear(out.Row(r)[panel.Column:][:PanelWidth])
		}
		for g := range groups {
			for c := range PanelWidth {
				scale, codes := format.column(b[panel.Offset+g*format.GroupWords():], c)
				for r := range out.Count {
					x := &a[r*groups+g]
					var sum int32
					for i, code := range x.Codes {
						sum += int32(code) * codes[i]
					}
					out.Row(r)[panel.Column+c] += float32(sum) * (scale * x.Scale)
				}
			}
		}
	}
}
