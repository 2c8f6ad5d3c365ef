package model

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/maphash"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/tmbench/tmbench/engine/internal/kernels"
	"github.com/tmbench/tmbench/engine/internal/safetensors"
)

var formats = map[string]kernels.Format{"BF16": kernels.BF16, "F16": kernels.F16, "F32": kernels.F32}

// Load reads the model in a Hugging Face folder. With dummy it reads only the
// configuration, and draws bf16 weights from a fixed seed.
func Load(dir string, dummy bool) (*Model, error) {
	c, err := ReadConfig(dir)
	if err != nil {
		return nil, err
	}
	m, parts := outline(c)
	var tensors map[string]safetensors.Tensor
	if !dummy {
		checkpoint, err := safetensors.Open(dir)
		if err != nil {
			return nil, err
		}
		defer checkpoint.Close()
		tensors = checkpoint.Tensors
		dropMTP(tensors, c.Layers)
		locate(parts, tensors)
		if err := match(dir, parts, tensors); err != nil {
			return nil, err
		}
	}
	a, err := reserve(parts)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", dir, err)
	}
	m.allot(parts, a)
	if dummy {
		draw(parts, 1)
		return m, nil
	}
	buffer := bufio.NewReaderSize(nil, 256<<10)
	for _, p := range parts {
		t := tensors[p.name]
		data, err := p.data(t)
		if err == nil {
			buffer.Reset(data)
			err = p.read(buffer, formats[t.Type])
		}
		if err != nil {
			return nil, fmt.Errorf("%s: tensor %q: %w", t.File, p.name, err)
		}
	}
	return m, nil
}

// match sets the format of each matrix. Every part must have its tensor and every
// tensor its part, since one that went unused would change the answers unseen.
func match(dir string, parts []part, tensors map[string]safetensors.Tensor) error {
	unused := maps.Clone(tensors)
	for _, p := range parts {
		t, ok := tensors[p.name]
		if !ok {
			return fmt.Errorf("%s: the weights lack tensor %q, which config.json calls for", dir, p.name)
		}
		format, ok := formats[t.Type]
		if !ok {
			return fmt.Errorf("%s: tensor %q is of type %q; only BF16, F16 and F32 are supported", t.File, p.name, t.Type)
		}
		if !slices.Equal(t.Shape, p.shape) {
			return fmt.Errorf("%s: tensor %q has shape %v, but config.json calls for %v", t.File, p.name, t.Shape, p.shape)
		}
		if p.matrix != nil {
			p.matrix.Format = format
		}
		delete(unused, p.name)
	}
	for _, name := range slices.Sorted(maps.Keys(unused)) {
		switch t := unused[name]; {
		case strings.HasSuffix(name, ".rotary_emb.inv_freq"): // old checkpoints store what the config implies
		case name != headName:
			return fmt.Errorf("%s: tensor %q has no place in the model that config.json describes", t.File, name)
		case !sameData(t, tensors[embeddingName]):
			return fmt.Errorf("%s: tensor %q differs from the embedding, though config.json has tie_word_embeddings", t.File, name)
		}
	}
	return nil
}

func sameData(a, b safetensors.Tensor) bool {
	var first, second maphash.Hash
	second.SetSeed(first.Seed())
	_, errA := io.Copy(&first, a.Data())
	_, errB := io.Copy(&second, b.Data())
	return errA == nil && errB == nil && first.Sum64() == second.Sum64()
}

func (p part) read(r io.Reader, format kernels.Format) error {
	m := p.matrix
	if m == nil {
		// A vector is read as a matrix of one row, with a zero to make an odd length even.
		m = &Matrix{Rows: 1, Columns: p.shape[0] + p.shape[0]%2, Format: format}
		r = io.MultiReader(r, bytes.NewReader(make([]byte, p.shape[0]%2*4)))
		m.Words = make([]uint32, m.PanelWords())
	}
	raw := make([]byte, 4*m.PanelWords()/kernels.PanelWidth)
	for row := range m.Rows {
		if _, err := io.ReadFull(r, raw); err != nil {
			return err
		}
		if !finite(raw, format) {
			return fmt.Errorf("row %d holds a NaN or an infinity", row)
		}
		m.setRow(row, raw)
	}
	if p.vector != nil {
		even := make([]float32, m.Columns)
		m.AddRow(even, 0)
		copy(*p.vector, even)
	}
	return nil
}

// finite reports whether no element has every bit of its exponent set.
func finite(raw []byte, format kernels.Format) bool {
	// The exponents in a word. An F32 has only one.
	var low, high uint32 = 0x7f80_0000, 0x7f80_0000
	switch format {
	case kernels.BF16:
		low = 0x7f80
	case kernels.F16:
		low, high = 0x7c00, 0x7c00_0000
	}
	for ; len(raw) >= 4; raw = raw[4:] {
		if word := binary.LittleEndian.Uint32(raw); word&low == low || word&high == high {
			return false
		}
	}
	return true
}
