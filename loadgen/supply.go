package loadgen

import (
	"sync/atomic"
	"time"

	"github.com/tmbench/tmbench/workloads"
)

const (
	// aheadBytes and aheadSessions bound the sessions that are made before they
	// are needed.
	aheadBytes    = 64 << 20
	aheadSessions = 64
	// largeTokens is the size from which a later turn is encoded as soon as it is
	// known. A smaller one takes microseconds, and would hold memory while it waited.
	largeTokens = 8192
)

// A session is a workload's session with its next turn.
type session struct {
	script      workloads.Session
	index       int
	turn, turns int
	next        workloads.Turn
	body        []byte // of next, if it has been encoded
	// recorded, if not nil, is closed once the last turn's record is stored.
	recorded chan struct{}
}

// A supply makes a workload's sessions in order, ahead of the schedule, with
// their first bodies encoded.
type supply struct {
	first   fifo[*session]
	rest    chan *session
	stopped chan struct{}
	// nextDue is when the scheduler has to act next.
	nextDue atomic.Pointer[time.Time]
}

// newSupply returns once it has the sessions that the run opens with. After those
// it keeps enough in hand for a burst.
func newSupply(w workloads.Workload, encode func(*session), opening, burst int) *supply {
	build := func(k int) *session {
		script := w.Session(k)
		s := &session{script: script, index: k, turns: max(1, script.Turns()), next: script.Next(workloads.Reply{})}
		encode(s)
		return s
	}
	s := &supply{stopped: make(chan struct{})}
	s.first.push(build(0))
	depth := max(2, burst, min(aheadSessions, aheadBytes/(2*len(s.first[0].body)+1)))
	for len(s.first) < opening {
		s.first.push(build(len(s.first)))
	}
	s.rest = make(chan *session, depth)
	k := len(s.first)
	var cost time.Duration // of making the last session
	for ; len(s.rest) < depth; k++ {
		began := time.Now()
		s.rest <- build(k)
		cost = time.Since(began)
	}
	go func() {
		defer close(s.rest)
		for ; ; k++ {
			s.awaitGap(cost)
			began := time.Now()
			next := build(k)
			cost = time.Since(began)
			select {
			case s.rest <- next:
			case <-s.stopped:
				return
			}
		}
	}()
	return s
}

// awaitGap holds back work that takes milliseconds until no request is about to
// leave, or has just left: on one core, Go would not interrupt it for one. It
// holds nothing back once half of the stock is gone.
func (s *supply) awaitGap(cost time.Duration) {
	const settle = 2 * time.Millisecond
	for cost > settle/2 && len(s.rest) > cap(s.rest)/2 {
		time.Sleep(settle)
		if due := s.nextDue.Load(); due != nil && time.Until(*due) > 2*cost {
			return
		}
	}
}

func (s *supply) take() *session {
	if len(s.first) > 0 {
		return s.first.pop()
	}
	return <-s.rest
}

func (s *supply) close() {
	close(s.stopped)
	for range s.rest { //nolint:revive // waits for the goroutine to end
	}
}
