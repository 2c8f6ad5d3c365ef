// Package tiers is KV offloading: it keeps blocks below the device, in host memory
// and on disk.
//
// A block goes to the host when the device evicts it. It goes to disk as soon as
// it is computed, so that a crash loses little. A prompt that misses on the device
// gets its blocks first, and fills them from the tiers while other sequences run.
//
// The indexes change while a step is planned. The copies that this calls for are
// listed, and Copy makes them in that order before the step runs. So no slot or
// block needs pinning: whatever reuses one comes later in the list.
package tiers

import (
	"errors"
	"fmt"
	"math"
	"time"
	"unsafe"

	"github.com/tmbench/tmbench/engine/internal/backend"
	"github.com/tmbench/tmbench/engine/internal/blockindex"
	"github.com/tmbench/tmbench/engine/internal/clock"
	"github.com/tmbench/tmbench/engine/internal/diskcache"
	"github.com/tmbench/tmbench/engine/internal/kvcache"
	"github.com/tmbench/tmbench/engine/internal/offheap"
)

// A Tier is a place below the device.
type Tier int

// The tiers, the faster first.
const (
	Host Tier = iota
	Disk
	tierCount
)

func (t Tier) String() string { return [...]string{"host", "disk"}[t] }

// Settings describe the tiers of one pool.
type Settings struct {
	BlockTokens int
	Named       bool           // as in backend.Pool
	Model       blockindex.Key // the identity of the weights
	HostBytes   int64          // 0 is no host tier
	// Disk needs only Dir, Size, Warn, Hung and InMemory. Without a Dir there is no disk tier.
	Disk   diskcache.Settings
	TTL    time.Duration // how long an idle block is kept; 0 is until its room is needed
	Choice Choice
	Links  *Links      // for a back end whose blocks hold nothing; else nil
	Clock  clock.Clock // nil is the system's
}

// Usage describes a tier, and what it has done since the start.
type Usage struct {
	Blocks, Slots int // Slots is 0 for a tier that is off
	HitTokens     int
	Waited        time.Duration // by requests, for its blocks
}

// Stats is the tiers' state at one moment.
type Stats struct {
	Tiers             [tierCount]Usage
	BlockBytes        int
	Swaps, Recomputes int // decisions
	// In blocks: those still to be written, and those evicted before they could be.
	Unwritten, Dropped int
	Disk               diskcache.Stats
}

// Tiers belong to the step loop, which calls Open, Seal and Copy for every step.
// Reset and Stats may be called from elsewhere, under the lock that the loop holds
// for all but Copy and Stepped.
type Tiers struct {
	settings    Settings
	copier      backend.Copier
	size, saved int // of a block
	identity    blockindex.Key
	cache       *kvcache.Manager
	wake        chan struct{}
	clock       clock.Clock
	started     time.Time

	device  []resident // by block
	evicted []eviction // since the last call of place
	dirty   []backend.Block

	host   *blockindex.Index // has no slots when it is off
	memory []uint32
	disk   *diskcache.Store // nil when it is off

	diskHung  bool // as of this plan
	diskHangs int

	loading  map[blockindex.Key]bool // on their way up
	arriving bool                    // the blocks that are being published were restored, not computed
	budget   int                     // bytes that may yet come from the host before this step
	deadline time.Time               // zero if no restore waits for a time
	copies   []transfer
	writes   []*diskcache.Write
	stall    time.Duration

	costs  costs
	copied [tierCount]time.Duration // Copy's share of Waited, until the lock is held again
	stats  Stats
}

// New reserves the host's memory and opens the disk cache. The caller must call Close.
func New(c backend.Copier, s Settings) (*Tiers, error) {
	t := &Tiers{settings: s, copier: c, clock: clock.OrReal(s.Clock), wake: make(chan struct{}, 1), loading: map[blockindex.Key]bool{}}
	t.started = t.clock.Now()
	t.size, t.saved = c.BlockBytes()
	t.identity = s.Model.Root(fmt.Sprintf("%s; %d tokens in %d bytes", c.Layout(), s.BlockTokens, t.saved))
	slots := int(min(s.HostBytes/int64(t.size), math.MaxInt32))
	if s.HostBytes > 0 && slots == 0 {
		return nil, fmt.Errorf("--host-cache must hold a block, which takes %d bytes", t.size)
	}
	t.host, t.stats.Tiers[Host].Slots, t.stats.BlockBytes = blockindex.New(slots, nil), slots, t.size
	var err error
	if bytes := slots * t.saved; bytes > 0 {
		if t.memory, err = offheap.Reserve((bytes + 3) / 4); err != nil {
			return nil, fmt.Errorf("cannot reserve the memory of --host-cache: %w", err)
		}
	}
	if d := s.Disk; d.Dir != "" {
		d.Identity, d.BlockBytes, d.SavedBytes, d.Wake = t.identity, t.size, t.saved, t.wakeLoop
		if t.disk, err = diskcache.Open(d); err != nil {
			return nil, errors.Join(fmt.Errorf("--disk-cache %s: %w", d.Dir, err), t.Close())
		}
	}
	return t, nil
}

