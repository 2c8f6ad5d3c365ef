// Package liveness notices that another process hangs, and that it has recovered.
//
// How long a request takes says nothing of that: a prefill may last minutes, and a
// queue longer. So a process is judged by a health check that it answers beside its
// step loop, and by whatever else it sends. Only silence in both counts as a hang.
package liveness

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

const (
	interval = time.Second
	// Timeout is the silence after which a process counts as hung. It is counted in
	// ticks of interval, so a pause of this process, or of the whole machine, is one tick.
	Timeout = 7 * interval
)

// ErrHung is the cause that ends the contexts of Guard.
var ErrHung = fmt.Errorf("it has answered no health check for %v", Timeout)

// A Monitor follows one process. It is safe for concurrent use.
type Monitor struct {
	heard atomic.Bool // since the last tick

	mu     sync.Mutex
	alive  context.Context // ends at a hang, and is replaced at recovery
	cancel context.CancelFunc
}

// New returns the monitor of a process that is taken to be alive until Run finds otherwise.
func New() *Monitor {
	m := &Monitor{}
	m.Set(false)
	return m
}

// Set records a hang, or the recovery from one.
func (m *Monitor) Set(hung bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if hung {
		m.cancel()
	} else {
		m.alive, m.cancel = context.WithCancel(context.Background())
	}
}

func (m *Monitor) current() context.Context {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.alive
}

// Hung reports whether the process counts as hung now.
func (m *Monitor) Hung() bool { return m.current().Err() != nil }

// Guard returns a context for work that waits on the process. It ends with ctx, or at a hang.
func (m *Monitor) Guard(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(m.current(), func() { cancel(ErrHung) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}

// Interrupted reports whether a hang ended a context of Guard.
func Interrupted(ctx context.Context) bool { return errors.Is(context.Cause(ctx), ErrHung) }

// Reader returns r, whose every byte now counts as a sign of life.
func (m *Monitor) Reader(r io.Reader) io.Reader { return reader{r, m} }

type reader struct {
	io.Reader
	monitor *Monitor
}

func (r reader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if n > 0 {
		r.monitor.heard.Store(true)
	}
	return n, err
}

// Run checks the process every second until ctx ends. It calls changed just before a hang
// takes effect and just after a recovery has, so that no new work need meet a Guard that has ended.
//
// A check has no time limit, so its answer is the first news of a recovery. One that
// fails is no silence: the process has ended or is draining, which its parent sees.
func (m *Monitor) Run(ctx context.Context, check func(context.Context) error, changed func(hung bool)) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	var checks sync.WaitGroup
	defer checks.Wait()
	answer, waiting := make(chan error, 1), false
	var silence time.Duration
	for {
		select {
		case <-ctx.Done():
			return
		case err := <-answer:
			waiting, silence = false, 0
			if err == nil && m.Hung() {
				m.Set(false)
				changed(false)
			}
		case <-ticker.C:
			silence += interval
			if heard := m.heard.Swap(false); heard || !waiting {
				silence = 0
			}
			if !waiting {
				waiting = true
				checks.Go(func() { answer <- check(ctx) })
			}
			if silence >= Timeout && !m.Hung() {
				changed(true)
				m.Set(true)
			}
		}
	}
}

// RunHTTP is Run with GET /health of the server at url. The check keeps a connection of
// its own, so it never waits behind a burst of new ones.
func (m *Monitor) RunHTTP(ctx context.Context, url string, changed func(hung bool)) {
	transport := &http.Transport{}
	defer transport.CloseIdleConnections()
	m.Run(ctx, func(ctx context.Context) error {
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, url+"/health", nil)
		if err != nil {
			return err
		}
		response, err := transport.RoundTrip(req)
		if err != nil {
			return err
		}
		return response.Body.Close()
	}, changed)
}
