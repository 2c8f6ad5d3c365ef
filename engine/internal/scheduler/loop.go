package scheduler

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
)

// ErrStopped ends the sequences that are unfinished when Run returns.
var ErrStopped = errors.New("the engine has stopped")

// inbox passes sequences to the step loop. It is all that goroutines share.
type inbox struct {
	mu      sync.Mutex
	arrived []*Sequence
	closed  bool
	wake    chan struct{}
}

func (in *inbox) put(q *Sequence) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.closed {
		return false
	}
	in.arrived = append(in.arrived, q)
	select {
	case in.wake <- struct{}{}:
	default:
	}
	return true
}

func (in *inbox) take() []*Sequence {
	in.mu.Lock()
	defer in.mu.Unlock()
	arrived := in.arrived
	in.arrived = nil
	return arrived
}

func (in *inbox) close() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.closed = true
}

// Submit queues a request without waiting, from any goroutine. Cancelling ctx
// ends the sequence and frees its blocks. A request that is larger than the
// whole pool is refused, since it would wait for ever.
func (s *Scheduler) Submit(ctx context.Context, r Request) (*Sequence, error) {
	if room := s.Pool.Tokens(); r.MaxTokens > room-len(r.Prompt) {
		return nil, fmt.Errorf("%d prompt and %d reply tokens do not fit a KV cache of %d", len(r.Prompt), r.MaxTokens, room)
	}
	q := newSequence(ctx, r)
	if !s.inbox.put(q) {
		return nil, ErrStopped
	}
	return q, nil
}

// Run steps until ctx ends or the back end fails, and sleeps while there is no
// work. It returns the back end's error, if any.
func (s *Scheduler) Run(ctx context.Context) error {
	defer s.stop()
	for ctx.Err() == nil {
		worked, err := s.step()
		if err != nil {
			return err
		}
		if !worked {
			select {
			case <-s.inbox.wake:
			case <-ctx.Done():
			}
		}
	}
	return nil
}

func (s *Scheduler) stop() {
	s.inbox.close()
	for _, q := range slices.Concat(s.running, s.waiting, s.inbox.take()) {
		s.end(q, ErrStopped)
	}
	s.running, s.waiting = nil, nil
}
