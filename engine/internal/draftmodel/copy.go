package draftmodel

import (
	"errors"
	"fmt"

	"github.com/tmbench/tmbench/engine/internal/backend"
)

// Restore implements backend.Copier. A Pair's saved form is the target's alone, as a
// prefill process with no draft model sends it.
func (p *Pair) Restore(blocks []backend.Block, from [][]byte) error {
	for _, b := range blocks {
		clear(p.marksOf(b))
	}
	return p.Model.Restore(blocks, from)
}

func (p *Pair) marksOf(b backend.Block) []byte {
	return p.marks[int(b)*p.pool.BlockTokens:][:p.pool.BlockTokens]
}

// Offloaded is a Pair whose saved blocks hold the target's KV, the draft model's and
// the marks. A conversation that comes back from host memory or disk then has nothing to
// catch up on.
type Offloaded struct {
	*Pair
	Identity [32]byte // of the draft model's weights, where blocks outlive the process
}

// BlockBytes implements backend.Copier.
func (o Offloaded) BlockBytes() (size, saved int) {
	_, target := o.Model.BlockBytes()
	_, draft := o.draft.BlockBytes()
	size = target + draft + o.pool.BlockTokens
	return size, size
}

// Layout implements backend.Copier.
func (o Offloaded) Layout() string {
	return fmt.Sprintf("%s draft-1 %x %s", o.Model.Layout(), o.Identity, o.draft.Layout())
}

// Save implements backend.Copier.
func (o Offloaded) Save(blocks []backend.Block, to [][]byte) error {
	target, draft, marks := o.split(to)
	for i, b := range blocks {
		copy(marks[i], o.marksOf(b))
	}
	return errors.Join(o.Model.Save(blocks, target), o.draft.Save(blocks, draft))
}

// Restore implements backend.Copier.
func (o Offloaded) Restore(blocks []backend.Block, from [][]byte) error {
	target, draft, marks := o.split(from)
	for i, b := range blocks {
		copy(o.marksOf(b), marks[i])
	}
	return errors.Join(o.Model.Restore(blocks, target), o.draft.Restore(blocks, draft))
}

func (o Offloaded) split(saved [][]byte) (target, draft, marks [][]byte) {
	_, targetBytes := o.Model.BlockBytes()
	_, draftBytes := o.draft.BlockBytes()
	for _, block := range saved {
		target = append(target, block[:targetBytes])
		draft = append(draft, block[targetBytes:][:draftBytes])
		marks = append(marks, block[targetBytes+draftBytes:])
	}
	return target, draft, marks
}
