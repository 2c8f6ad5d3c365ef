package model

import (
	"math"
	"math/rand/v2"

	"github.com/tmbench/tmbench/engine/internal/bf16"
	"github.com/tmbench/tmbench/engine/internal/tokenizer"
)

// Builtin returns the model that needs no download. It is small enough for two
// cores to run a benchmark in seconds, and large enough that computing a prompt
// costs far more than sending it.
func Builtin() *Model {
	return Random(Config{
		Layers: 4, Hidden: 128, Intermediate: 384,
		Heads: 4, KVHeads: 1, HeadDim: 32,
		Vocabulary: tokenizer.Vocabulary, EOS: tokenizer.EOS,
		RopeTheta: 10000, NormEpsilon: 1e-5,
	}, 1)
}

// queryGain sharpens attention. At 1 it would be a near-even average of the
// context, the next token would hang on the last alone, and a greedy reply
// would soon go round in a circle.
const queryGain = 5

// Random returns a model with weights drawn from seed, the same on any machine.
func Random(c Config, seed uint64) *Model {
	source := rand.NewPCG(seed, 0)
	uniform := func() float32 { return float32(int32(source.Uint64()>>32)) / (1 << 31) }

	// A gain of 1 gives outputs the variance of the inputs.
	matrix := func(rows, columns int, gain float64) Matrix {
		m := Matrix{rows, columns, make([]bf16.Value, rows*columns)}
		bound := float32(gain * math.Sqrt(3/float64(columns)))
		for i := range m.Data {
			m.Data[i] = bf16.From(bound * uniform())
		}
		return m
	}
	norm := func() []float32 {
		gains := make([]float32, c.Hidden)
		for i := range gains {
			gains[i] = bf16.From(1 + uniform()/8).Float()
		}
		return gains
	}

	m := &Model{
		Config:    c,
		Embedding: Embedding(matrix(c.Vocabulary, c.Hidden, math.Sqrt(float64(c.Hidden)))),
		FinalNorm: norm(),
		Head:      matrix(c.Vocabulary, c.Hidden, 1),
	}
	for range c.Layers {
		m.Decoder = append(m.Decoder, Layer{
			AttentionNorm: norm(),
			Query:         matrix(c.Heads*c.HeadDim, c.Hidden, queryGain),
			Key:           matrix(c.KVHeads*c.HeadDim, c.Hidden, 1),
			Value:         matrix(c.KVHeads*c.HeadDim, c.Hidden, 1),
			Output:        matrix(c.Hidden, c.Heads*c.HeadDim, 1),
			MLPNorm:       norm(),
			Gate:          matrix(c.Intermediate, c.Hidden, 1),
			Up:            matrix(c.Intermediate, c.Hidden, 1),
			Down:          matrix(c.Hidden, c.Intermediate, 1),
		})
	}
	return m
}
