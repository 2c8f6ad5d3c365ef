package scheduler

import (
	"context"
	"flag"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/tmbench/tmbench/engine/eviction"
	"github.com/tmbench/tmbench/engine/internal/backend"
	"github.com/tmbench/tmbench/engine/internal/diskcache"
	"github.com/tmbench/tmbench/engine/internal/tiers"
)

func TestTiersChangeNoReplyAndLeakNoBlock(t *testing.T) {
	var seen Stats
	if checks := flag.Lookup("rapid.checks").Value; checks.String() == "500" { // each of these opens files
		_ = checks.Set("150")
		defer func() { _ = checks.Set("500") }()
	}
	rapid.Check(t, func(t *rapid.T) {
		dir, err := os.MkdirTemp("", "tiers")
		if err != nil {
			t.Fatal(err)
		}
		defer os.RemoveAll(dir)
		rapid.SyncTest(t, func(t *rapid.T) {
			size := rapid.IntRange(1, 3).Draw(t, "size")
			for range rapid.IntRange(1, 2).Draw(t, "starts") {
				s := randomTraffic(t, dir, size)
				seen.Preemptions += s.Preemptions
				seen.Migrated.Up += s.Migrated.Up
				for tier, usage := range s.Below.Tiers {
					seen.Below.Tiers[tier].HitTokens += usage.HitTokens
				}
			}
		})
	})
	if min(seen.Preemptions, seen.Migrated.Up, seen.Below.Tiers[tiers.Host].HitTokens, seen.Below.Tiers[tiers.Disk].HitTokens) < 50 {
		t.Errorf("the cases tried too little: %+v", seen)
	}
}

func randomTraffic(t *rapid.T, dir string, size int) Stats {
	ms := func(name string, most int) time.Duration {
		return time.Duration(rapid.IntRange(0, most).Draw(t, name)) * time.Millisecond
	}
	policy := rapid.SampledFrom([]string{eviction.LRU, eviction.Survival, eviction.TTL}).Draw(t, "policy")
	s := Settings{
		Pool:     backend.Pool{Blocks: rapid.IntRange(4, 16).Draw(t, "blocks"), BlockTokens: size},
		MaxBatch: rapid.IntRange(1, 6).Draw(t, "batch"), PrefillChunk: rapid.IntRange(1, 12).Draw(t, "chunk"),
		Migrate: policy != eviction.TTL && rapid.Bool().Draw(t, "migrate"),
	}
	s.Eviction, _ = eviction.New[backend.Block](policy, 80*time.Millisecond)
	below := tiers.Settings{HostBytes: int64(8 * size * rapid.IntRange(0, 30).Draw(t, "host"))}
	if policy == eviction.TTL {
		below.TTL = 80 * time.Millisecond
	}
	if slots := rapid.IntRange(0, 60).Draw(t, "disk"); slots > 0 {
		below.Disk = diskOf(dir, int64(4160+8*size*slots), ms("read", 9), ms("write", 9))
	}
	r := runTiered(t, s, below)
	defer r.stop()

	var sequences []*Sequence
	for range rapid.IntRange(5, 30).Draw(t, "requests") {
		session, length := rapid.IntRange(0, 4).Draw(t, "session"), s.Pool.Tokens()-1-rapid.IntRange(0, s.Pool.Tokens()-2).Draw(t, "shorter")
		req := request(backend.Token(session), length, rapid.IntRange(1, s.Pool.Tokens()-length).Draw(t, "reply"))
		req.Prompt[rapid.IntRange(0, length-1).Draw(t, "fork")] = backend.Token(session % 2)
		req.Session, req.Tenant = uint64(session), rapid.SampledFrom([]string{"", "", "", "a"}).Draw(t, "tenant")
		ctx, cancel := context.WithCancel(context.Background())
		defer cancel()
		sequences = append(sequences, r.submit(ctx, req))
		time.Sleep(ms("pause", 60))
		if rapid.IntRange(0, 29).Draw(t, "reset") == 15 {
			r.ResetCache()
		}
		if rapid.IntRange(0, 9).Draw(t, "cancel") == 5 {
			cancel()
		}
	}
	cached := 0
	for _, q := range sequences {
		result, _ := r.await(q)
		cached += result.Cached
	}
	time.Sleep(time.Minute)
	now := r.Stats()
	restored := now.Below.Tiers[tiers.Host].HitTokens + now.Below.Tiers[tiers.Disk].HitTokens
	if now.HeldBlocks != 0 || now.Below.Unwritten != 0 || now.CachedTokens != cached || restored > cached || now.MissedTokens+cached != now.PromptTokens {
		t.Errorf("at rest, with %d tokens cached: %+v", cached, now)
	}
	return now
}

