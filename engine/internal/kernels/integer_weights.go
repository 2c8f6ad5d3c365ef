package kernels

import (
	"math"

	"github.com/tmbench/tmbench/engine/internal/bf16"
)

// SetColumn quantises weights into column c of a panel in an integer format, whose
// words are still zero.
func (f Format) SetColumn(panel []uint32, c int, weights []float32) {
	for g := range Groups(len(weights)) {
		var values [GroupSize]float32
		copy(values[:], weights[g*GroupSize:])
		hadamard(&values)
		for i := range values {
			values[i] /= GroupSize // what this transform and the inputs' add to a product
		}
		group, scale := panel[g*f.GroupWords():], f.chooseScale(&values)
		group[c/2] |= uint32(scale) << (c % 2 * 16)
		factor, zero := 1/scale.Float(), float32(f.zero())
		for i, v := range values {
			word, shift := f.place(c, i)
			group[word] |= uint32(nearestCode(float32(v*factor), zero)+zero) << shift
		}
	}
}

// AddColumn adds to x the weights that column c of a panel stands for.
func (f Format) AddColumn(x []float32, panel []uint32, c int) {
	for g := range Groups(len(x)) {
		scale, codes := f.column(panel[g*f.GroupWords():], c)
		var values [GroupSize]float32
		for i, code := range codes {
			values[i] = scale * float32(code)
		}
		hadamard(&values)
		for i, v := range values[:min(GroupSize, len(x)-g*GroupSize)] {
			x[g*GroupSize+i] += v
		}
	}
}

// nearestCode returns the integer from -zero to zero-1 that is nearest to x.
func nearestCode(x, zero float32) float32 {
	code := round(x)
	if code < -zero {
		return -zero
	} else if code >= zero {
		return zero - 1
	}
	return code
}

// int4Reaches are the codes' magnitudes at which chooseScale tries a group's peak.
// Past 8 the peak is clipped, and the other weights get finer steps.
var int4Reaches = [...]float32{7, 7.6, 8.2, 8.8}

// chooseScale returns a scale that takes the group's peak, its value of the largest
// magnitude, to a negative code, since those reach one further than the positive ones.
// With 4 bits it tries several, and keeps that with the least squared error.
//
// Each product is rounded on its own, since a compiler that fused it with a sum would
// give other weights on another processor.
func (f Format) chooseScale(values *[GroupSize]float32) bf16.Value {
	peak := float32(leastPeak)
	for _, v := range values {
		if abs(v) > abs(peak) {
			peak = v
		}
	}
	if f == Int8 {
		return bf16.From(peak / -127.5) // rounding the scale moves the peak's code by up to a half
	}
	var best, bestExplained float32 = peak / -8, 0
	for _, reach := range int4Reaches {
		var along, length float32
		factor := -reach / peak
		for _, v := range values {
			code := nearestCode(float32(v*factor), 8)
			along += float32(code * v)
			length += code * code
		}
		// By least squares, these codes' best scale is along/length, and it leaves
		// of the values' squares all but along²/length.
		if scale := along / length; scale*along > bestExplained {
			best, bestExplained = scale, scale*along
		}
	}
	return bf16.From(best)
}

func abs(x float32) float32 { return math.Float32frombits(math.Float32bits(x) &^ (1 << 31)) }
