package router

import (
	"slices"
	"sync"
)

// A Balancer makes a router's decisions and keeps its books, apart from HTTP, so that virtual
// time routes by the same code. It knows replicas by their index, and is safe for concurrent use.
type Balancer struct {
	name   string
	choose policy

	mu         sync.Mutex // guards the rest
	books      []*book
	routed     uint64
	sessions   record[int]
	recent     recent
	candidates []candidate // kept for its memory
}

// A book is what has been sent to one replica.
type book struct {
	down, hung       bool // for good, and until it answers again
	load             int
	last             uint64
	sent             record[struct{}]
	requests, failed int
	retried          int
}

func (p *book) up() bool { return !p.down && !p.hung }

// A Query is what the policy in use needs of a request.
type Query struct {
	Session uint64
	// Prefixes has a key for each whole piece of the prompt, which stands for all before it too.
	Prefixes []uint64
	tried    []int

	// A chained request continues a response, which only the replica that made it holds.
	chained bool
	holder  int
}

// NewBalancer returns one with no replica yet, and the policy of that name, which has passed Check.
func NewBalancer(name string) *Balancer {
	return &Balancer{name: name, choose: policies[name], sessions: record[int]{size: remembered}}
}

// Add takes in a replica, and returns its index.
func (b *Balancer) Add() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.books = append(b.books, &book{sent: record[struct{}]{size: remembered}})
	return len(b.books) - 1
}

// Down takes a replica out for good, and returns how many are left.
func (b *Balancer) Down(index int) (left int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.books[index].down = true
	b.books[index].sent.forget()
	for _, p := range b.books {
		if !p.down {
			left++
		}
	}
	return left
}

// SetHung passes over a replica, or takes it back. It keeps its cache meanwhile.
func (b *Balancer) SetHung(index int, hung bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.books[index].hung = hung
}

// Acquire chooses a replica and books the request to it. It reports false if none can serve it.
func (b *Balancer) Acquire(q Query) (index int, ok bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	owner, owned := b.sessions.get(q.Session)
	all := b.candidates[:0]
	for i, p := range b.books {
		if p.up() && !slices.Contains(q.tried, i) {
			all = append(all, candidate{replica: i, load: p.load, last: p.last, owner: owned && owner == i, matched: p.sent.matched(q.Prefixes)})
		}
	}
	b.candidates = all
	if len(all) == 0 || q.chained && b.holderHangs(q.holder) {
		return 0, false
	}
	if i := slices.IndexFunc(all, func(c candidate) bool { return c.replica == q.holder }); q.chained && i >= 0 {
		all = all[i : i+1]
	}
	choose := b.choose
	if b.recent.needsMoreReplicas(q.Prefixes, all) {
		choose = byLoad
	}
	index = choose(all).replica
	p := b.books[index]
	b.routed++
	p.load, p.last = p.load+1, b.routed
	p.requests++
	if q.Session != 0 {
		b.sessions.put(q.Session, index)
	}
	p.sent.putPrompt(q.Prefixes)
	b.recent.add(q.Prefixes)
	return index, true
}

// holderHangs takes any index, since it comes from a client. Another replica would
// answer that the response does not exist, and the client would not try again.
func (b *Balancer) holderHangs(index int) bool {
	return index >= 0 && index < len(b.books) && b.books[index].hung && !b.books[index].down
}

// Release ends a request that Acquire booked.
func (b *Balancer) Release(index int, failed bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.books[index].load--
	if failed {
		b.books[index].failed++
	}
}

// Forget drops what it knows of the replicas' caches.
func (b *Balancer) Forget() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.recent = recent{}
	for _, p := range b.books {
		p.sent.forget()
	}
}
