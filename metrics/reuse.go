package metrics

import (
	"cmp"
	"container/heap"
	"math"
)

// reuse works out what an unlimited cache would have served, from records in the
// order in which they were sent. It keeps each shared segment and, of a session's
// own segments, only the latest prompt and reply, until the session ends.
type reuse struct {
	shared   map[uint64]struct{}
	sessions map[int]history
}

// A history is a session's latest request.
type history struct {
	segments [][2]int64 // its own, and then its reply
	input    int64
	// scale is the server's tokens for each planned one, in the first prompt.
	scale float64
}

func newReuse() *reuse {
	return &reuse{shared: map[uint64]struct{}{}, sessions: map[int]history{}}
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
	own, before, matched := r.Segments[shared:], u.sessions[r.Session], 0
	for ; unbroken && matched < min(len(own), len(before.segments)) && own[matched][0] == before.segments[matched][0]; matched++ {
		seen += own[matched][1]
	}

	// A reply may count differently when it comes back, so a prompt that extends
	// the last one starts from that one's true count.
	input, planned := int64(r.Input), max(1, r.planned())
	ideal := (seen*input + planned/2) / planned
	switch unmatched := len(before.segments) - matched; {
	case before.input == 0 || matched == 0:
	case unmatched == 0:
		ideal = min(input, max(before.input, input-int64(math.Round(float64(planned-seen)*before.scale))))
	case unmatched == 1:
		ideal = min(input, before.input)
	}

	if r.Last || !computed {
		delete(u.sessions, r.Session)
	} else {
		u.sessions[r.Session] = history{
			segments: append(append(before.segments[:0], own...), [2]int64{r.ReplyID}),
			input:    input, scale: cmp.Or(before.scale, float64(input)/float64(planned)),
		}
	}
	return max(ideal, int64(r.cached()))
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
