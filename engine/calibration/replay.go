package calibration

import (
	"container/heap"
	"context"
	"slices"
	"time"

	"github.com/tmbench/tmbench/engine/eviction"
	"github.com/tmbench/tmbench/engine/internal/backend"
	"github.com/tmbench/tmbench/engine/internal/clock"
	"github.com/tmbench/tmbench/engine/internal/scheduler"
	"github.com/tmbench/tmbench/engine/timing"
)

// A replayed request has its times in seconds, and the work that the server did during each.
type replayed struct {
	ttft, decode, longestGap float64
	beforeFirst, afterFirst  timing.Counts
}

// A replay sends a run's requests through the engine's scheduler, on a virtual clock. It is that
// scheduler's back end too.
//
// What a request found cached is taken from its record and not worked out again, since the measured
// server's cache need not be like the engine's. So the scheduler is given only the rest of the prompt.
// Each token of that is the request's index, by which Step knows whose segment it has.
type replay struct {
	*run
	costs   timing.Costs
	clock   *clock.Virtual
	due     arrivals
	flights []flight
	out     []replayed

	work     timing.Counts // of all steps so far
	lastStep timing.Counts
	next     []backend.Token
}

// A flight is a request's progress.
type flight struct {
	sent, ready, first, last time.Time
	tokens                   int
	workBefore               timing.Counts // replay.work when it joined the queue, and later at its first token
}

var epoch = time.Unix(1, 0)

func duration(seconds float64) time.Duration { return time.Duration(seconds * float64(time.Second)) }

func (r *run) replay(s Server, costs timing.Costs) []replayed {
	p := &replay{run: r, costs: costs, clock: clock.NewVirtual(epoch), flights: make([]flight, len(r.Requests)), out: make([]replayed, len(r.Requests))}
	for _, i := range r.unprompted {
		p.send(i, epoch.Add(r.Requests[i].Sent))
	}
	policy, _ := eviction.New[backend.Block](eviction.LRU, eviction.DefaultTTL) // a constant
	sched := scheduler.New(p, scheduler.Settings{
		Pool: r.pool(s), PrefixCache: r.fills(s), Eviction: policy, Clock: p.clock,
		MaxBatch: s.MaxBatch, MaxQueue: len(r.Requests), PrefillChunk: s.PrefillChunk, PrefillFirst: s.PrefillFirst, PlanAhead: s.PlanAhead,
	})
	for {
		for len(p.due) > 0 && !p.due[0].at.After(p.clock.Now()) {
			p.submit(sched, heap.Pop(&p.due).(arrival).index)
		}
		worked, _ := sched.Step() // only the back end could fail
		switch {
		case worked:
		case len(p.due) == 0:
			return p.out
		default:
			p.clock.SleepUntil(p.due[0].at)
			p.lastStep = timing.Counts{}
		}
	}
}

// fills reports whether the run can fill the server's KV cache, so that sequences wait or are preempted.
func (r *run) fills(s Server) bool { return s.CacheTokens > 0 && s.CacheTokens < r.mostTokens }

// pool holds the longest request in any case, as the measured server did. One that cannot fill has large blocks, for speed.
func (r *run) pool(s Server) backend.Pool {
	if r.fills(s) {
		const block = 16
		return backend.Pool{Blocks: max(s.CacheTokens, r.longest)/block + 1, BlockTokens: block}
	}
	const block = 1024
	return backend.Pool{Blocks: r.mostTokens/block + len(r.Requests), BlockTokens: block}
}

func (p *replay) send(i int, at time.Time) {
	f := &p.flights[i]
	f.sent, f.ready = at, at.Add(duration(p.costs.Seconds(timing.Intake(p.Requests[i].Input))))
	if i > 0 && p.flights[i-1].ready.After(f.ready) && !p.flights[i-1].sent.After(at) {
		f.ready = p.flights[i-1].ready // the order is the one that was measured, so it may not pass
	}
	heap.Push(&p.due, arrival{f.ready, i})
}

func (p *replay) submit(sched *scheduler.Scheduler, i int) {
	f, q := &p.flights[i], p.Requests[i]
	// It has waited out the rest of the step during which it came.
	f.workBefore = p.work
	if step := p.costs.Seconds(p.lastStep); step > 0 {
		addTo(&f.workBefore, p.lastStep, -p.clock.Now().Sub(f.ready).Seconds()/step)
	}
	// The pool holds any one request, and the queue all of them.
	_, _ = sched.Submit(context.Background(), scheduler.Request{
		Prompt: slices.Repeat([]backend.Token{backend.Token(i)}, q.computed()), MaxTokens: q.Output, Arrived: f.ready,
	})
}

// Step implements backend.Backend.
func (p *replay) Step(batch []backend.Segment) ([]backend.Token, error) {
	var counts timing.Counts
	p.next = p.next[:0]
	for _, s := range batch {
		q := &p.Requests[s.Tokens[0]]
		counts.Attend(q.Input-q.computed()+s.Position, len(s.Tokens))
		if s.Sampling != nil {
			p.next = append(p.next, s.Tokens[0])
		}
	}
	p.lastStep = p.costs.Step(counts)
	addTo(&p.work, p.lastStep, 1)
	now := p.clock.Now().Add(duration(p.costs.Seconds(p.lastStep)))
	p.clock.SleepUntil(now)
	for _, i := range p.next {
		p.deliver(int(i), now)
	}
	return p.next, nil
}

// Close implements backend.Backend.
func (*replay) Close() error { return nil }

func (p *replay) deliver(i int, now time.Time) {
	f, out, q := &p.flights[i], &p.out[i], &p.Requests[i]
	f.tokens++
	if f.tokens == 1 {
		out.ttft, out.beforeFirst = now.Sub(f.sent).Seconds(), timing.Intake(q.Input)
		addTo(&out.beforeFirst, p.work, 1)
		addTo(&out.beforeFirst, f.workBefore, -1)
		f.first, f.last, f.workBefore = now, now, p.work
	}
	out.longestGap, f.last = max(out.longestGap, now.Sub(f.last).Seconds()), now
	if f.tokens < q.Output {
		return
	}
	out.decode, out.afterFirst = now.Sub(f.first).Seconds(), p.work
	addTo(&out.afterFirst, f.workBefore, -1)
	if next := p.follower[i]; next > 0 {
		p.send(next, now.Add(max(0, p.Requests[next].Sent-q.ended())))
	}
}

func addTo(sum *timing.Counts, n timing.Counts, times float64) {
	for i := range n {
		sum[i] += times * n[i]
	}
}

type arrival struct {
	at    time.Time
	index int
}

// arrivals is a heap, with the earliest first.
type arrivals []arrival

func (a arrivals) Len() int      { return len(a) }
func (a arrivals) Swap(i, j int) { a[i], a[j] = a[j], a[i] }
func (a *arrivals) Push(x any)   { *a = append(*a, x.(arrival)) }

func (a arrivals) Less(i, j int) bool {
	return a[i].at.Before(a[j].at) || a[i].at.Equal(a[j].at) && a[i].index < a[j].index
}

func (a *arrivals) Pop() any {
	last := (*a)[len(*a)-1]
	*a = (*a)[:len(*a)-1]
	return last
}
