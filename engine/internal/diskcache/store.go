// Package diskcache keeps KV blocks in a folder, from one run of an engine to the next.
//
// Each model has one file of equal slots, which grows to the size allowed and is
// then reused. Its index is in memory, and two goroutines do all reading and
// writing, so only Open and Close wait for the disk. Whatever is wrong with a
// block makes it a miss, and while the disk hangs every block is one.
package diskcache

import (
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/tmbench/tmbench/engine/internal/blockindex"
)

// Settings describe a store.
type Settings struct {
	Dir  string
	Size int64 // for the files of all models together
	// Identity stands for the model and the form of its blocks. Every key must
	// descend from it.
	Identity blockindex.Key
	// A block counts as BlockBytes against Size, and has SavedBytes. They differ
	// in a simulation.
	BlockBytes, SavedBytes int
	// InMemory keeps only the index, for virtual time. The store starts empty, touches no file, and is never read.
	InMemory bool

	Wake func()          // called when a read is done, or a refused one may be tried again
	Warn func(error)     // called for the first write that fails
	Hung func(bool)      // called when the disk hangs, and when it recovers; may be nil
	Wrap func(File) File // lets a test make the disk slow or full; may be nil
}

// Slots returns how many blocks fit.
func (s Settings) Slots() int { return int(min(geometry(s.BlockBytes).slots(s.Size), math.MaxInt32)) }

// Stats count blocks.
type Stats struct {
	Blocks, Slots                    int
	Queued                           int // not on disk yet
	Written, FailedWrites, BadOnRead int

	Hung  bool
	Hangs int // how many times it has been
}

// A Store may be used from any goroutine.
type Store struct {
	settings Settings
	geometry geometry
	folder   *folder
	workers  sync.WaitGroup
	// grown is how many slots the file has. Once Open returns it is the writer's.
	grown  int
	warned bool

	mu        sync.Mutex // guards the rest, and is never held for I/O
	work      *sync.Cond
	index     *blockindex.Index
	sums      map[int]uint64 // of the block in each slot
	sound     map[int]bool   // the slots that were written or read whole since the start, and since the last damage
	unwritten map[int]*Write
	stale     map[int]bool // the groups whose page is behind the index
	writes    []*Write
	reads     []*Read
	resets    []chan error
	emptying  []chan error // the resets that the writer is at
	overdue   int          // operations that are past the Timeout
	readBytes int
	fullSince time.Time // zero unless the index was shrunk to what the disk had room for
	stats     Stats
	closed    bool
}

// Open locks a folder, making it if need be, and reads the index of the model's file.
func Open(s Settings) (*Store, error) {
	if s.Slots() == 0 {
		return nil, fmt.Errorf("a size of %d bytes holds no block; one needs %d", s.Size, geometry(s.BlockBytes).size(1))
	}
	if s.InMemory {
		st := &Store{settings: s}
		st.forget()
		return st, nil
	}
	f, err := openFolder(s.Dir, s.Identity)
	if err != nil {
		return nil, err
	}
	if s.Wrap != nil {
		f.file = s.Wrap(f.file)
	}
	st := &Store{settings: s, geometry: geometry(s.SavedBytes), folder: f}
	st.work = sync.NewCond(&st.mu)
	if err := st.load(); err != nil {
		return nil, errors.Join(err, f.close())
	}
	st.workers.Go(st.write)
	st.workers.Go(st.read)
	return st, nil
}

func (s *Store) load() error {
	f, now := s.folder, time.Now().UnixNano()
	s.grown = int(min(s.geometry.slots(f.length), int64(s.settings.Slots())))
	length := s.geometry.size(s.grown)
	if f.length > length {
		if err := f.file.Truncate(length); err != nil {
			return err
		}
	}
	if err := f.leave(s.settings.Size - length); err != nil {
		return err
	}
	if _, err := f.file.WriteAt(header(s.settings.Identity), 0); err != nil {
		s.warn(err) // a full disk is no reason not to serve
	}

	s.forget()
	entries, page := make([]blockindex.Entry, s.grown), make([]byte, pageBytes)
	for slot := range entries {
		if slot%groupSlots == 0 {
			n, _ := f.file.ReadAt(page, s.geometry.page(slot/groupSlots)) // what cannot be read is empty
			clear(page[n:])
		}
		entries[slot], s.sums[slot] = parseEntry(page[slot%groupSlots*entryBytes:])
		entries[slot].Used = min(entries[slot].Used, now) // the clock may have been set back
	}
	s.index = blockindex.New(s.settings.Slots(), entries)
	return nil
}

