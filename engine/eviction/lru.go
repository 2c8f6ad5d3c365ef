// Package eviction decides which idle block a full prefix cache gives up. It
// imports nothing of the engine, so that a trace can be replayed offline
// through the very policy that serves requests.
package eviction

// LRU orders idle blocks by when they were last released. The zero value is
// empty and ready to use.
//
// A block is useless without the blocks before it, so leaves must go first. LRU
// needs no view of the tree for that: every use of a block is also a use of its
// ancestors, and Release makes each of them younger than its descendants.
type LRU[K comparable] struct {
	entries        map[K]*entry[K]
	oldest, newest *entry[K]
}

type entry[K comparable] struct {
	block        K
	older, newer *entry[K]
}

// Len returns the number of idle blocks.
func (l *LRU[K]) Len() int { return len(l.entries) }

// Release marks consecutive blocks of one prompt, given from head to tail, as
// idle and just used. The prompt will lose its tail before its head.
func (l *LRU[K]) Release(blocks ...K) {
	if l.entries == nil {
		l.entries = map[K]*entry[K]{}
	}
	for i := len(blocks) - 1; i >= 0; i-- {
		l.Pin(blocks[i])
		e := &entry[K]{block: blocks[i], older: l.newest}
		if l.newest == nil {
			l.oldest = e
		} else {
			l.newest.newer = e
		}
		l.newest = e
		l.entries[e.block] = e
	}
}

// Pin keeps a block from being evicted until it is released again.
func (l *LRU[K]) Pin(block K) {
	e, ok := l.entries[block]
	if !ok {
		return
	}
	delete(l.entries, block)
	if e.older == nil {
		l.oldest = e.newer
	} else {
		e.older.newer = e.newer
	}
	if e.newer == nil {
		l.newest = e.older
	} else {
		e.newer.older = e.older
	}
}

// Evict forgets the block that has been idle longest and returns it. It
// reports false when no block is idle.
func (l *LRU[K]) Evict() (block K, ok bool) {
	if l.oldest == nil {
		return block, false
	}
	block = l.oldest.block
	l.Pin(block)
	return block, true
}
