package tiers

import (
	"time"

	"github.com/tmbench/tmbench/engine/internal/backend"
	"github.com/tmbench/tmbench/engine/internal/blockindex"
	"github.com/tmbench/tmbench/engine/internal/diskcache"
	"github.com/tmbench/tmbench/engine/internal/kvcache"
)

const (
	// restoreBytes is the most that is copied from the host before a step, so that
	// a long prompt comes back in chunks, as it would be computed.
	restoreBytes = 256 << 20
	// diskTimeout is how long a disk may deliver nothing before the rest of a prompt
	// is computed. A forced swap waits on, until the disk counts as hung.
	diskTimeout = diskcache.Timeout
)

// A Prompt has just been allocated.
type Prompt struct {
	Table  *kvcache.Table // must stay where it is until the restore ends
	Tenant string
	Tokens []backend.Token
	Cached int // tokens that were on the device
	// Counted is how many of the first tokens are no hit, or were booked as one before.
	Counted int
	// Ahead is set if no request waits, so there is nothing to decide or to book.
	Ahead bool
}

// A Restore fills a table from the tiers.
type Restore struct {
	prompt   Prompt
	keys     []blockindex.Key // of the blocks still to come
	progress time.Time        // when the last came

	// The first flight of keys are on their way, by read or else until lands.
	flight int
	from   Tier
	read   *diskcache.Read
	lands  time.Time
}

// Reached returns how many of the prompt's tokens have their KV, once Copy has run.
func (r *Restore) Reached() int { return r.prompt.Cached }

// Begin follows Settle and an allocation, and returns nil if no block is to be
// restored. Otherwise Continue must be called in each plan, this one included,
// until it reports the end or Abandon is called.
func (t *Tiers) Begin(p Prompt) *Restore {
	size, now := t.settings.BlockTokens, t.now()
	hits := p.Table.Blocks[:p.Cached/size]
	t.use(hits)
	key := t.identity.Root(p.Tenant)
	if len(hits) > 0 {
		key = t.device[hits[len(hits)-1]].Key
	}
	var keys []blockindex.Key
	var places []Tier
	// The last token is always computed, for its logits.
	for rest := p.Tokens[p.Cached : len(p.Tokens)-1]; len(rest) >= size; rest = rest[size:] {
		key = t.next(&key, rest[:size])
		// This comes before the allocation's evictions are placed, which could push the block out.
		_, onHost := t.host.Touch(key, now)
		onDisk := t.disk != nil && t.disk.Touch(key, now) && !t.diskHung
		if !onHost && !onDisk {
			break
		}
		place := Disk
		if onHost {
			place = Host
		}
		places = append(places, place)
		keys = append(keys, key)
	}
	t.place(!p.Ahead)
	if !p.Ahead && len(keys) > 0 {
		keys = keys[:t.choose(places)]
	}
	if len(keys) == 0 {
		return nil
	}
	return &Restore{prompt: p, keys: keys, progress: t.clock.Now()}
}

// Continue takes a restore as far as it can go without waiting, and reports
// whether it has ended. A block that is gone or damaged ends it early.
func (t *Tiers) Continue(r *Restore) (ended bool) {
	t.place(true)
	for moved := true; moved && len(r.keys) > 0; {
		switch {
		case r.flight > 0:
			moved = t.land(r)
		case t.cache.Adopt(r.prompt.Table, r.prompt.Tokens):
			r.keys, r.progress = r.keys[1:], t.clock.Now()
			r.prompt.Cached += t.settings.BlockTokens
		case t.loading[r.keys[0]]: // for another prompt, from which this one will adopt it
			moved = false
		default:
			moved = t.fetch(r)
		}
	}
	if len(r.keys) > 0 && t.settings.Links == nil && t.settings.Choice != Swap {
		if limit := r.progress.Add(diskTimeout); t.clock.Now().Before(limit) {
			t.planBy(limit)
		} else {
			t.giveUp(r)
		}
	}
	return len(r.keys) == 0
}