func (s *Store) forget() {
	s.index, s.fullSince = blockindex.New(s.settings.Slots(), nil), time.Time{}
	s.sums, s.sound, s.unwritten, s.stale = map[int]uint64{}, map[int]bool{}, map[int]*Write{}, map[int]bool{}
}

// Has reports whether a block can be read now. It may yet prove damaged.
func (s *Store) Has(k blockindex.Key) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, ok := s.index.Find(k)
	return ok && s.overdue == 0
}

// Recomputed forgets the copy of a block that has just been computed again, unless that copy
// is known to be sound. The caller then writes the block as any new one.
//
// A read stops at the first bad block of a prompt, and never sees those behind it. Were they
// trusted, each request would mend only one, and miss again at the next.
func (s *Store) Recomputed(k blockindex.Key) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.settings.SavedBytes == 0 || s.settings.InMemory { // a simulated block has no bytes to damage
		return
	}
	if slot, ok := s.index.Find(k); ok && !s.sound[slot] && s.unwritten[slot] == nil {
		s.index.Remove(slot)
		s.changed(slot)
	}
}

// Touch books a use of a block, and reports whether it is in the index.
func (s *Store) Touch(k blockindex.Key, used int64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	slot, ok := s.index.Touch(k, used)
	if ok {
		s.changed(slot)
	}
	return ok
}

// Expire forgets the blocks that were last used no later than then.
func (s *Store) Expire(then int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for slot, ok := s.index.Expire(then); ok; slot, ok = s.index.Expire(then) {
		delete(s.unwritten, slot)
		s.changed(slot)
	}
}

func (s *Store) changed(slot int) {
	if group := slot / groupSlots; !s.settings.InMemory && !s.stale[group] {
		s.stale[group] = true
		s.work.Broadcast()
	}
}

// Reset forgets the model's blocks at once. The channel delivers when they are
// gone from the disk too, or ErrHung as soon as it hangs.
func (s *Store) Reset() <-chan error {
	s.mu.Lock()
	defer s.mu.Unlock()
	done := make(chan error, 1)
	if s.closed {
		done <- errors.New("the disk cache is closed")
		return done
	}
	s.forget()
	if s.settings.InMemory {
		done <- nil
		return done
	}
	if s.overdue > 0 {
		done <- ErrHung // the file is still emptied if the disk recovers
	}
	s.resets = append(s.resets, done)
	s.work.Broadcast()
	return done
}

// Stats returns the counts as they are now.
func (s *Store) Stats() Stats {
	s.mu.Lock()
	defer s.mu.Unlock()
	stats := s.stats
	stats.Blocks, stats.Slots, stats.Hung = s.index.Len(), s.settings.Slots(), s.overdue > 0
	return stats
}

// Close finishes the writes that were committed, and unlocks the folder. It waits for at
// most the Timeout, and not at all for a hung disk; the work then goes on without it.
func (s *Store) Close() error {
	if s.settings.InMemory {
		return nil
	}
	s.mu.Lock()
	s.closed = true
	s.work.Broadcast()
	hung := s.overdue > 0
	s.mu.Unlock()
	closed := make(chan error, 1)
	go func() {
		s.workers.Wait()
		closed <- s.folder.close()
	}()
	if hung {
		return ErrHung
	}
	select {
	case err := <-closed:
		return err
	case <-time.After(Timeout):
		return fmt.Errorf("the disk had not finished after %v", Timeout)
	}
}
