package diskcache

import (
	"maps"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/tmbench/tmbench/engine/internal/blockindex"
)

const (
	// The most that waits to be written, unless one block is larger.
	queueBytes  = 128 << 20
	queueBlocks = 1 << 14
	// regrow is how long a full disk is left alone before it is tried again.
	regrow = time.Minute
)

// A Write is a slot that waits for its block.
type Write struct {
	// Data is to be filled before Commit. A Read may return it even sooner, so
	// whoever fills it must do so before using what was read.
	Data []byte
	slot int
}

// Busy reports whether the queue of writes is full.
func (s *Store) Busy() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.stats.Queued >= queueBlocks || s.stats.Queued*s.settings.SavedBytes >= queueBytes
}

// Reserve finds a slot for a block, and must be followed by Commit. It returns
// nil if the block has one, or is worth less than all that a full store holds.
// The caller keeps the queue bounded by asking Busy first.
func (s *Store) Reserve(e blockindex.Entry) *Write {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.fullSince.IsZero() && time.Since(s.fullSince) >= regrow {
		s.index.Resize(s.settings.Slots())
		s.fullSince = time.Time{}
	}
	if _, ok := s.index.Find(e.Key); ok {
		return nil
	}
	slot, ok := s.index.Put(e)
	if !ok {
		return nil
	}
	w := &Write{Data: make([]byte, s.settings.SavedBytes), slot: slot}
	if s.settings.InMemory {
		s.stats.Written++
		return w
	}
	s.unwritten[slot] = w
	s.stats.Queued++
	return w
}

// Commit queues writes whose Data is filled.
func (s *Store) Commit(writes ...*Write) {
	if s.settings.InMemory {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.writes = append(s.writes, writes...)
	s.work.Broadcast()
}

// write holds the lock, except within change.
func (s *Store) write() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		switch {
		case len(s.resets) > 0:
			s.empty()
		case len(s.writes)+len(s.stale) > 0:
			s.writeRound()
		case s.closed:
			return
		default:
			s.work.Wait()
		}
	}
}

// writeRound is short, so that a kill loses few of the blocks that were written.
func (s *Store) writeRound() {
	taken := 0
	for ; taken < groupSlots && len(s.writes) > 0 && len(s.resets) == 0; taken++ {
		w := s.writes[0]
		s.writes[0], s.writes = nil, s.writes[1:]
		s.writeBlock(w)
	}
	for _, group := range slices.Sorted(maps.Keys(s.stale)) {
		s.writePage(group)
	}
	s.stats.Queued -= taken
	if taken > 0 {
		s.settings.Wake()
	}
}

// change runs what changes the file without the lock, and warns if it fails.
func (s *Store) change(io func() error) (err error) {
	s.unlocked(func() {
		err = io()
		if err != nil {
			s.warn(err)
		}
	})
	return err
}

func (s *Store) empty() {
	s.emptying, s.resets, s.grown = s.resets, nil, 0
	err := s.change(func() error { return s.folder.file.Truncate(headerBytes) })
	answer(s.emptying, err)
	s.emptying = nil
}

func (s *Store) writeBlock(w *Write) {
	if s.unwritten[w.slot] != w { // it expired, or lost its slot
		return
	}
	var sum uint64
	err := s.change(func() error {
		sum = xxhash.Sum64(w.Data)
		if err := s.grow(w.slot); err != nil {
			return err
		}
		_, err := s.folder.file.WriteAt(w.Data, s.geometry.block(w.slot))
		return err
	})
	if err == nil {
		s.grown = max(s.grown, w.slot+1)
	}
	if s.unwritten[w.slot] != w {
		return
	}
	delete(s.unwritten, w.slot)
	if err == nil {
		s.sums[w.slot], s.sound[w.slot] = sum, true
		s.stats.Written++
		s.changed(w.slot)
		return
	}
	s.stats.FailedWrites++
	s.index.Remove(w.slot)
	if w.slot >= s.grown {
		s.index.Resize(s.grown)
		s.fullSince = time.Now()
		maps.DeleteFunc(s.unwritten, func(slot int, _ *Write) bool { return slot >= s.grown })
	}
}

// grow makes room for a slot past the file's end. A new group's page comes first,
// or a disk that filled up could hold blocks that nothing describes.
func (s *Store) grow(slot int) error {
	if slot < s.grown {
		return nil
	}
	if err := s.folder.leave(s.settings.Size - s.geometry.size(slot+1)); err != nil {
		return err
	}
	if s.grown == 0 { // the disk may have been full at the start
		if _, err := s.folder.file.WriteAt(header(s.settings.Identity), 0); err != nil {
			return err
		}
	}
	if group := slot / groupSlots; group*groupSlots >= s.grown {
		_, err := s.folder.file.WriteAt(make([]byte, pageBytes), s.geometry.page(group))
		return err
	}
	return nil
}

func (s *Store) writePage(group int) {
	delete(s.stale, group)
	if group*groupSlots >= s.grown {
		return
	}
	page := make([]byte, pageBytes)
	for i := range groupSlots {
		slot := group*groupSlots + i
		if e, ok := s.index.At(slot); ok && s.unwritten[slot] == nil {
			putEntry(page[i*entryBytes:], e, s.sums[slot])
		}
	}
	_ = s.change(func() error { // its blocks still serve until a restart
		_, err := s.folder.file.WriteAt(page, s.geometry.page(group))
		return err
	})
}

func (s *Store) warn(err error) {
	if !s.warned {
		s.warned = true
		s.settings.Warn(err)
	}
}
