// Package model holds a Llama-style transformer: its shape and its weights, read
// from a Hugging Face folder or drawn from a seed.
//
// Matrices keep the checkpoint's number type, and are laid out for the CPU
// kernels as they are read, so that they are in memory only once.
package model

import "github.com/tmbench/tmbench/engine/internal/backend"

// Config is the shape of a model.
type Config struct {
	Layers       int
	Hidden       int
	Intermediate int
	Heads        int
	KVHeads      int // divides Heads
	HeadDim      int
	Vocab        int
	Context      int   // the most positions that the model was made for
	EOS          []int // the tokens that end a reply
	NormEpsilon  float32

	RopeTheta   float64
	RopeScaling RopeScaling
	// Windows has, for each layer with a sliding window, how many of the latest
	// positions a token sees, its own included.
	Windows map[int]int

	Tied                         bool // the head is the embedding
	QKNorm                       bool // each head's query and key is normalised before RoPE
	QKVBias, OutputBias, MLPBias bool
}

// Layer is one decoder layer.
type Layer struct {
	AttentionNorm, MLPNorm    []float32
	QueryNorm, KeyNorm        []float32 // nil without Config.QKNorm
	Query, Key, Value, Output Matrix
	Gate, Up, Down            Matrix
}

// Model is a shape with its weights, which never change.
type Model struct {
	Config
	Embedding Matrix
	Decoder   []Layer
	FinalNorm []float32
	Head      Matrix
}

// Embed writes a token's vector to x. A token past the vocabulary, as most of
// the built-in tokenizer's are, gets a blend of three rows that its id picks.
// Two such tokens may blend alike; the prefix cache compares ids, not vectors.
func (m *Model) Embed(x []float32, token backend.Token) {
	clear(x)
	rows := uint64(m.Vocab)
	if uint64(token) < rows {
		m.Embedding.AddRow(x, int(token))
		return
	}
	const keepVariance = 0.57735 // 1/sqrt(3)
	pick := scramble(uint64(token))
	for _, shift := range [...]int{0, 20, 40} {
		m.Embedding.AddRow(x, int(pick>>shift%rows))
	}
	for i := range x {
		x[i] *= keepVariance
	}
}

// scramble is SplitMix64's finaliser: every bit of x affects every bit out.
func scramble(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
