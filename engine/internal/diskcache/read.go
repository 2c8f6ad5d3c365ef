package diskcache

import (
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/tmbench/tmbench/engine/internal/blockindex"
)

// The most bytes in one read and in all that are open, unless one block is larger.
const (
	readBytes     = 64 << 20
	openReadBytes = 4 * readBytes
)

// A Read fetches consecutive blocks of a prompt.
type Read struct {
	Keys []blockindex.Key

	store        *Store
	blocks       [][]byte
	took         time.Duration
	done, closed bool
}

// Read starts on the first keys, as many as make one read. It returns nil while
// too many others are open.
func (s *Store) Read(keys []blockindex.Key) *Read {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.readBytes >= openReadBytes {
		return nil
	}
	most := max(1, readBytes/max(1, s.settings.SavedBytes))
	r := &Read{Keys: keys[:min(most, len(keys))], store: s}
	s.readBytes += len(r.Keys) * s.settings.SavedBytes
	s.reads = append(s.reads, r)
	s.work.Broadcast()
	return r
}

// Result returns the blocks before the first that was missing or damaged, and the
// time that reading them took. It reports false until then. While the disk
// hangs it returns none.
//
// The blocks are memory of the read's own, so one that ends late can overwrite nothing.
func (r *Read) Result() (blocks [][]byte, took time.Duration, done bool) {
	r.store.mu.Lock()
	defer r.store.mu.Unlock()
	return r.blocks, r.took, r.done || r.store.overdue > 0
}

// Close ends a read, done or not. It must be called once.
func (r *Read) Close() {
	s := r.store
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.readBytes >= openReadBytes {
		s.settings.Wake()
	}
	s.readBytes -= len(r.Keys) * s.settings.SavedBytes
	s.reads, r.closed = slices.DeleteFunc(s.reads, func(other *Read) bool { return other == r }), true
}

// read holds the lock, except within readBlock.
func (s *Store) read() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for !s.closed {
		if len(s.reads) == 0 {
			s.work.Wait()
			continue
		}
		r, began := s.reads[0], time.Now()
		s.reads = slices.Delete(s.reads, 0, 1)
		var blocks [][]byte
		for _, k := range r.Keys {
			block, ok := s.readBlock(k)
			if !ok || r.closed || s.closed {
				break
			}
			blocks = append(blocks, block)
		}
		r.blocks, r.took, r.done = blocks, time.Since(began), true
		s.settings.Wake()
	}
}

func (s *Store) readBlock(k blockindex.Key) ([]byte, bool) {
	slot, ok := s.index.Find(k)
	if !ok {
		return nil, false
	}
	if w := s.unwritten[slot]; w != nil {
		return w.Data, true
	}
	want := s.sums[slot]
	var block []byte
	var sound bool
	s.unlocked(func() {
		block = make([]byte, s.settings.SavedBytes)
		n, _ := s.folder.file.ReadAt(block, s.geometry.block(slot)) // any failure leaves it short
		sound = n == len(block) && xxhash.Sum64(block) == want
	})
	switch now, ok := s.index.Find(k); {
	case !ok || now != slot || s.unwritten[slot] != nil: // the slot was given to another block meanwhile
	case sound:
		s.sound[slot] = true
	default:
		s.index.Remove(slot)
		s.changed(slot)
		s.stats.BadOnRead++
		clear(s.sound) // damage seldom stops at one block
	}
	return block, sound
}