func TestEachTierServesWhatTheOneAboveHasLost(t *testing.T) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		below := tiers.Settings{HostBytes: 20 * crampedBlockBytes, Disk: diskOf(dir, 1<<20, 0, 0)}
		r := runTiered(t, cramped(), below)
		for token := range backend.Token(5) {
			r.expect("a new prompt", request(token, 39, 1), [3]int{})
		}
		r.expect("the last prompt", request(4, 39, 1), [3]int{36, 0, 0})
		r.expect("the one before", request(3, 39, 1), [3]int{0, 36, 0})
		r.expect("the first", request(0, 39, 1), [3]int{0, 0, 36})
		foreign := request(1, 39, 1)
		foreign.Tenant = "other"
		r.expect("another tenant's", foreign, [3]int{})
		r.stop()

		r = runTiered(t, cramped(), below)
		r.expect("after a restart", request(1, 39, 1), [3]int{0, 0, 36})
		r.expect("the tenant's own", foreign, [3]int{0, 0, 36})
		if !r.ResetCache() {
			t.Error("the reset failed")
		}
		r.expect("on the host before a reset", request(1, 39, 1), [3]int{})
		r.stop()

		r = runTiered(t, cramped(), below)
		r.expect("on disk before a reset", request(2, 39, 1), [3]int{})
		r.stop()
	})
}

func TestATTLRunsFromTheLastUseInAnyTierAndAcrossRestarts(t *testing.T) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		start := func(below tiers.Settings) tiered {
			s := cramped()
			s.Eviction, _ = eviction.New[backend.Block](eviction.TTL, time.Minute)
			below.TTL = time.Minute
			return runTiered(t, s, below)
		}
		for hit, below := range map[[3]int]tiers.Settings{{0, 36, 0}: {HostBytes: 1 << 20}, {0, 0, 36}: {Disk: diskOf(dir, 1<<20, 0, 0)}} {
			r := start(below)
			r.ask(request(1, 39, 1))
			for _, c := range []struct {
				idle time.Duration
				want [3]int
			}{{50 * time.Second, hit}, {50 * time.Second, hit}, {70 * time.Second, [3]int{}}} {
				time.Sleep(c.idle / 2)
				r.ask(request(2, 39, 1)) // its eviction is no use of it
				if below.HostBytes == 0 {
					r.stop()
					r = start(below)
				}
				time.Sleep(c.idle / 2)
				r.expect("after "+c.idle.String(), request(1, 39, 1), c.want)
			}
			r.stop()
		}
	})
}

func TestAMissTakesTheCheaperWayAndNoticesAChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := runTiered(t, cramped(), tiers.Settings{HostBytes: 1 << 20})
		defer r.stop()
		swapsOf := func(n int) (swaps int) {
			for i := range n {
				swaps += r.ask(request(backend.Token(i%2), 39, 1))[1] / 36
			}
			return swaps
		}
		for token := range backend.Token(8) {
			r.ask(request(2+token, 39, 1))
		}
		// Computing a block takes 4 ms.
		for _, c := range []struct {
			perCopy time.Duration
			swaps   int
		}{{3 * time.Millisecond, 32}, {5 * time.Millisecond, 2}, {time.Millisecond, 32}} {
			r.copier.perCopy = c.perCopy
			swapsOf(64)
			before := r.Stats().Below
			if swaps, after := swapsOf(32), r.Stats().Below; swaps != c.swaps || after.Swaps-before.Swaps != swaps || after.Recomputes-before.Recomputes != 32-swaps {
				t.Errorf("at %v a copy, %d of 32 misses were swaps, want %d; the counts went from %+v to %+v", c.perCopy, swaps, c.swaps, before, after)
			}
		}
	})
}

func TestAChoiceCanBeForced(t *testing.T) {
	for choice, want := range map[tiers.Choice]int{tiers.Swap: 36, tiers.Recompute: 0} {
		synctest.Test(t, func(t *testing.T) {
			r := runTiered(t, cramped(), tiers.Settings{HostBytes: 1 << 20, Choice: choice})
			defer r.stop()
			r.copier.perCopy = time.Duration(want) * time.Second // so the choice is the worse one
			r.ask(request(0, 39, 1))
			r.ask(request(1, 39, 1))
			for i := range backend.Token(20) {
				r.expect("forced", request(i%2, 39, 1), [3]int{0, want, 0})
			}
		})
	}
}

