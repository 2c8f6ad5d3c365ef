package model

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/tmbench/tmbench/engine/internal/bf16"
	"github.com/tmbench/tmbench/engine/internal/kernels"
	"github.com/tmbench/tmbench/engine/internal/tokenizer"
)

// Builtin returns the model that needs no download. It is small enough for two
// cores to run a benchmark in seconds, and large enough that computing a prompt
// costs far more than sending it.
func Builtin() *Model { return BuiltinAs(AsStored) }

// BuiltinAs is Builtin in a precision.
func BuiltinAs(precision Precision) *Model {
	return RandomAs(Config{
		Layers: 4, Hidden: 128, Intermediate: 384,
		Heads: 4, KVHeads: 1, HeadDim: 32,
		Vocab: tokenizer.Vocabulary, Context: 1 << 20, EOS: []int{int(tokenizer.EOS)},
		RopeTheta: 10000, NormEpsilon: 1e-5,
	}, 1, precision)
}

// Random returns a small model with bf16 weights drawn from seed, the same on
// any machine.
func Random(c Config, seed uint64) *Model { return RandomAs(c, seed, AsStored) }

// RandomAs is Random in a precision.
func RandomAs(c Config, seed uint64, precision Precision) *Model {
	m, parts := outline(c)
	precision.apply(m, parts)
	m.allot(parts, &arena{make([]uint32, int(arenaWords(parts)))})
	draw(parts, seed)
	return m
}

// Hollow returns a model whose matrices have a shape and no Words. It tells what
// room a model needs, and a GPU can fill one in by itself to be timed.
func Hollow(c Config) *Model {
	m, parts := outline(c)
	vectors := slices.DeleteFunc(parts, func(p part) bool { return p.vector == nil })
	m.allot(vectors, &arena{})
	draw(vectors, 1)
	return m
}

func draw(parts []part, seed uint64) {
	source := rand.NewPCG(seed, 0)
	uniform := func() float32 { return float32(int32(source.Uint64()>>32)) / (1 << 31) }
	for _, p := range parts {
		if p.vector != nil {
			for i := range *p.vector {
				(*p.vector)[i] = bf16.From(float32(p.typical) + uniform()/8).Float()
			}
			continue
		}
		// A gain of 1 gives outputs the variance of the inputs.
		m, setRow := p.matrix, p.matrix.rowSetter(kernels.BF16)
		bound, raw := float32(p.typical*math.Sqrt(3/float64(m.Columns))), make([]byte, 2*m.Columns)
		for row := range m.Rows {
			for k := range m.Columns {
				binary.LittleEndian.PutUint16(raw[2*k:], uint16(bf16.From(bound*uniform())))
			}
			setRow(row, raw)
		}
	}
}
