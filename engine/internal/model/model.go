// Package model describes a Llama-style transformer: its shape, and its weights
// laid out as a checkpoint has them. Each back end repacks them to suit itself.
package model

import (
	"github.com/tmbench/tmbench/engine/internal/backend"
	"github.com/tmbench/tmbench/engine/internal/bf16"
)

// Config is the shape of a model.
type Config struct {
	Layers       int
	Hidden       int
	Intermediate int
	Heads        int
	KVHeads      int // divides Heads
	HeadDim      int
	Vocabulary   int
	EOS          backend.Token
	RopeTheta    float64
	NormEpsilon  float32
}

// Matrix has a row for each output and a column for each input.
type Matrix struct {
	Rows, Columns int
	Data          []bf16.Value
}

// Row returns the weights of output i.
func (m Matrix) Row(i int) []bf16.Value { return m.Data[i*m.Columns:][:m.Columns] }

// Layer is one decoder layer.
type Layer struct {
	AttentionNorm, MLPNorm    []float32
	Query, Key, Value, Output Matrix
	Gate, Up, Down            Matrix
}

// Model is a shape with its weights.
type Model struct {
	Config
	Embedding Embedding
	Decoder   []Layer
	FinalNorm []float32
	Head      Matrix
}

// Embedding has a row for each token of the vocabulary.
type Embedding Matrix

// Lookup writes a token's vector to x. A token past the vocabulary, as most of
// the built-in tokenizer's are, gets a blend of three rows that its id picks.
// Two such tokens may blend alike; the prefix cache compares ids, not vectors.
func (e Embedding) Lookup(x []float32, token backend.Token) {
	rows := uint64(e.Rows)
	if uint64(token) < rows {
		for i, w := range Matrix(e).Row(int(token)) {
			x[i] = w.Float()
		}
		return
	}
	const keepVariance = 0.57735 // 1/sqrt(3)
	pick := scramble(uint64(token))
	row := func(shift int) []bf16.Value { return Matrix(e).Row(int(pick >> shift % rows)) }
	a, b, c := row(0), row(20), row(40)
	for i := range x {
		x[i] = (a[i].Float() + b[i].Float() + c[i].Float()) * keepVariance
	}
}

// scramble is SplitMix64's finaliser: every bit of x affects every bit out.
func scramble(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
