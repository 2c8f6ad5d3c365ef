package loadgen

import (
	"runtime"

	"github.com/tmbench/tmbench/loadgen/internal/selfwatch"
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
}

// A supply makes a workload's sessions in order, ahead of the schedule, with
// their first bodies encoded.
type supply struct {
	first   fifo[*session]
	rest    chan *session
	stopped chan struct{}
	procs   int // GOMAXPROCS to go back to, if it was raised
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
	for ; len(s.rest) < depth; k++ {
		s.rest <- build(k)
	}
	// Writing and encoding a large prompt takes milliseconds, and Go would not
	// interrupt that for a request that is due. The kernel will, given a thread.
	large := s.first[0].next.Tokens() >= largeTokens
	if large && runtime.GOMAXPROCS(0) == 1 {
		s.procs = runtime.GOMAXPROCS(2)
	}
	go func() {
		defer close(s.rest)
		if large {
			selfwatch.Background()
		}
		for ; ; k++ {
			select {
			case s.rest <- build(k):
			case <-s.stopped:
				return
			}
		}
	}()
	return s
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
	if s.procs > 0 {
		runtime.GOMAXPROCS(s.procs)
	}
}
