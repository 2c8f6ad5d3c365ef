package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/pprof"

	"github.com/tmbench/tmbench/engine"
	"github.com/tmbench/tmbench/internal/dev/bench/internal/child"
	"github.com/tmbench/tmbench/internal/dev/bench/internal/profile"
)

// smallPool is the KV pool under noHits, in tokens. That load overflows it, so all
// its memory is in use, blocks are evicted, and spare room hides nothing.
const smallPool = 4096

// noHits avoids the chat template, whose opening every prompt would share.
func (m *match) noHits() string {
	return fmt.Sprintf("--workload random --api completions --concurrency %d --requests %d --input-tokens %d --output-tokens %d",
		chatSessions, chatSessions+4, 240/m.shrink, max(2, 16/m.shrink))
}

func (m *match) memory(ctx context.Context) error {
	log.Print("memory")
	server, err := m.launchEngine(ctx, smallPool)
	if err != nil {
		return err
	}
	defer server.stop()
	if _, err := m.drive(ctx, server.url, m.noHits()); err != nil {
		return err
	}
	needed := m.weights.bytes + smallPool*kvTokenBytes
	peak := child.PeakRSS(server.cmd.Process.Pid)
	if peak == 0 {
		return fmt.Errorf("the engine ended:\n%s", server.log())
	}
	over := float64(peak)/float64(needed) - 1
	m.row("Memory over weights and KV pool", percent(over)+" ("+megabytes(peak-needed)+")", "", "", "at most 15%", over <= 0.15)
	m.page.note("In %s the peak RSS is %s, of which %s is pages of the program's own file.", m.weights.name, megabytes(peak), megabytes(child.FileRSS(server.cmd.Process.Pid)))
	return nil
}

func (m *match) cacheShare(ctx context.Context) error {
	if m.weights.dtype != "" {
		return nil // the cache is the same code under every type
	}
	log.Print("CPU profile")
	file, err := os.Create(filepath.Join(m.scratch, "cpu.pprof"))
	if err != nil {
		return err
	}
	defer file.Close()
	var hitRate float64
	err = m.withOwnEngine(ctx, func(url string) error {
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
		s, err := m.drive(ctx, url, m.noHits())
		if err == nil {
			hitRate = float64(cached(s)) / float64(s.Tokens.Input)
		}
		return err
	})
	if err != nil {
		return err
	}
	traces, err := exec.CommandContext(ctx, "go", "tool", "pprof", "-traces", file.Name()).Output()
	if err != nil {
		return fmt.Errorf("go tool pprof: %w", err)
	}
	within, total, err := profile.Within(string(traces), "/engine/internal/kvcache.", "/engine/eviction.")
	if err != nil {
		return err
	}
	share := float64(within) / float64(total)
	m.row("Prefix cache in a CPU profile, no hits", fmt.Sprintf("%.2f%%", 100*share), "", "", "under 1%", share < 0.01)
	m.page.note("The profile is of the load that measures memory, at a hit rate of %s. Of %v of samples, %v are in or under `kvcache` and `eviction`.",
		percent(hitRate), total, within)
	return nil
}

// withOwnEngine serves from this process, which can then profile itself.
func (m *match) withOwnEngine(ctx context.Context, use func(url string) error) error {
	s := engine.DefaultSettings()
	s.Model, s.Threads, s.Context, s.CacheTokens = engineModel, m.threads, slotTokens, smallPool
	e, err := engine.New(ctx, s, os.Stderr)
	if err != nil {
		return err
	}
	defer e.Close()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(m.threads + 2)) // as `tmbench serve` does
	ctx, stop := context.WithCancel(ctx)
	served := make(chan error)
	go func() { served <- e.Serve(ctx, listener) }()
	err = use("http://" + listener.Addr().String())
	stop()
	return cmp.Or(err, <-served)
}
