package model

import (
	"fmt"
	"math"
	"runtime"
	"slices"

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

// A part is one tensor of a checkpoint, or a matrix within one, and its place in a Model.
type part struct {
	name   string
	shape  []int      // of the tensor
	matrix *Matrix    // set for two dimensions
	vector *[]float32 // set for one
	// typical is what random weights aim at: a matrix's gain, or a vector's mean.
	typical float64
	// exact marks a matrix that must not be quantised: a router, whose small errors choose
	// other experts, or one of MLA's for a single head.
	exact bool

	skip       int64     // the tensor's elements before the matrix
	transposed bool      // the tensor has the matrix column by column
	stacked    *location // where else the matrix may be
}

// A partList gathers parts. Their order is that in which random weights are drawn.
type partList []part

func (ps *partList) vector(name string, to *[]float32, size int, mean float64) {
	*ps = append(*ps, part{name: name, shape: []int{size}, vector: to, typical: mean})
}

func (ps *partList) norm(name string, to *[]float32, size int) {
	ps.vector(name+".weight", to, size, 1)
}

// matrix returns the new part, which may be changed until the next is added.
func (ps *partList) matrix(name string, to *Matrix, rows, columns int, gain float64) *part {
	*to = Matrix{Rows: rows, Columns: columns}
	*ps = append(*ps, part{name: name, shape: []int{rows, columns}, matrix: to, typical: gain})
	return &(*ps)[len(*ps)-1]
}

func (ps *partList) linear(name string, to *Matrix, rows, columns int, gain float64, bias bool) {
	ps.matrix(name+".weight", to, rows, columns, gain)
	if bias {
		ps.vector(name+".bias", &to.Bias, rows, 0)
	}
}

func (ps *partList) attention(block string, l *Layer, c *Config) {
	queries, keys := c.Heads*c.HeadDim, c.KVHeads*c.HeadDim
	ps.linear(block+"q_proj", &l.Query, queries, c.Hidden, queryGain, c.QKVBias)
	ps.linear(block+"k_proj", &l.Key, keys, c.Hidden, 1, c.QKVBias)
	ps.linear(block+"v_proj", &l.Value, keys, c.Hidden, 1, c.QKVBias)
	ps.linear(block+"o_proj", &l.Output, c.Hidden, queries, 1, c.OutputBias)
	if c.QKNorm {
		ps.norm(block+"q_norm", &l.QueryNorm, c.HeadDim)
		ps.norm(block+"k_norm", &l.KeyNorm, c.HeadDim)
	}
}

func (ps *partList) mlp(block string, to *MLP, c *Config, width int) {
	ps.linear(block+"gate_proj", &to.Gate, width, c.Hidden, 1, c.MLPBias)
	ps.linear(block+"up_proj", &to.Up, width, c.Hidden, 1, c.MLPBias)
	ps.linear(block+"down_proj", &to.Down, c.Hidden, width, 1, c.MLPBias)
}

// outline returns a model without weights, and the parts that it needs.
func outline(c Config) (*Model, []part) {
	m := &Model{Config: c, Decoder: make([]Layer, c.Layers)}
	var parts partList
	embeddingGain := math.Sqrt(float64(c.Hidden))
	if c.Tied {
		embeddingGain = 1 // or else each token would predict itself
	}
	parts.matrix(embeddingName, &m.Embedding, c.Vocab, c.Hidden, embeddingGain)
	parts.norm("model.norm", &m.FinalNorm, c.Hidden)
	if !c.Tied {
		parts.matrix(headName, &m.Head, c.Vocab, c.Hidden, 1)
	}
	for i := range m.Decoder {
		l, layer := &m.Decoder[i], fmt.Sprintf("model.layers.%d.", i)
		parts.norm(layer+"input_layernorm", &l.AttentionNorm, c.Hidden)
		if c.MLA != nil {
			parts.latentAttention(layer+"self_attn.", l, &c)
		} else {
			parts.attention(layer+"self_attn.", l, &c)
		}
		parts.norm(layer+"post_attention_layernorm", &l.MLPNorm, c.Hidden)
		if c.MoE != nil && slices.Contains(c.MoE.Layers, i) {
			l.Experts = parts.experts(layer, &c)
		} else {
			parts.mlp(layer+"mlp.", &l.MLP, &c, c.Intermediate)
		}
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