// Attach puts the tiers below an empty cache. It returns a channel with room for
// one signal, on which they ask for another step.
func (t *Tiers) Attach(cache *kvcache.Manager) chan struct{} {
	t.cache = cache
	cache.Watch(t)
	return t.wake
}

// next returns the key of the block of tokens that follows k's.
func (t *Tiers) next(k *blockindex.Key, tokens []backend.Token) blockindex.Key {
	if t.settings.Named {
		return k.NextNamed(tokens)
	}
	return k.Next(tokens)
}

func (t *Tiers) wakeLoop() {
	select {
	case t.wake <- struct{}{}:
	default:
	}
}

// now is on the clock that outlives the process, and yet never runs back within it.
func (t *Tiers) now() int64 { return t.started.UnixNano() + int64(t.clock.Now().Sub(t.started)) }

// Open starts the plan of a step.
func (t *Tiers) Open() {
	t.budget, t.deadline = restoreBytes, time.Time{}
	for tier, d := range t.copied {
		t.stats.Tiers[tier].Waited += d
	}
	clear(t.copied[:])
	t.expire()
	t.checkDisk()
}

// checkDisk forgets the disk's speed at a hang. A read of seconds in the average would have
// prompts recomputed for long after the disk had recovered.
func (t *Tiers) checkDisk() {
	if t.disk == nil {
		return
	}
	now := t.disk.Stats()
	if now.Hangs != t.diskHangs {
		t.costs.read = meter{}
	}
	t.diskHung, t.diskHangs = now.Hung, now.Hangs
}

// Seal ends the plan of a step, after which no block may be allocated until Copy returns.
func (t *Tiers) Seal() {
	t.place(true)
	t.writeThrough()
}

// Deadline returns when to plan again even if nothing else happens, or zero.
func (t *Tiers) Deadline() time.Time { return t.deadline }

func (t *Tiers) planBy(at time.Time) {
	t.deadline = clock.Earliest(t.deadline, at)
}

func (t *Tiers) expire() {
	if t.settings.TTL == 0 {
		return
	}
	then := t.now() - int64(t.settings.TTL)
	for more := true; more; {
		_, more = t.host.Expire(then)
	}
	if t.disk != nil {
		t.disk.Expire(then)
	}
}

// Reset forgets every block. The channel delivers when the disk has too.
func (t *Tiers) Reset() <-chan error {
	t.host, t.evicted = blockindex.New(t.stats.Tiers[Host].Slots, nil), t.evicted[:0]
	if t.disk != nil {
		return t.disk.Reset()
	}
	done := make(chan error)
	close(done)
	return done
}

// Stats returns the state as it is now.
func (t *Tiers) Stats() Stats {
	t.expire()
	s := t.stats
	s.Tiers[Host].Blocks = t.host.Len()
	if t.disk != nil {
		s.Disk = t.disk.Stats()
		s.Tiers[Disk].Blocks, s.Tiers[Disk].Slots = s.Disk.Blocks, s.Disk.Slots
		s.Unwritten += s.Disk.Queued
	}
	return s
}

func (t *Tiers) hostSlot(i int) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(t.memory))), 4*len(t.memory))[i*t.saved:][:t.saved]
}

// Flush writes what the disk still lacks of the device's blocks. It gives up after
// timeout, or when the disk hangs. It is for when the step loop has ended.
func (t *Tiers) Flush(timeout time.Duration) error {
	if t.disk == nil {
		return nil
	}
	for end := t.clock.Now().Add(timeout); t.unflushed() && !t.disk.Stats().Hung && t.clock.Now().Before(end); {
		t.Open()
		t.Seal()
		if copied, err := t.Copy(); err != nil {
			return err
		} else if !copied && t.unflushed() {
			t.clock.SleepUntil(t.clock.Now().Add(time.Millisecond))
		}
	}
	return nil
}

// unflushed leaves out the writes that a failed copy never committed.
func (t *Tiers) unflushed() bool { return len(t.dirty) > 0 || t.disk.Stats().Queued > len(t.writes) }

// Close frees the host's memory, and finishes the writes that are queued.
func (t *Tiers) Close() (err error) {
	if t.disk != nil {
		err = t.disk.Close()
	}
	if t.memory != nil {
		err = errors.Join(err, offheap.Free(t.memory))
	}
	return err
}
