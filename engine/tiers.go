package engine

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/tmbench/tmbench/engine/eviction"
	"github.com/tmbench/tmbench/engine/internal/backend"
	"github.com/tmbench/tmbench/engine/internal/blockindex"
	"github.com/tmbench/tmbench/engine/internal/clock"
	"github.com/tmbench/tmbench/engine/internal/diskcache"
	"github.com/tmbench/tmbench/engine/internal/model"
	"github.com/tmbench/tmbench/engine/internal/offheap"
	"github.com/tmbench/tmbench/engine/internal/sim"
	"github.com/tmbench/tmbench/engine/internal/tiers"
)

const (
	defaultDiskCacheSize = 10e9
	// flushTimeout is how long a stopping engine goes on writing its cache to disk.
	flushTimeout = 10 * time.Second
)

// Tiers describe KV offloading, to host memory and to disk. The zero value is none.
type Tiers struct {
	HostCache     int64  // bytes of host memory for the blocks that the device evicts
	DiskCache     string // a folder that keeps blocks from one run to the next
	DiskCacheSize int64  // the most bytes in it; 0 is 10 GB
	Restore       string // "swap", "recompute", or "auto" or "" for the cheaper
	Migrate       bool   // move sessions down while they wait, and up before they are due
}

var restoreChoices = map[string]tiers.Choice{"": tiers.Cheaper, "auto": tiers.Cheaper, "swap": tiers.Swap, "recompute": tiers.Recompute}

func (t Tiers) tiered() bool { return t.HostCache > 0 || t.DiskCache != "" }

func (t Tiers) diskBytes() int64 {
	if t.DiskCache == "" {
		return 0
	}
	return cmp.Or(t.DiskCacheSize, defaultDiskCacheSize)
}

func (s Settings) validateTiers() error {
	const give = "give --host-cache SIZE or --disk-cache DIR"
	switch choice, ok := restoreChoices[s.Restore]; {
	case !ok:
		return fmt.Errorf("--restore must be auto, swap or recompute, not %q", s.Restore)
	case s.HostCache < 0 || s.DiskCacheSize < 0:
		return fmt.Errorf("--host-cache and --disk-cache-size must be above 0, not %d", min(s.HostCache, s.DiskCacheSize))
	case s.DiskCacheSize > 0 && s.DiskCache == "":
		return errors.New("--disk-cache-size needs --disk-cache DIR")
	case s.Restore != "" && !s.tiered():
		return errors.New("--restore needs KV offloading; " + give)
	case s.Migrate && !s.tiered():
		return errors.New("--migrate needs KV offloading; " + give)
	case s.NoPrefixCache && s.tiered():
		return errors.New("--host-cache and --disk-cache keep prefixes, which --no-prefix-cache never reuses; leave out one or the other")
	case s.Migrate && choice == tiers.Recompute:
		return errors.New("--migrate loads offloaded blocks back, which --restore recompute forbids; leave out one or the other")
	case s.Migrate && s.Eviction == eviction.TTL:
		return errors.New("--migrate does not work with --eviction ttl, since loading a block back would renew its TTL; give --eviction lru or survival")
	}
	return nil
}

// identify returns what a disk cache or the other side of a pair knows the model
// by. Without either it spares the work.
func (s Settings) identify(m *model.Model) (identity blockindex.Key) {
	if s.DiskCache != "" || s.Disaggregate {
		identity = m.Identity()
	}
	return identity
}

