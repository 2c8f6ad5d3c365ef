package model

import (
	"fmt"
	"math"
	"runtime"

	"github.com/tmbench/tmbench/engine/internal/offheap"
)

const (
	embeddingName = "model.embed_tokens.weight"
	headName      = "lm_head.weight"

	// queryGain sharpens the attention of a random model. At 1 it would be a
	// near-even average of the context, the next token would hang on the last
	// alone, and a greedy reply would soon go round in a circle.
	queryGain = 5
)

// A part is one tensor of a checkpoint, and its place in a Model.
type part struct {
	name   string
	shape  []int
	matrix *Matrix    // set for two dimensions
	vector *[]float32 // set for one
	// typical is what random weights aim at: a matrix's gain, or a vector's mean.
	typical float64
}

// outline returns a model without weights, and the parts that it needs.
func outline(c Config) (*Model, []part) {
	m := &Model{Config: c, Decoder: make([]Layer, c.Layers)}
	var parts []part
	norm := func(name string, to *[]float32, size int) {
		parts = append(parts, part{name: name + ".weight", shape: []int{size}, vector: to, typical: 1})
	}
	matrix := func(name string, to *Matrix, rows, columns int, gain float64) {
		*to = Matrix{Rows: rows, Columns: columns}
		parts = append(parts, part{name: name, shape: []int{rows, columns}, matrix: to, typical: gain})
	}
	linear := func(name string, to *Matrix, rows, columns int, gain float64, bias bool) {
		matrix(name+".weight", to, rows, columns, gain)
		if bias {
			parts = append(parts, part{name: name + ".bias", shape: []int{rows}, vector: &to.Bias})
		}
	}

	embeddingGain := math.Sqrt(float64(c.Hidden))
	if c.Tied {
		embeddingGain = 1 // or else each token would predict itself
	}
	matrix(embeddingName, &m.Embedding, c.Vocab, c.Hidden, embeddingGain)
	norm("model.norm", &m.FinalNorm, c.Hidden)
	if !c.Tied {
		matrix(headName, &m.Head, c.Vocab, c.Hidden, 1)
	}
	queries, keys := c.Heads*c.HeadDim, c.KVHeads*c.HeadDim
	for i := range m.Decoder {
		l, layer := &m.Decoder[i], fmt.Sprintf("model.layers.%d.", i)
		norm(layer+"input_layernorm", &l.AttentionNorm, c.Hidden)
		linear(layer+"self_attn.q_proj", &l.Query, queries, c.Hidden, queryGain, c.QKVBias)
		linear(layer+"self_attn.k_proj", &l.Key, keys, c.Hidden, 1, c.QKVBias)
		linear(layer+"self_attn.v_proj", &l.Value, keys, c.Hidden, 1, c.QKVBias)
		linear(layer+"self_attn.o_proj", &l.Output, c.Hidden, queries, 1, c.OutputBias)
		if c.QKNorm {
			norm(layer+"self_attn.q_norm", &l.QueryNorm, c.HeadDim)
			norm(layer+"self_attn.k_norm", &l.KeyNorm, c.HeadDim)
		}
		norm(layer+"post_attention_layernorm", &l.MLPNorm, c.Hidden)
		linear(layer+"mlp.gate_proj", &l.Gate, c.Intermediate, c.Hidden, 1, c.MLPBias)
		linear(layer+"mlp.up_proj", &l.Up, c.Intermediate, c.Hidden, 1, c.MLPBias)
		linear(layer+"mlp.down_proj", &l.Down, c.Hidden, c.Intermediate, 1, c.MLPBias)
	}
	return m, parts
}

// An arena is the memory of all of a model's matrices.
type arena struct{ words []uint32 }

// arenaWords returns what the parts need, once their formats are set. A float64
// cannot wrap around, whatever sizes a file claims.
func arenaWords(parts []part) (words float64) {
	for _, p := range parts {
		if m := p.matrix; m != nil {
			words += float64(m.Panels()) * float64(m.PanelWords())
		}
	}
	return words
}

// reserve returns an arena that is freed when no matrix refers to it.
func reserve(parts []part) (*arena, error) {
	size := arenaWords(parts)
	if size > min(1<<40, math.MaxInt/8) {
		return nil, fmt.Errorf("weights of %.0f MiB are more than this machine can address", size/(1<<18))
	}
	words, err := offheap.Reserve(int(size))
	if err != nil {
		return nil, fmt.Errorf("cannot reserve %.0f MiB for the weights: %w", size/(1<<18), err)
	}
	offheap.PreferHugePages(words)
	a := &arena{words}
	runtime.AddCleanup(a, func(words []uint32) { _ = offheap.Free(words) }, words) // nobody is left to tell
	return a, nil
}

// allot gives each part its memory.
func (m *Model) allot(parts []part, a *arena) {
	free := a.words
	for _, p := range parts {
		if w := p.matrix; w != nil {
			n := w.Panels() * w.PanelWords()
			w.Words, w.arena, free = free[:n:n], a, free[n:]
		} else {
			*p.vector = make([]float32, p.shape[0])
		}
	}
	if m.Tied {
		m.Head = m.Embedding
	}
}
