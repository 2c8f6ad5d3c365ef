package diskcache

import (
	"fmt"
	"time"
)

// Timeout is how long one read or write may take before the disk counts as hung. It is
// counted in seconds that this process was running for.
const Timeout = 5 * time.Second

// ErrHung fails a reset or a Close that would otherwise wait for a hung disk.
var ErrHung = fmt.Errorf("the disk has not answered for %v", Timeout)

// An operation is a call into the file system. It cannot be cancelled, only waited for by nobody.
type operation struct {
	timer      *time.Timer
	waited     time.Duration
	hung, done bool
}

// unlocked runs io without the lock, and has the disk count as hung from when that is
// overdue until it returns.
func (s *Store) unlocked(io func()) {
	op := new(operation)
	op.timer = time.AfterFunc(time.Second, func() { s.tick(op) })
	s.mu.Unlock()
	io()
	s.mu.Lock()
	op.timer.Stop()
	op.done = true
	if op.hung {
		s.overdue--
		if s.overdue == 0 {
			s.announce(false)
		}
	}
}

func (s *Store) tick(op *operation) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if op.done {
		return
	}
	op.waited += time.Second
	if op.waited < Timeout {
		op.timer.Reset(time.Second)
		return
	}
	op.hung = true
	s.overdue++
	if s.overdue == 1 {
		s.stats.Hangs++
		answer(s.resets, ErrHung)
		answer(s.emptying, ErrHung)
		s.announce(true)
	}
}

// announce leaves the lock for the warning, whose writer may be slow too.
func (s *Store) announce(hung bool) {
	s.settings.Wake()
	if s.settings.Hung != nil {
		s.mu.Unlock()
		defer s.mu.Lock()
		s.settings.Hung(hung)
	}
}

// answer tells those who wait for a reset how it went, unless they have been told.
func answer(waiting []chan error, err error) {
	for _, done := range waiting {
		select {
		case done <- err:
		default:
		}
	}
}
