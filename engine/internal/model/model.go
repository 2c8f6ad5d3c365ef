// Package model holds a Llama-style transformer, perhaps with a mixture of experts or
// latent attention: its shape and its weights, read from a Hugging Face folder or
// drawn from a seed.
//
// Matrices keep the checkpoint's number type or are quantised, and are laid out for
// the CPU kernels as they are read, so that they are in memory only once.
package model

import "github.com/tmbench/tmbench/engine/internal/backend"

// Config is the shape of a model.
type Config struct {
	Layers       int
	Hidden       int
	Intermediate int
	Heads        int
	KVHeads      int // divides Heads; 1 with MLA
	HeadDim      int // with MLA, of the rotary part alone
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

	MoE *MoE // nil if every layer is dense
	MLA *MLA // nil if each KV head has its own keys and values
}

// MLP is a gated feed-forward network: Down of silu(Gate) * Up.
type MLP struct{ Gate, Up, Down Matrix }

// Layer is one decoder layer.
type Layer struct {
	AttentionNorm, MLPNorm    []float32
	QueryNorm, KeyNorm        []float32 // nil without Config.QKNorm
	Query, Key, Value, Output Matrix
	MLP

	Latent  *Latent  // if set, takes the place of Key and Value
	Experts *Experts // if set, takes the place of the MLP
}

// Model is a shape with its weights, which never change.
type Model struct {
	Config
	Embedding Matrix
	Decoder   []Layer
	FinalNorm []float32
	Head      Matrix
}

// Pick returns the rows of the embedding whose sum, times scale, is a token's
// vector; -1 is no row. A token past the vocabulary, as most of the built-in
// tokenizer's are, gets a blend of three rows that its id picks. Two such tokens
// may blend alike; the prefix cache compares ids, not vectors.
func (c *Config) Pick(token backend.Token) (rows [3]int32, scale float32) {
	vocab := uint64(c.Vocab)
	if uint64(token) < vocab {
		return [3]int32{int32(token), -1, -1}, 1
	}
	const keepVariance = 0.57735 // 1/sqrt(3)
	bits := scramble(uint64(token))
	for i := range rows {
		rows[i] = int32(bits >> (20 * i) % vocab)
	}
	return rows, keepVariance
}

// Embed writes a token's vector to x.
func (m *Model) Embed(x []float32, token backend.Token) {
	clear(x)
	rows, scale := m.Pick(token)
	for _, row := range rows {
		if row >= 0 {
			m.Embedding.AddRow(x, int(row))
		}
	}
	for i := range x {
		x[i] *= scale
	}
}

// scramble is SplitMix64's finaliser: every bit of x affects every bit out.
func scramble(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
