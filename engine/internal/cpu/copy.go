package cpu

import (
	"encoding/binary"
	"fmt"
	"unsafe"

	"github.com/tmbench/tmbench/engine/internal/backend"
)

var _ backend.Copier = (*Backend)(nil)

// BlockBytes implements backend.Copier.
func (b *Backend) BlockBytes() (size, saved int) {
	size = b.pool.planes() * len(b.pool.part(0, 0))
	return size, size
}

// Layout implements backend.Copier. Disk caches outlive a build, so a change to
// what the pool holds must change the name.
func (b *Backend) Layout() string {
	order := binary.NativeEndian.AppendUint16(nil, 0x0201)
	name := "cpu-1"
	if b.config.MLA != nil {
		name = "cpu-latent-1"
	}
	return fmt.Sprintf("%s %s order=%x planes=%d words=%d", name, b.pool.format, order, b.pool.planes(), b.pool.pairs)
}

// Save implements backend.Copier.
func (b *Backend) Save(blocks []backend.Block, to [][]byte) error {
	b.eachPart(blocks, to, func(pool, saved []byte) { copy(saved, pool) })
	return nil
}

// Restore implements backend.Copier.
func (b *Backend) Restore(blocks []backend.Block, from [][]byte) error {
	b.eachPart(blocks, from, func(pool, saved []byte) { copy(pool, saved) })
	return nil
}

// eachPart pairs a block's part of each plane with its place in the saved form,
// where they follow each other.
func (b *Backend) eachPart(blocks []backend.Block, saved [][]byte, transfer func(pool, saved []byte)) {
	for i, block := range blocks {
		for plane := range b.pool.planes() {
			part := b.pool.part(plane, block)
			transfer(part, saved[i][plane*len(part):][:len(part)])
		}
	}
}

func (p *kvPool) planes() int { return len(p.words) / p.planeWords }

// part returns the memory of a block in one plane.
func (p *kvPool) part(plane int, b backend.Block) []byte {
	size := p.BlockTokens * p.vectorBytes
	return unsafe.Slice((*byte)(unsafe.Pointer(&p.words[plane*p.planeWords])), 4*p.planeWords)[int(b)*size:][:size]
}
