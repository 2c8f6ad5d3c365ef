package metrics

import "container/heap"

// reuse works out what an unlimited cache would have served, from records in the
// order in which they were sent. It keeps each shared segment and, of a session's
// own segments, only the latest prompt and reply, until the session ends.
type reuse struct {
	shared   map[uint64]struct{}
	sessions map[int][][2]int64
}

func newReuse() *reuse {
	return &reuse{shared: map[uint64]struct{}{}, sessions: map[int][][2]int64{}}
}

// ideal returns how many of r's input tokens had been sent before.
func (u *reuse) ideal(r *Record) int64 {
	// A request that got no token may never have been computed.
	computed := r.Outcome == OK || r.Chunks > 0
	shared := min(max(r.Shared, 0), len(r.Segments))
	var seen int64
	unbroken := true

	// Each model has its own KV, so it is the root of the chain.
	chain := uint64(r.Model)
	for _, s := range r.Segments[:shared] {
		chain = link(link(chain, 0), s[0])
		if _, ok := u.shared[chain]; ok && unbroken {
			seen += s[1]
		} else if unbroken = false; computed {
			u.shared[chain] = struct{}{}
		}
	}
	own, before := r.Segments[shared:], u.sessions[r.Session]
	for i := 0; unbroken && i < min(len(own), len(before)) && own[i][0] == before[i][0]; i++ {
		seen += own[i][1]
	}
	if r.Last || !computed {
		delete(u.sessions, r.Session)
	} else {
		u.sessions[r.Session] = append(append(before[:0], own...), [2]int64{r.ReplyID})
	}

	var scaled int64
	if planned := r.planned(); planned > 0 {
		scaled = (seen*int64(r.Input) + planned/2) / planned
	}
	return max(scaled, int64(r.cached()))
}

func link(chain uint64, id int64) uint64 {
	z := (chain ^ uint64(id) + 0x9e3779b97f4a7c15) * 0xbf58476d1ce4e5b9
	return z ^ z>>29
}

// reorderLimit bounds the records held back for an earlier one that is missing,
// as it is for good in a killed run.
const reorderLimit = 1 << 16

// sendOrder turns records in the order they ended into the order they left.
type sendOrder struct {
	held recordHeap
	next int64
	emit func(*Record)
}

func (o *sendOrder) add(r *Record) {
	heap.Push(&o.held, r)
	for len(o.held) > 0 && (o.held[0].Seq <= o.next || len(o.held) > reorderLimit) {
		o.pop()
	}
}

func (o *sendOrder) flush() {
	for len(o.held) > 0 {
		o.pop()
	}
}

func (o *sendOrder) pop() {
	r := heap.Pop(&o.held).(*Record)
	o.next = max(o.next, r.Seq+1)
	o.emit(r)
}

type recordHeap []*Record

func (h recordHeap) Len() int           { return len(h) }
func (h recordHeap) Less(i, j int) bool { return h[i].Seq < h[j].Seq }
func (h recordHeap) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *recordHeap) Push(r any)        { *h = append(*h, r.(*Record)) }

func (h *recordHeap) Pop() any {
	last := len(*h) - 1
	r := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	return r
}
