package scheduler

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/tmbench/tmbench/engine/eviction"
	"github.com/tmbench/tmbench/engine/internal/backend"
	"github.com/tmbench/tmbench/engine/internal/diskcache"
	"github.com/tmbench/tmbench/engine/internal/tiers"
)

// digestCopier is a digestBackend whose blocks can leave, and whose work takes
// time on a synctest clock.
type digestCopier struct {
	*digestBackend
	perToken, perCopy time.Duration
	padding           int // bytes of a saved block that are never touched
}

func (c *digestCopier) Step(batch []backend.Segment) ([]backend.Token, error) {
	for _, s := range batch {
		time.Sleep(c.perToken * time.Duration(len(s.Tokens)))
	}
	return c.digestBackend.Step(batch)
}

func (c *digestCopier) BlockBytes() (size, saved int) {
	size = 8*c.blockTokens + c.padding
	return size, size
}

func (c *digestCopier) Layout() string { return "digest" }

func (c *digestCopier) Save(blocks []backend.Block, to [][]byte) error {
	for i, b := range blocks {
		_, _ = binary.Encode(to[i], binary.LittleEndian, c.slots[int(b)*c.blockTokens:][:c.blockTokens])
	}
	return nil
}

func (c *digestCopier) Restore(blocks []backend.Block, from [][]byte) error {
	time.Sleep(c.perCopy * time.Duration(len(blocks)))
	for i, b := range blocks {
		_, _ = binary.Decode(from[i], binary.LittleEndian, c.slots[int(b)*c.blockTokens:][:c.blockTokens])
	}
	return nil
}

// slowDisk takes time over each read and write, on a synctest clock.
type slowDisk struct {
	diskcache.File
	read, write time.Duration
}

func (d slowDisk) ReadAt(to []byte, at int64) (int, error) {
	time.Sleep(d.read)
	return d.File.ReadAt(to, at)
}

func (d slowDisk) WriteAt(from []byte, at int64) (int, error) {
	time.Sleep(d.write)
	return d.File.WriteAt(from, at)
}

func diskOf(dir string, bytes int64, read, write time.Duration) diskcache.Settings {
	return diskcache.Settings{Dir: dir, Size: bytes, Warn: func(err error) { panic(err) },
		Wrap: func(f diskcache.File) diskcache.File { return slowDisk{f, read, write} }}
}

// tiered is a scheduler with tiers that runs by itself, in a synctest bubble.
type tiered struct {
	rig
	copier *digestCopier
	halt   func() error
}

func (r tiered) stop() {
	if err := r.halt(); err != nil {
		r.t.Error(err)
	}
}

func runTiered(t rapid.TB, s Settings, below tiers.Settings) tiered { return runPadded(t, s, below, 0) }

func runPadded(t rapid.TB, s Settings, below tiers.Settings, padding int) tiered {
	c := &digestCopier{digestBackend: &digestBackend{blockTokens: s.Pool.BlockTokens, slots: make([]uint64, s.Pool.Tokens())}, perToken: time.Millisecond, padding: padding}
	below.BlockTokens, s.EOS, s.MaxQueue, s.PrefixCache = s.Pool.BlockTokens, eos, 100, true
	var err error
	if s.Tiers, err = tiers.New(c, below); err != nil {
		t.Fatal(err)
	}
	if s.Eviction == nil {
		s.Eviction, _ = eviction.New[backend.Block](eviction.LRU, 0)
	}
	r := rig{New(c, s), t, c.digestBackend}
	ctx, cancel := context.WithCancel(context.Background())
	ran := make(chan error)
	go func() { ran <- r.Run(ctx) }()
	return tiered{r, c, func() error {
		cancel()
		return errors.Join(<-ran, s.Tiers.Flush(time.Hour), s.Tiers.Close())
	}}
}

// await fails unless a request gets the reply that it would with no cache.
func (r tiered) await(q *Sequence) (result Result, firstToken time.Duration) {
	var got []backend.Token
	for out := range q.Tokens() {
		got = append(got, out.Token)
		if len(got) == 1 {
			firstToken = out.After
		}
	}
	want := expected(q.request)
	if q.ctx.Err() != nil && q.Result().Err != nil {
		want = want[:len(got)]
	}
	if !slices.Equal(got, want) || q.Result().Cached >= len(q.request.Prompt) {
		r.t.Errorf("got %v and %+v, want %v", got, q.Result(), want)
	}
	synctest.Wait()
	return q.Result(), firstToken
}

// ask returns the tokens that came from the device, the host and the disk.
func (r tiered) ask(req Request) [3]int {
	before := r.Stats().Below.Tiers
	result, _ := r.await(r.submit(context.Background(), req))
	after := r.Stats().Below.Tiers
	host, disk := after[tiers.Host].HitTokens-before[tiers.Host].HitTokens, after[tiers.Disk].HitTokens-before[tiers.Disk].HitTokens
	return [3]int{result.Cached - host - disk, host, disk}
}

func (r tiered) expect(why string, req Request, want [3]int) {
	r.t.Helper()
	if got := r.ask(req); got != want {
		r.t.Errorf("%s: device, host and disk gave %v tokens, want %v", why, got, want)
	}
}

// cramped holds one prompt of 39 tokens, of which 36 can hit.
func cramped() Settings {
	return Settings{Pool: backend.Pool{Blocks: 10, BlockTokens: 4}, MaxBatch: 8, PrefillChunk: 64}
}

const crampedBlockBytes = 32
