package cpu

import "math"

// eachRow runs an operation that works on one token at a time, and handles
// about width elements of it.
func (b *Backend) eachRow(width int, run func(row int)) {
	// A scalar operation takes about as long as this many vector multiply-adds.
	const scalarCost = 32
	rows := len(b.rows)
	b.workers.do(ceilDiv(rows, taskRows), rows*width*scalarCost, func(_, task int) {
		for row := task * taskRows; row < min(rows, (task+1)*taskRows); row++ {
			run(row)
		}
	})
}

func scale(out, x []float32, factor float32) {
	out = out[:len(x)]
	for i, v := range x {
		out[i] = v * factor
	}
}

func add(sum, x []float32) {
	sum = sum[:len(x)]
	for i, v := range x {
		sum[i] += v
	}
}

func rmsNorm(out, x, gains []float32, epsilon float32) {
	var squares float32
	for _, v := range x {
		squares += v * v
	}
	factor := float32(1 / math.Sqrt(float64(squares/float32(len(x))+epsilon)))
	out, gains = out[:len(x)], gains[:len(x)]
	for i, v := range x {
		out[i] = v * factor * gains[i]
	}
}

// ropeFrequencies returns the radians that each pair of a head turns a position.
func ropeFrequencies(headDim int, theta float64) []float64 {
	frequencies := make([]float64, headDim/2)
	for i := range frequencies {
		frequencies[i] = math.Pow(theta, -2*float64(i)/float64(headDim))
	}
	return frequencies
}

// ropeRotation fills the first half of out with cosines, the second with sines.
func ropeRotation(out []float32, frequencies []float64, position int) {
	for i, f := range frequencies {
		sin, cos := math.Sincos(f * float64(position))
		out[i], out[len(frequencies)+i] = float32(cos), float32(sin)
	}
}

// rope turns each head in heads. Element i pairs with element i of the head's
// second half, as in Hugging Face checkpoints.
func rope(heads, rotation []float32) {
	half := len(rotation) / 2
	cos, sin := rotation[:half], rotation[half:][:half]
	for ; len(heads) > 0; heads = heads[2*half:] {
		x, y := heads[:half], heads[half:][:half]
		for i := range x {
			x[i], y[i] = x[i]*cos[i]-y[i]*sin[i], y[i]*cos[i]+x[i]*sin[i]
		}
	}
}
