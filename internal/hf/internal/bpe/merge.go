package bpe

import "unicode/utf8"

const none = -1

// A model is a vocabulary and its merges.
type model struct {
	// byteLevel vocabularies are held as the bytes that they stand for.
	byteLevel bool
	vocab     map[string]int32
	merges    map[uint64]merge
	// bytes has the token for each byte, or none.
	bytes       [256]int32
	unknown     int32
	fuseUnknown bool
	// wholeWords takes a word that is in the vocabulary as it is, without merging.
	wholeWords bool
	// longest is the bytes of the longest token, and so the most symbols that can merge into one.
	longest int
}

type merge struct{ rank, id int32 }

func pair(left, right int32) uint64 { return uint64(uint32(left))<<32 | uint64(uint32(right)) }

// A symbol is a token in a linked list. One that was merged away has the id none.
type symbol struct{ id, prev, next int32 }

// An encoder holds the state of one call, so that calls share no lock.
type encoder struct {
	*model
	ids  []int
	most int // see EncodeUpTo
	// seen has where in ids each word came first.
	seen    map[string][2]int
	symbols []symbol
	// queue is a min-heap of (rank, position), so that the leftmost wins a tie.
	queue []uint64
}

const maxSeen = 1 << 15

func (e *encoder) word(word string) {
	if at, ok := e.seen[word]; ok {
		e.ids = append(e.ids, e.ids[at[0]:at[1]]...)
		return
	}
	if e.wholeWords {
		if id, ok := e.vocab[word]; ok {
			e.ids = append(e.ids, int(id))
			return
		}
	}
	e.spell(word)
	if len(e.symbols)/max(1, e.longest) > e.most { // too long however it merges
		e.symbols = e.symbols[:e.most+1]
	} else {
		e.mergeAll()
	}
	start := len(e.ids)
	for _, s := range e.symbols {
		if s.id != none {
			e.ids = append(e.ids, int(s.id))
		}
	}
	if len(e.seen) < maxSeen {
		e.seen[word] = [2]int{start, len(e.ids)}
	}
}

// spell starts symbols with a token for each byte or character.
func (e *encoder) spell(word string) {
	e.symbols = e.symbols[:0]
	if e.byteLevel {
		e.spellBytes(word)
		return
	}
	for word != "" {
		_, n := utf8.DecodeRuneInString(word)
		if id, ok := e.vocab[word[:n]]; ok {
			e.add(id)
		} else {
			e.spellBytes(word[:n])
		}
		word = word[n:]
	}
}

func (e *encoder) spellBytes(text string) {
	for i := range len(text) {
		switch id := e.bytes[text[i]]; {
		case id != none:
			e.add(id)
		case e.unknown == none: // dropped, as SmolLM2 drops some control characters
		case !e.byteLevel && i > 0: // a character is unknown once, however long
		case !e.fuseUnknown || len(e.symbols) == 0 || e.symbols[len(e.symbols)-1].id != e.unknown:
			e.add(e.unknown)
		}
	}
}

func (e *encoder) add(id int32) {
	n := int32(len(e.symbols))
	e.symbols = append(e.symbols, symbol{id, n - 1, n + 1})
}

// mergeAt returns the merge of symbol i with the next, if there is one.
func (e *encoder) mergeAt(i int32) (merge, bool) {
	if i < 0 || int(e.symbols[i].next) == len(e.symbols) {
		return merge{}, false
	}
	m, ok := e.merges[pair(e.symbols[i].id, e.symbols[e.symbols[i].next].id)]
	return m, ok
}

func (e *encoder) mergeAll() {
	for i := range e.symbols {
		e.offer(int32(i))
	}
	for len(e.queue) > 0 {
		rank, i := e.take()
		m, ok := e.mergeAt(i)
		if !ok || m.rank != rank {
			continue // one of the two has been merged since
		}
		left := &e.symbols[i]
		right := &e.symbols[left.next]
		left.id, left.next, right.id = m.id, right.next, none
		if int(left.next) < len(e.symbols) {
			e.symbols[left.next].prev = i
		}
		e.offer(left.prev)
		e.offer(i)
	}
}

// offer and take stand in for container/heap, which allocates for each entry.
func (e *encoder) offer(position int32) {
	m, ok := e.mergeAt(position)
	if !ok {
		return
	}
	e.queue = append(e.queue, pair(m.rank, position))
	q := e.queue
	for i := len(q) - 1; i > 0 && q[i] < q[(i-1)/2]; i = (i - 1) / 2 {
		q[i], q[(i-1)/2] = q[(i-1)/2], q[i]
	}
}

func (e *encoder) take() (rank, position int32) {
	top, last := e.queue[0], len(e.queue)-1
	e.queue[0] = e.queue[last]
	e.queue = e.queue[:last]
	q := e.queue
	for i, child := 0, 1; child < last; i, child = child, 2*child+1 {
		if child+1 < last && q[child+1] < q[child] {
			child++
		}
		if q[i] <= q[child] {
			break
		}
		q[i], q[child] = q[child], q[i]
	}
	return int32(top >> 32), int32(uint32(top))
}