func (t *Tiers) giveUp(r *Restore) {
	if r.read != nil {
		t.costs.read.add(r.flight, diskTimeout)
	}
	if !r.prompt.Ahead {
		t.stats.Tiers[Disk].Waited += diskTimeout
		t.stats.Recomputes++
	}
	t.Abandon(r)
}

// Abandon ends a restore where it is.
func (t *Tiers) Abandon(r *Restore) {
	t.endFlight(r)
	r.keys = nil
}

// fetch starts on the next blocks that are in one tier.
func (t *Tiers) fetch(r *Restore) (moved bool) {
	n := leading(r.keys, t.onHost)
	r.from = Host
	if n == 0 && t.disk != nil {
		r.from, n = Disk, leading(r.keys, func(k blockindex.Key) bool { return !t.onHost(k) && t.disk.Has(k) })
	}
	switch links := t.settings.Links; {
	case n == 0:
		r.keys = nil
		return true
	case links != nil:
		bytes := int64(n) * int64(t.size)
		r.lands = links.FromHost.Book(bytes)
		if r.from == Disk { // the two links stream, so the slower sets the end
			if read := links.FromDisk.Book(bytes); read.After(r.lands) {
				r.lands = read
			}
		}
	case r.from == Host:
		return t.copyFromHost(r, n)
	default:
		r.read = t.disk.Read(r.keys[:n])
		if r.read == nil {
			return false
		}
		n = len(r.read.Keys)
	}
	r.flight = n
	for _, k := range r.keys[:n] {
		t.loading[k] = true
	}
	return true
}

func (t *Tiers) copyFromHost(r *Restore, n int) (moved bool) {
	if t.budget <= 0 {
		t.wakeLoop()
		return false
	}
	blocks := make([][]byte, min(n, max(1, t.budget/t.saved)))
	for i := range blocks {
		slot, _ := t.host.Find(r.keys[i])
		blocks[i] = t.hostSlot(slot)
	}
	t.budget -= len(blocks) * t.saved
	t.arrive(r, len(blocks), blocks)
	return true
}

func (t *Tiers) land(r *Restore) (moved bool) {
	n := r.flight
	var blocks [][]byte
	if r.read != nil {
		var took time.Duration
		blocks, took, moved = r.read.Result()
		if !moved {
			return false
		}
		t.costs.read.add(max(1, len(blocks)), took)
		n = len(blocks)
	} else if t.clock.Now().Before(r.lands) {
		t.planBy(r.lands)
		return false
	}
	whole := n == r.flight
	t.endFlight(r)
	t.arrive(r, n, blocks)
	if !whole {
		r.keys = nil
	}
	return true
}

func (t *Tiers) endFlight(r *Restore) {
	for _, k := range r.keys[:r.flight] {
		delete(t.loading, k)
	}
	if r.read != nil {
		r.read.Close()
	}
	if r.flight > 0 {
		t.wakeLoop() // another restore may have waited for these
	}
	r.flight, r.read = 0, nil
}

// arrive books the next n blocks as restored. A modelled transfer has no bytes to copy.
func (t *Tiers) arrive(r *Restore, n int, blocks [][]byte) {
	p, size, now := &r.prompt, t.settings.BlockTokens, t.clock.Now()
	for i, saved := range blocks {
		t.copies = append(t.copies, transfer{p.Table.Blocks[p.Cached/size+i], saved, route{up: true, awaited: !p.Ahead, from: r.from}})
	}
	reached := p.Cached + n*size
	usage := &t.stats.Tiers[r.from]
	if !p.Ahead {
		usage.HitTokens += max(0, reached-max(p.Cached, p.Counted))
		usage.Waited += now.Sub(r.progress)
	}
	p.Cached, r.keys, r.progress = reached, r.keys[n:], now
	t.arriving = true
	t.cache.Publish(p.Table, p.Tokens[:reached])
	t.arriving = false
}

func (t *Tiers) onHost(k blockindex.Key) bool {
	_, ok := t.host.Find(k)
	return ok
}

func leading(keys []blockindex.Key, is func(blockindex.Key) bool) (n int) {
	for n < len(keys) && is(keys[n]) {
		n++
	}
	return n
}
