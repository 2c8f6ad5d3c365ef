package loadgen

import "time"

// held follows how much load a run really keeps up, to set against what was asked.
type held struct {
	since          time.Time
	inFlight, idle int
	// total is slot time so far, and atLastSend what it was when a request last
	// left. The draining after that says nothing of the load.
	total, atLastSend slotTime
	justSent          bool
	lastArrival       time.Time
}

type slotTime struct{ used, idle float64 }

// sent notes a request that arrived, or became due, at the given time.
func (h *held) sent(arrived time.Time) {
	h.justSent, h.lastArrival = true, later(h.lastArrival, arrived)
}

// set notes the slots in use and idle from now on.
func (h *held) set(now time.Time, inFlight, idle int) {
	span := now.Sub(h.since).Seconds()
	h.total.used += span * float64(h.inFlight)
	h.total.idle += span * float64(h.idle)
	if h.justSent {
		h.atLastSend = h.total
	}
	h.since, h.inFlight, h.idle, h.justSent = now, inFlight, idle, false
}

func (h *held) occupancy() *float64 {
	t := h.atLastSend
	if t.used == 0 {
		return nil
	}
	return new(t.used / (t.used + t.idle))
}
