package cpu

import "math"

// What is done to an element takes about as long as this many multiply-adds of a
// matrix product, in Go and in a kernel.
const scalarCost, vectorCost = 32, 8

// eachRow runs an operation that works on one token at a time, and handles
// about width elements of it.
func (b *Backend) eachRow(width int, run func(row int)) { b.eachOf(len(b.rows), width*scalarCost, run) }

// eachOf is eachRow for any rows, each of which costs so many multiply-adds.
func (b *Backend) eachOf(rows, cost int, run func(row int)) {
	const together = 16
	b.workers.do(ceilDiv(rows, together), rows*cost, func(_, task int) {
		for row := task * together; row < min(rows, (task+1)*together); row++ {
			run(row)
		}
	})
}

func scale(out, x []float32, factor float32) {
	x = x[:len(out)]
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

// rmsNorm takes an x of even length, which may be out itself.
func rmsNorm(out, x, gains []float32, epsilon float32) {
	var even, odd float32 // two sums, so that one need not wait for the other
	for i := 1; i < len(x); i += 2 {
		even += x[i-1] * x[i-1]
		odd += x[i] * x[i]
	}
	factor := float32(1 / math.Sqrt(float64((even+odd)/float32(len(x))+epsilon)))
	out, gains = out[:len(x)], gains[:len(x)]
	for i, v := range x {
		out[i] = v * factor * gains[i]
	}
}

func normHeads(heads, gains []float32, epsilon float32) {
	for ; len(heads) > 0; heads = heads[len(gains):] {
		rmsNorm(heads, heads[:len(gains)], gains, epsilon)
	}
}

// ropeRotation fills the first half of out with cosines, the second with sines.
func ropeRotation(out []float32, frequencies []float64, gain float64, position int) {
	for i, f := range frequencies {
		sin, cos := math.Sincos(f * float64(position))
		out[i], out[len(frequencies)+i] = float32(gain*cos), float32(gain*sin)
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
