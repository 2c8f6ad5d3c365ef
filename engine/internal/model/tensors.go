package model

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"strings"

	"github.com/tmbench/tmbench/engine/internal/safetensors"
)

// A location is where in a checkpoint a matrix may be: in a tensor, after so many elements.
type location struct {
	name  string
	shape []int
	skip  int64
}

// locate points each part at its stacked tensor, if the checkpoint has that.
func locate(parts []part, tensors map[string]safetensors.Tensor) {
	for i := range parts {
		p := &parts[i]
		if p.stacked == nil {
			continue
		}
		if _, found := tensors[p.stacked.name]; found {
			p.name, p.shape, p.skip = p.stacked.name, p.stacked.shape, p.stacked.skip
		}
	}
}

// dropMTP forgets the layers for multi-token prediction that follow the decoder's in
// DeepSeek V3. They only draft tokens, and are known by a tensor that no other layer has.
func dropMTP(tensors map[string]safetensors.Tensor, layers int) {
	for i := layers; ; i++ {
		layer := fmt.Sprintf("model.layers.%d.", i)
		if _, found := tensors[layer+"eh_proj.weight"]; !found {
			return
		}
		maps.DeleteFunc(tensors, func(name string, _ safetensors.Tensor) bool { return strings.HasPrefix(name, layer) })
	}
}

// data returns the part's elements, row by row, from a tensor that matches it.
func (p part) data(t safetensors.Tensor) (io.Reader, error) {
	if p.matrix == nil {
		return t.Data(), nil
	}
	rows, columns, size := p.matrix.Rows, p.matrix.Columns, t.ElementBytes()
	section := io.NewSectionReader(t.Data(), p.skip*int64(size), int64(rows)*int64(columns)*int64(size))
	if !p.transposed {
		return section, nil
	}
	stored, turned := make([]byte, section.Size()), make([]byte, section.Size())
	if _, err := io.ReadFull(section, stored); err != nil {
		return nil, err
	}
	for row := range rows {
		for column := range columns {
			copy(turned[(row*columns+column)*size:][:size], stored[(column*rows+row)*size:])
		}
	}
	return bytes.NewReader(turned), nil
}
