package model

import "github.com/tmbench/tmbench/engine/internal/kernels"

// Precision says how a model's matrices are kept in memory.
type Precision int

// The integer precisions are quantised row by row as the weights are read, so the
// checkpoint's own numbers are never all in memory. Only the CPU back end runs them.
const (
	AsStored Precision = iota
	Int8
	// Int4 leaves in Int8 the matrices that lose most to rounding: the embedding, the head
	// and attention's values.
	Int4
)

// Precisions has the values of --weight-dtype. The empty one is the default.
var Precisions = map[string]Precision{"": AsStored, "int8": Int8, "int4": Int4}

func (p Precision) String() string { return [...]string{"as stored", "int8", "int4"}[p] }

// apply sets the format of each matrix that the precision changes.
func (p Precision) apply(m *Model, parts []part) {
	if p == AsStored {
		return
	}
	sensitive := map[*Matrix]bool{&m.Embedding: true, &m.Head: true}
	for i := range m.Decoder {
		l := &m.Decoder[i]
		sensitive[&l.Value] = true
		if l.Latent != nil {
			sensitive[&l.Latent.Down] = true
		}
	}
	for _, part := range parts {
		switch {
		case part.matrix == nil || part.exact:
		case p == Int8 || sensitive[part.matrix]:
			part.matrix.Format = kernels.Int8
		default:
			part.matrix.Format = kernels.Int4
		}
	}
}
