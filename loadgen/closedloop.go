package loadgen

import (
	"time"

	"github.com/tmbench/tmbench/loadgen/internal/pace"
)

// fillSlots runs a closed loop: each free slot goes to the session that has been
// ready longest.
func (s *scheduler) fillSlots(now time.Time) {
	if s.stopping = s.stopping || s.over(now); s.stopping {
		return
	}
	for len(s.slots) > 0 && !s.start.Add(s.slots[0].At).After(now) {
		s.changeSlots(s.slots.pop())
	}
	for len(s.free) > 0 && s.ready.has(now) {
		if t := s.ready.take(); s.claim(&t) {
			s.dispatch(t, later(t.at, s.free.pop()), 0)
		}
	}
}

// changeSlots opens or closes a slot. Unless the number of sessions is fixed, it
// follows the slots.
func (s *scheduler) changeSlots(c pace.Change) {
	sessions := 0
	if s.load.Sessions == 0 {
		sessions = sessionsPerSlot
	}
	at := s.start.Add(c.At)
	switch {
	case c.Opens:
		s.release(at)
		for range sessions {
			s.replace(at)
		}
		return
	case len(s.free) > 0:
		s.free.pop()
	default:
		s.surplusSlots++
	}
	s.surplusSessions += sessions
}

func (s *scheduler) replace(at time.Time) {
	if s.surplusSessions > 0 {
		s.surplusSessions--
	} else {
		s.ready.add(at, nil)
	}
}