// openTiers returns nil if there are none. They warn on log for as long as they run.
func openTiers(ctx context.Context, d device, c clock.Clock, log io.Writer) (*tiers.Tiers, error) {
	s := d.settings
	if !s.tiered() {
		return nil, nil
	}
	copier := d.backend.(backend.Copier)
	if err := d.fitTiers(copier, offheap.Physical()); err != nil {
		return nil, err
	}
	settings := tiers.Settings{
		BlockTokens: s.BlockTokens, Named: s.pool().Named, Model: d.identity, HostBytes: s.HostCache, Choice: restoreChoices[s.Restore], Clock: c,
		Disk: diskcache.Settings{Dir: s.DiskCache, Size: s.diskBytes(), InMemory: s.virtual != nil, Warn: func(err error) {
			fmt.Fprintf(log, "warning: --disk-cache: %v; the disk cache keeps its present blocks, and grows again when it can\n", err)
		}},
	}
	settings.Disk.Hung = func(hung bool) {
		if hung {
			fmt.Fprintf(log, "warning: --disk-cache: %v; prompts are computed without it until it does\n", diskcache.ErrHung)
		} else {
			fmt.Fprintln(log, "warning: --disk-cache: the disk answers again, and is back in use")
		}
	}
	if s.Eviction == eviction.TTL {
		settings.TTL = cmp.Or(s.TTL, eviction.DefaultTTL)
	}
	if b, ok := d.backend.(*sim.Backend); ok {
		settings.Model = sha256.Sum256([]byte("a simulation of " + s.Model))
		settings.Links = &tiers.Links{ // each direction has a lane of its own
			FromHost: b.Links.Host, ToHost: b.Links.Host.Twin(),
			FromDisk: s.fromStorage(b.Links), ToDisk: b.Links.Storage.Twin(),
			Stall: b.Stall,
		}
	}
	if s.DiskCache == "" || s.virtual != nil {
		return tiers.New(copier, settings)
	}
	return awaitDisk(ctx, log, func() (*tiers.Tiers, error) { return tiers.New(copier, settings) })
}

// awaitDisk says so if open takes long, and leaves it behind when ctx ends: a disk that
// hangs at the start must not keep the engine from being stopped.
func awaitDisk(ctx context.Context, log io.Writer, open func() (*tiers.Tiers, error)) (*tiers.Tiers, error) {
	type result struct {
		tiers *tiers.Tiers
		err   error
	}
	opened := make(chan result)
	go func() {
		t, err := open()
		select {
		case opened <- result{t, err}:
		case <-ctx.Done():
			if err == nil {
				_ = t.Close() // nobody is left to tell
			}
		}
	}()
	for late := time.After(diskcache.Timeout); ; {
		select {
		case r := <-opened:
			return r.tiers, r.err
		case <-late:
			fmt.Fprintf(log, "warning: --disk-cache: it has not opened after %v; the engine starts once it has\n", diskcache.Timeout)
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// fitTiers refuses tiers that would outgrow the machine's memory once they are full.
func (d device) fitTiers(c backend.Copier, memory int64) error {
	s := d.settings
	size, saved := c.BlockBytes()
	engines := float64(max(1, s.Replicas))
	host := engines * float64(s.HostCache/int64(size)) * float64(saved+blockindex.SlotBytes)
	index := engines * float64(s.diskBytes()/int64(size)) * blockindex.SlotBytes
	var pool float64
	if d.dev == nil {
		pool = engines * float64(s.pool().Blocks) * float64(saved)
	}
	if s.Disaggregate { // the decode process has a pool too
		pool *= 2
	}
	if memory == 0 || host+index+pool <= float64(memory) {
		return nil
	}
	return fmt.Errorf("the cache needs %.1f GB of memory, and this machine has %.1f GB: lower --host-cache (%.1f GB), --cache-tokens (%.1f GB) or --disk-cache-size (%.1f GB for its index)",
		(host+index+pool)/1e9, float64(memory)/1e9, host/1e9, pool/1e9, index/1e9)
}

// describeTiers continues a sentence about the size of the device's cache.
func (e *Engine) describeTiers() (text string) {
	s := e.model.Scheduler
	stats := s.Stats().Below
	if host := stats.Tiers[tiers.Host]; host.Slots > 0 {
		text += fmt.Sprintf(", %d more in host memory", host.Slots*s.Pool.BlockTokens)
	}
	if disk := stats.Tiers[tiers.Disk]; disk.Slots > 0 {
		text += fmt.Sprintf(", and %d more on disk, of which %d are in use", disk.Slots*s.Pool.BlockTokens, disk.Blocks*s.Pool.BlockTokens)
	}
	return text
}

// closeTiers first writes the device's last blocks to disk.
func (e *Engine) closeTiers() error {
	t := e.model.Scheduler.Tiers
	if t == nil {
		return nil
	}
	return errors.Join(t.Flush(flushTimeout), t.Close())
}
