package metrics

import (
	"maps"
	"sync"
)

// Live keeps the running figures of a run in progress, in constant memory. Its
// zero value is ready, and it is safe for concurrent use.
type Live struct {
	mu sync.Mutex
	part
	errors            map[string]int64
	allInput, output  int64
	inFlight, waiting int
}

// Progress is a Live at one moment.
type Progress struct {
	Requests          Requests
	Errors            map[string]int64
	InFlight, Waiting int
	Input, Output     int64
	// Cached and HitRate are nil until a reply has had a count of cached tokens.
	Cached     *int64
	HitRate    *float64
	TTFT, TPOT *Dist
}

// Add counts a request that has ended.
func (l *Live) Add(r *Record) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.add(r)
	switch r.Outcome {
	case OK:
		l.allInput += int64(r.Input)
		l.output += int64(r.Output)
	case Failed:
		if l.errors == nil {
			l.errors = map[string]int64{}
		}
		l.errors[r.Error]++
	}
}

// SetLoad notes the requests in flight, and the arrivals that wait for a slot.
func (l *Live) SetLoad(inFlight, waiting int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.inFlight, l.waiting = inFlight, waiting
}

// Progress returns the figures so far.
func (l *Live) Progress() Progress {
	l.mu.Lock()
	defer l.mu.Unlock()
	p := Progress{
		Requests: l.requests, Errors: maps.Clone(l.errors), InFlight: l.inFlight, Waiting: l.waiting,
		Input: l.allInput, Output: l.output, TTFT: l.ttft.dist(), TPOT: l.tpot.dist(),
	}
	if l.evidence {
		p.Cached, p.HitRate = new(l.cached), ratio(l.cached, l.input)
	}
	return p
}
