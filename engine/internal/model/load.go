package model

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"fmt"
	"hash/maphash"
	"io"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/tmbench/tmbench/engine/internal/kernels"
	"github.com/tmbench/tmbench/engine/internal/safetensors"
)

var formats = map[string]kernels.Format{"BF16": kernels.BF16, "F16": kernels.F16, "F32": kernels.F32}

// Load reads the model in a Hugging Face folder. With dummy it reads only the
// configuration, and draws bf16 weights from a fixed seed.
func Load(dir string, dummy bool) (*Model, error) { return LoadAs(dir, dummy, AsStored) }

// LoadAs is Load in a precision.
func LoadAs(dir string, dummy bool, precision Precision) (*Model, error) {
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
	precision.apply(m, parts)
	a, err := reserve(parts)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", dir, err)
	}
	m.allot(parts, a)
	if dummy {
		draw(parts, 1)
		return m, nil
	}
	if err := readAll(parts, tensors); err != nil {
		return nil, err
	}
	return m, nil
}

// readAll uses every core, since quantising takes longer than reading. Of several
// errors it returns the first part's.
func readAll(parts []part, tensors map[string]safetensors.Tensor) error {
	errs := make([]error, len(parts))
	var next atomic.Int64
	var readers sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		readers.Go(func() {
			buffer := bufio.NewReaderSize(nil, 256<<10)
			for i := next.Add(1) - 1; i < int64(len(parts)); i = next.Add(1) - 1 {
				p, t := parts[i], tensors[parts[i].name]
				data, err := p.data(t)
				if err == nil {
					buffer.Reset(data)
					err = p.read(buffer, formats[t.Type])
				}
				if err != nil {
					errs[i] = fmt.Errorf("%s: tensor %q: %w", t.File, p.name, err)
					next.Store(int64(len(parts)))
				}
			}
		})
	}
	readers.Wait()
	return cmp.Or(errs...)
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

func (p part) read(r io.Reader, stored kernels.Format) error {
	rows, columns := 1, p.shape[0]
	set := func(_ int, raw []byte) { stored.Decode(*p.vector, raw) }
	if m := p.matrix; m != nil {
		rows, columns, set = m.Rows, m.Columns, m.rowSetter(stored)
	}
	size := columns * stored.Bytes()
	raw := make([]byte, size+size%4) // finite reads whole words
	for row := range rows {
		if _, err := io.ReadFull(r, raw[:size]); err != nil {
			return err
		}
		if !finite(raw, stored) {
			return fmt.Errorf("row %d holds a NaN or an infinity", row)
		}
		set(row, raw)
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
