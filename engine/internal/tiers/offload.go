package tiers

import (
	"slices"
	"time"

	"github.com/tmbench/tmbench/engine/internal/backend"
	"github.com/tmbench/tmbench/engine/internal/blockindex"
)

const (
	// writeBytes is the most that is copied off the device before a step, only to be written.
	writeBytes = 32 << 20
	// writeBacklog stands in for the disk's queue on a modelled link.
	writeBacklog = time.Second
)

// A resident is a block in the device's prefix tree.
type resident struct {
	blockindex.Entry
	dirty  bool // the disk should have it, and does not
	listed bool // in Tiers.dirty, perhaps from an earlier life
}

type eviction struct {
	resident
	block backend.Block
}

// Inserted implements kvcache.Watcher.
func (t *Tiers) Inserted(b, parent backend.Block, tenant string, tokens []backend.Token) {
	if cap(t.device) <= int(b) { // append would grow it by only a quarter, and so copy it five times over
		t.device = slices.Grow(t.device, int(b)+1)
	}
	for len(t.device) <= int(b) {
		t.device = append(t.device, resident{})
	}
	r := &t.device[b]
	if parent < 0 {
		r.Entry = blockindex.Entry{Key: t.next(new(t.identity.Root(tenant)), tokens), Used: t.now()}
	} else { // no newer than its parent, which it would otherwise outlive
		p := &t.device[parent]
		r.Entry = blockindex.Entry{Key: t.next(&p.Key, tokens), Used: p.Used, Depth: p.Depth + 1}
	}
	// The host's copy saves a transfer if it lasts, but must not cost another block its place.
	if slot, ok := t.host.Find(r.Key); ok {
		t.host.Spare(slot)
	}
	if t.disk != nil && !t.arriving {
		t.disk.Recomputed(r.Key)
	}
	t.touchDisk(b)
}

// Released implements kvcache.Watcher.
func (t *Tiers) Released(path []backend.Block) { t.use(path) }

// Removed implements kvcache.Watcher.
func (t *Tiers) Removed(b backend.Block, wanted bool) {
	if wanted {
		t.evicted = append(t.evicted, eviction{t.device[b], b})
	}
	t.setDirty(b, false)
}

func (t *Tiers) use(path []backend.Block) {
	now := t.now()
	for _, b := range path {
		t.device[b].Used = now
		t.touchDisk(b)
	}
}

func (t *Tiers) touchDisk(b backend.Block) {
	if r := &t.device[b]; t.disk != nil && !t.disk.Touch(r.Key, r.Used) {
		t.setDirty(b, true)
		if !r.listed {
			r.listed, t.dirty = true, append(t.dirty, b)
		}
	}
}

func (t *Tiers) setDirty(b backend.Block, dirty bool) {
	switch r := &t.device[b]; {
	case dirty && !r.dirty:
		t.stats.Unwritten++
	case r.dirty && !dirty:
		t.stats.Unwritten--
	}
	t.device[b].dirty = dirty
}

// Settle lets the blocks that were evicted so far be found in the tiers.
func (t *Tiers) Settle() { t.place(true) }

// place finds room below for the blocks that were evicted. It must come before
// any copy into them is listed. They are urgent if the next step overwrites them.
func (t *Tiers) place(urgent bool) {
	if len(t.evicted) == 0 {
		return
	}
	before := len(t.copies)
	for i := range slices.Backward(t.evicted) { // the best first, so that none is copied only to be replaced
		e := &t.evicted[i]
		if _, ok := t.host.Touch(e.Key, e.Used); !ok {
			if slot, ok := t.host.Put(e.Entry); ok {
				t.copies = append(t.copies, transfer{block: e.block, saved: t.hostSlot(slot)})
			}
		}
		if e.dirty && t.diskBusy() {
			t.stats.Dropped++
		} else if e.dirty {
			t.write(e.block, e.Entry)
		}
	}
	t.evicted = t.evicted[:0]
	if links, bytes := t.settings.Links, int64(len(t.copies)-before)*int64(t.size); links != nil && bytes > 0 {
		if urgent {
			t.stall += links.ToHost.Time(bytes)
		} else {
			links.ToHost.Book(bytes)
		}
	}
}

func (t *Tiers) writeThrough() {
	for budget := writeBytes; len(t.dirty) > 0 && budget > 0; t.dirty = t.dirty[1:] {
		b := t.dirty[0]
		r := &t.device[b]
		if r.dirty {
			if t.diskBusy() {
				return
			}
			t.write(b, r.Entry)
			t.setDirty(b, false)
			budget -= t.saved
		}
		r.listed = false
	}
	if len(t.dirty) > 0 {
		t.wakeLoop()
	}
}

// diskBusy sees to it that a step is planned once the disk is not.
func (t *Tiers) diskBusy() bool {
	if links := t.settings.Links; links != nil {
		if over := links.ToDisk.Backlog() - writeBacklog; over > 0 {
			t.planBy(t.clock.Now().Add(over + writeBacklog/2))
			return true
		}
	}
	return t.disk.Busy()
}

func (t *Tiers) write(b backend.Block, e blockindex.Entry) {
	if w := t.disk.Reserve(e); w != nil {
		t.copies, t.writes = append(t.copies, transfer{block: b, saved: w.Data}), append(t.writes, w)
		if links := t.settings.Links; links != nil {
			links.ToDisk.Book(int64(t.size))
		}
	}
}

// Spill moves at most that many blocks of a prompt's tail off the device before
// their room is needed, and returns how many. It spares what other prompts need.
func (t *Tiers) Spill(tenant string, tokens []backend.Token, most int) int {
	if t.stats.Tiers[Host].Slots == 0 && t.stats.Unwritten > 0 {
		return 0 // they might be lost
	}
	t.place(true)
	spilt := t.cache.Spill(tenant, tokens, most)
	t.place(false)
	return spilt
}
