package cpu

import (
	"fmt"
	"math"

	"github.com/tmbench/tmbench/engine/internal/backend"
	"github.com/tmbench/tmbench/engine/internal/bf16"
	"github.com/tmbench/tmbench/engine/internal/kernels"
	"github.com/tmbench/tmbench/engine/internal/kvformat"
	"github.com/tmbench/tmbench/engine/internal/model"
	"github.com/tmbench/tmbench/engine/internal/offheap"
)

// mixWidth is what Mix needs a value's length to be a multiple of. The heads of
// real models are; others are padded.
const mixWidth = 32

// kvPool is the memory of the KV blocks. Each KV head of each layer has
// a plane of keys and a plane of values, so that attention over neighbouring
// blocks reads straight ahead.
//
// Within a block of bf16, keys are the columns of panels for Dot, and values are
// vectors for Mix. The narrower types are in quantised.go. With MLA a layer has only one
// plane, of the vectors that latent.go describes.
type kvPool struct {
	backend.Pool
	words       []uint32
	kvHeads     int
	format      kvformat.Format
	pairs       int // words in one key or value, in bf16
	vectorBytes int // of one key or value, as it is stored
	planeWords  int
}

// kvHead is the planes of one KV head of one layer.
type kvHead struct{ keys, values []uint32 }

// TokenBytes returns the size of a token's keys and values in the pool.
func TokenBytes(c model.Config, t kvformat.Type) int64 {
	planes, width := poolShape(c)
	return int64(planes) * int64(t.Bytes(width))
}

// poolShape returns the number of planes, and of elements that a token has in each.
func poolShape(c model.Config) (planes, width int) {
	planes, width = 2*c.Layers*c.KVHeads, c.HeadDim
	if c.MLA != nil {
		planes, width = c.Layers, c.MLA.Rank+c.HeadDim
	}
	return planes, ceilDiv(width, mixWidth) * mixWidth
}

func newKVPool(c model.Config, shape backend.Pool, f kvformat.Format) (*kvPool, error) {
	if err := CheckKV(c, f.Type); err != nil {
		return nil, err
	}
	planes, width := poolShape(c)
	p := &kvPool{Pool: shape, kvHeads: c.KVHeads, format: f, pairs: width / 2, vectorBytes: f.Type.Bytes(width)}
	bytes := float64(planes) * (float64(shape.Tokens())*float64(p.vectorBytes) + 4*kernels.PanelWidth)
	if bytes > math.MaxInt/2 {
		return nil, fmt.Errorf("a KV cache of %.0f MiB is more than this machine can address", bytes/(1<<20))
	}
	// A block's last panel is read whole even where the block ends sooner.
	p.planeWords = ceilDiv(shape.Tokens()*p.vectorBytes, 4) + kernels.PanelWidth
	var err error
	if p.words, err = offheap.Reserve(planes * p.planeWords); err != nil {
		return nil, fmt.Errorf("cannot reserve %.0f MiB for the KV cache: %w", bytes/(1<<20), err)
	}
	return p, nil
}

func (p *kvPool) packed() bool { return p.format.Type != kvformat.BF16 }

func (p *kvPool) head(layer, head int) kvHead {
	planes := p.words[2*(layer*p.kvHeads+head)*p.planeWords:]
	return kvHead{planes[:p.planeWords], planes[p.planeWords:][:p.planeWords]}
}

func (p *kvPool) offset(b backend.Block) int { return int(b) * p.BlockTokens * p.pairs }

func (p *kvPool) store(h kvHead, table []backend.Block, position int, key, value []float32) {
	block, slot := p.offset(table[position/p.BlockTokens]), position%p.BlockTokens
	keys, values := h.keys[block+slot:], h.values[block+slot*p.pairs:]
	for i := range len(key) / 2 {
		keys[i*p.BlockTokens] = bf16.Pair(bf16.From(key[2*i]), bf16.From(key[2*i+1]))
	}
	for i, low := range value[:min(p.pairs, len(value))] {
		var high float32
		if p.pairs+i < len(value) {
			high = value[p.pairs+i]
		}
		values[i] = bf16.Pair(bf16.From(low), bf16.From(high))
	}
}

// locate appends the places, in any plane, of a sequence's first n positions.
func (p *kvPool) locate(panels []kernels.Panel, runs []kernels.Run, table []backend.Block, n int) ([]kernels.Panel, []kernels.Run) {
	for i, b := range table[:p.BlocksFor(n)] {
		first := i * p.BlockTokens
		offset, count := p.offset(b), min(p.BlockTokens, n-first)
		runs = append(runs, kernels.Run{Offset: offset, Count: count})
		for slot := 0; slot < count; slot += kernels.PanelWidth {
			panels = append(panels, kernels.Panel{Offset: offset + slot, Column: first + slot})
		}
	}
	return panels, runs
}
