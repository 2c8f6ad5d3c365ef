package scheduler

import "slices"

// This file is what lets a simulated engine keep time as another server does.
//
// Intake is a server's work on a request outside its step loop, such as HTTP and
// tokenising. It delays that request alone, so a short prompt may pass a long one.
//
// PlanAhead is what vLLM calls asynchronous scheduling, and the others overlap. Each step
// is planned as the one before it starts, so a request that comes later waits one step more.
//
// PrefillFirst is SGLang's order of steps. While a prompt can run, the sequences that
// decode stand still, where vLLM and this engine give each a token in the same step.
//
// Slots is llama-server's cache. A sequence's KV is its own until its reply ends, so
// requests that are in flight together each compute the prefix that they share.

// enqueue puts a new sequence in the queue, which is in the order of becoming ready.
func (s *Scheduler) enqueue(q *Sequence) {
	q.ready = q.arrived
	at := len(s.waiting)
	if s.Intake != nil {
		q.ready = q.arrived.Add(s.Intake(len(q.tokens)))
		for at > 0 && !s.waiting[at-1].preempted && s.waiting[at-1].ready.After(q.ready) {
			at--
		}
	}
	s.waiting = slices.Insert(s.waiting, at, q)
}

// inIntake reports whether a sequence has yet to reach the step loop. If so, Deadline is no later than that.
func (s *Scheduler) inIntake(q *Sequence) bool {
	if s.Intake == nil || !q.ready.After(s.Clock.Now()) {
		return false
	}
	s.intakeEnds = q.ready
	return true
}

// missedPlan reports whether a sequence came after this step would have been planned.
func (s *Scheduler) missedPlan(q *Sequence) bool {
	return s.PlanAhead && !s.idle && len(s.running) > 0 && q.ready.After(s.lastPlan)
}

// freeSlot offers a finished sequence's KV to others, if it has been kept from them so far.
func (s *Scheduler) freeSlot(q *Sequence) {
	if s.Slots {
		s.cache.Publish(&q.table, q.tokens[:q.computed])
	}
}

// deferDecodes takes the decoding sequences out of a batch that has a prompt.
func (s *Scheduler) deferDecodes() {
	prompt := func(q *Sequence) bool { return q.pending() > 1 || q.generated() == 0 }
	if !slices.ContainsFunc(s.owners, prompt) {
		return
	}
	kept := 0
	for i, q := range s.owners {
		if prompt(q) {
			s.batch[kept], s.owners[kept] = s.batch[i], q
			kept++
		}
	}
	s.batch, s.owners = s.batch[:kept], s.owners[:kept]
}