func TestASlowDiskHoldsUpOnlyThoseWhoNeedIt(t *testing.T) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		first := runTiered(t, ample(), tiers.Settings{Disk: diskOf(dir, 1<<20, 0, time.Second)})
		if _, took := first.await(first.submit(t.Context(), request(1, 41, 9))); took != 41*time.Millisecond {
			t.Errorf("slow writes made the first token take %v", took)
		}
		first.stop()

		r := runTiered(t, ample(), tiers.Settings{Disk: diskOf(dir, 1<<20, 2*time.Second, time.Second), Choice: tiers.Swap})
		leader, follower := r.submit(t.Context(), request(1, 41, 1)), r.submit(t.Context(), request(1, 41, 1))
		began := time.Now()
		r.await(r.submit(t.Context(), request(2, 8, 50)))
		if time.Since(began) != 57*time.Millisecond {
			t.Errorf("an unrelated request took %v", time.Since(began))
		}
		for _, q := range []*Sequence{leader, follower} {
			if result, took := r.await(q); result.Cached != 40 || took.Truncate(time.Second) != 20*time.Second {
				t.Errorf("%d tokens came after %v, want 40 after ten reads", result.Cached, took)
			}
		}
		if disk := r.Stats().Below.Tiers[tiers.Disk]; disk.HitTokens != 40 || disk.Waited != 20*time.Second {
			t.Errorf("the disk is booked with %+v, want one prompt's", disk)
		}
		r.stop()

		r = runTiered(t, ample(), tiers.Settings{Disk: diskOf(dir, 1<<20, 2*time.Second, 0)})
		if result, took := r.await(r.submit(t.Context(), request(1, 41, 1))); result.Cached != 0 || took > 6*time.Second {
			t.Errorf("free to choose, it waited %v for %d tokens", took, result.Cached)
		}
		r.stop()
	})
}

func TestALongPromptComesBackInChunksBetweenOthersSteps(t *testing.T) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		s := cramped()
		s.Pool.Blocks = 15
		r := runPadded(t, s, tiers.Settings{HostBytes: 2 << 30, Choice: tiers.Swap}, 64<<20-crampedBlockBytes)
		r.ask(request(1, 39, 1))
		r.ask(request(2, 59, 1))
		r.copier.perCopy = time.Second
		other, long := r.submit(t.Context(), request(3, 1, 9)), r.submit(t.Context(), request(1, 39, 1))
		var last, longest time.Duration
		for out := range other.Tokens() {
			last, longest = out.After, max(longest, out.After-last)
		}
		if result, _ := r.await(long); result.Cached != 36 || longest.Truncate(time.Second) != 4*time.Second {
			t.Errorf("%d tokens came back, and held up a stream for %v; want 36, four blocks at a time", result.Cached, longest)
		}
		r.stop()

		r = runPadded(t, cramped(), tiers.Settings{Disk: diskOf(dir, 81<<20, 0, 0), Choice: tiers.Swap}, 10<<20)
		r.ask(request(1, 33, 1))
		r.stop()
		r = runPadded(t, cramped(), tiers.Settings{Disk: diskOf(dir, 81<<20, 0, 0), Choice: tiers.Swap}, 10<<20)
		r.expect("more than one read", request(1, 33, 1), [3]int{0, 0, 32})
		r.stop()
	})
}

func TestABlockThatIsEvictedWhileTheDiskIsBusyIsDroppedAndNotWrittenLater(t *testing.T) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		disk := diskOf(dir, 1<<30, 0, 0)
		disk.Wrap = func(f diskcache.File) diskcache.File { return slowDisk{File: headsOnly{f}, write: time.Second} }
		r := runPadded(t, cramped(), tiers.Settings{Disk: disk, Choice: tiers.Swap}, 16<<20) // eight fill the queue
		defer r.stop()
		r.ask(request(1, 39, 1))
		r.ask(request(2, 7, 1)) // its last tokens overwrite the first prompt's ninth block
		time.Sleep(time.Hour)
		if below := r.Stats().Below; below.Dropped != 1 || below.Unwritten != 0 || below.Disk.Written != 9 {
			t.Errorf("%+v", below)
		}
		r.expect("the first prompt", request(1, 39, 1), [3]int{32, 0, 0})
	})
}

// headsOnly spares a real disk the padding of large blocks.
type headsOnly struct{ diskcache.File }

func (f headsOnly) WriteAt(from []byte, at int64) (int, error) {
	_, err := f.File.WriteAt(from[:min(len(from), 4096)], at)
	return len(from), err
}
