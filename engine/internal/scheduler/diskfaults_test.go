package scheduler

import (
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tmbench/tmbench/engine/internal/backend"
	"github.com/tmbench/tmbench/engine/internal/diskcache"
	"github.com/tmbench/tmbench/engine/internal/tiers"
)

// hangingDisk holds the next call of one kind until it is freed.
type hangingDisk struct {
	diskcache.File
	next    atomic.Value // the kind
	freed   chan struct{}
	changes chan bool
}

func newHangingDisk(dir string) (*hangingDisk, diskcache.Settings) {
	d, s := &hangingDisk{freed: make(chan struct{}), changes: make(chan bool, 9)}, diskOf(dir, 1<<20, 0, 0)
	s.Wrap = func(f diskcache.File) diskcache.File { d.File = f; return d }
	s.Hung = func(hung bool) { d.changes <- hung }
	return d, s
}

func (d *hangingDisk) call(kind string) {
	if d.next.CompareAndSwap(kind, "") {
		<-d.freed
	}
}

func (d *hangingDisk) ReadAt(to []byte, at int64) (int, error) {
	d.call("read")
	return d.File.ReadAt(to, at)
}

func (d *hangingDisk) WriteAt(from []byte, at int64) (int, error) {
	d.call("write")
	return d.File.WriteAt(from, at)
}

func (d *hangingDisk) Truncate(size int64) error {
	d.call("truncate")
	return d.File.Truncate(size)
}

func (d *hangingDisk) Close() error {
	d.call("close")
	return d.File.Close()
}

func TestAHungDiskIsPassedOverAndTakenBack(t *testing.T) {
	for _, kind := range []string{"read", "write"} {
		for _, choice := range []tiers.Choice{tiers.Swap, tiers.Cheaper} {
			dir := t.TempDir()
			synctest.Test(t, func(t *testing.T) {
				disk, settings := newHangingDisk(dir)
				r := runTiered(t, cramped(), tiers.Settings{Disk: settings, Choice: choice})
				defer r.stop()
				for token := range backend.Token(9) { // enough for the cost of prefill to be known
					r.ask(request(token, 39, 1))
				}
				disk.next.Store(kind)
				began := time.Now()
				r.ask(request(0, 39, 1))
				if took := time.Since(began); took > 10*time.Second {
					t.Errorf("%s: the request that met the hang took %v", kind, took)
				}
				time.Sleep(time.Until(began.Add(10 * time.Second)))
				result, took := r.await(r.submit(t.Context(), request(1, 39, 1)))
				if hung := r.Stats().Below.Disk.Hung; !hung || result.Cached != 0 || took != 39*time.Millisecond {
					t.Errorf("%s: hung is %v, and a request had %d tokens cached after %v", kind, hung, result.Cached, took)
				}

				// The late read is of prompt 0, whose blocks prompt 1 has now. ask checks the reply.
				close(disk.freed)
				synctest.Wait()
				r.expect("on the device as the hang ends", request(1, 39, 1), [3]int{36, 0, 0})
				r.expect("after the hang", request(2, 39, 1), [3]int{0, 0, 36})
				if len(disk.changes) != 2 || !<-disk.changes || <-disk.changes {
					t.Errorf("%s: the hang and the recovery were not each reported once", kind)
				}
			})
		}
	}
}

func TestAHungDiskFailsAResetAndIsEmptiedLater(t *testing.T) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		disk, settings := newHangingDisk(dir)
		r := runTiered(t, cramped(), tiers.Settings{Disk: settings})
		r.ask(request(1, 39, 1))
		disk.next.Store("truncate")
		began := time.Now()
		if first, second := r.ResetCache(), r.ResetCache(); first || second || time.Since(began) > 10*time.Second {
			t.Errorf("two resets answered %v and %v after %v", first, second, time.Since(began))
		}
		close(disk.freed)
		synctest.Wait()
		r.stop()
		r = runTiered(t, cramped(), tiers.Settings{Disk: settings})
		defer r.stop()
		r.expect("after a restart", request(1, 39, 1), [3]int{})
	})
}

func TestAHungDiskDoesNotBlockShutdown(t *testing.T) {
	for _, kind := range []string{"read", "write", "close"} {
		dir := t.TempDir()
		synctest.Test(t, func(t *testing.T) {
			disk, settings := newHangingDisk(dir)
			defer close(disk.freed)
			r := runTiered(t, cramped(), tiers.Settings{Disk: settings, Choice: tiers.Swap})
			r.ask(request(1, 39, 1))
			r.ask(request(2, 39, 1))
			disk.next.Store(kind)
			r.submit(t.Context(), request(1, 39, 1))
			r.submit(t.Context(), request(3, 39, 1))
			time.Sleep(time.Second)
			began := time.Now()
			if err := r.halt(); err == nil || time.Since(began) > 10*time.Second {
				t.Errorf("%s: it stopped after %v with error %v", kind, time.Since(began), err)
			}
		})
	}
}

func TestOneRecomputeMendsAllTheDamageInAPrompt(t *testing.T) {
	const firstEntry, entryBytes, firstBlock = 64, 64, 64 + 64*64
	block := func(i int) int { return firstBlock + i*crampedBlockBytes }
	for name, damaged := range map[string][]int{
		"one block":             {block(4)},
		"several blocks":        {block(1), block(4), block(5), block(8)},
		"an entry, and a block": {firstEntry + 2*entryBytes, block(6)},
	} {
		for _, whileOpen := range []bool{false, true} {
			dir := t.TempDir()
			synctest.Test(t, func(t *testing.T) {
				below := tiers.Settings{Disk: diskOf(dir, 1<<20, 0, 0), Choice: tiers.Swap}
				r := runTiered(t, cramped(), below)
				r.ask(request(1, 39, 1))
				r.ask(request(2, 39, 1))
				if !whileOpen {
					r.stop()
				}
				if err := flipBytes(dir, damaged); err != nil {
					t.Fatal(err)
				}
				if !whileOpen {
					r = runTiered(t, cramped(), below)
				}
				if got := r.ask(request(1, 39, 1)); got[2] >= 36 {
					t.Errorf("%s: the damage cost nothing", name)
				}
				r.expect("a sound prompt", request(2, 39, 1), [3]int{0, 0, 36})
				r.expect(name, request(1, 39, 1), [3]int{0, 0, 36})
				r.stop()

				r = runTiered(t, cramped(), below)
				defer r.stop()
				r.expect(name+", after a restart", request(1, 39, 1), [3]int{0, 0, 36})
				if written := r.Stats().Below.Disk.Written; written != 0 {
					t.Errorf("%s: %d sound blocks were written again", name, written)
				}
			})
		}
	}
}

func flipBytes(dir string, places []int) error {
	files, _ := filepath.Glob(filepath.Join(dir, "*.kv"))
	data, err := os.ReadFile(files[0])
	if err != nil {
		return err
	}
	for _, at := range places {
		data[at] ^= 0xff
	}
	return os.WriteFile(files[0], data, 0o600)
}
