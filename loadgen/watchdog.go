package loadgen

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tmbench/tmbench/loadgen/internal/wire"
)

// A verdict says why a watchdog closed its connection.
type verdict int

const (
	inTime verdict = iota // it did not
	timedOut
	stalled
	lingered // the reply was whole, and only the body's end was missing
	calledOff
)

// A watchdog ends a request by closing its connection. A token costs it one
// atomic store: its timer is not moved, but looks when it fires.
type watchdog struct {
	conn      *wire.Conn
	began     time.Time
	stall     time.Duration
	lastToken atomic.Int64 // since began; 0 before the first
	unhook    func() bool

	mu         sync.Mutex
	timer      *time.Timer
	deadline   time.Time
	atDeadline verdict
	verdict    verdict
	stopped    bool
}

func watch(ctx context.Context, conn *wire.Conn, deadline time.Time, stall time.Duration) *watchdog {
	w := &watchdog{conn: conn, began: time.Now(), stall: stall, deadline: deadline, atDeadline: timedOut}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.timer = time.AfterFunc(min(time.Until(deadline), stall), w.look)
	w.unhook = context.AfterFunc(ctx, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.bite(calledOff)
	})
	return w
}

func (w *watchdog) token(at time.Time) { w.lastToken.Store(max(1, int64(at.Sub(w.began)))) }

// linger leaves a reply that is whole at most d more to end.
func (w *watchdog) linger(d time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.atDeadline = lingered
	if soon := time.Now().Add(d); soon.Before(w.deadline) {
		w.deadline = soon
		w.timer.Reset(d)
	}
}

func (w *watchdog) look() {
	w.mu.Lock()
	defer w.mu.Unlock()
	left, quiet := time.Until(w.deadline), w.stall
	if last := w.lastToken.Load(); last > 0 && w.atDeadline != lingered {
		quiet -= time.Since(w.began) - time.Duration(last)
	}
	switch {
	case w.stopped:
	case left <= 0:
		w.bite(w.atDeadline)
	case quiet <= 0:
		w.bite(stalled)
	default:
		w.timer.Reset(min(left, quiet))
	}
}

func (w *watchdog) bite(v verdict) {
	if !w.stopped {
		w.verdict, w.stopped = v, true
		w.conn.Close()
	}
}

func (w *watchdog) stop() verdict {
	w.unhook()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.stopped = true
	w.timer.Stop()
	return w.verdict
}
