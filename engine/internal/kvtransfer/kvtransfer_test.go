package kvtransfer

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tmbench/tmbench/engine/internal/backend"
	"github.com/tmbench/tmbench/engine/internal/scheduler"
)

func TestOnlyMissingBlocksMoveAndOnlyReuseCounts(t *testing.T) {
	p := newPair(t, shape{blocks: 100})
	first := tokens(1, 18)
	second := slices.Concat(first, expected(first, 11), tokens(50, 6))
	type counts struct{ cached, toDecode, toPrefill, prefilled, decoded int64 }
	for _, step := range []struct {
		name   string
		before func() bool
		prompt []backend.Token
		want   counts
	}{
		{"cold", nil, first, counts{0, 5, 0, 18, 11}},
		{"again", nil, first, counts{16, 1, 0, 2, 11}},
		{"next turn, whose reply only decode has", nil, second, counts{28, 2, 3, 7, 11}},
		{"only prefill has it", p.decode.ResetCache, first, counts{16, 5, 0, 2, 11}},
		{"only decode has it", p.prefill.ResetCache, first, counts{16, 1, 4, 2, 11}},
		{"nothing is left to prefill", nil, first[:17], counts{16, 0, 0, 0, 11}},
	} {
		if step.before != nil {
			step.before()
		}
		cached := p.ask(step.prompt, 11)
		p.untilIdle()
		p.until("the sent blocks are booked", func() bool { return p.sent.blocks.Load() >= step.want.toPrefill })
		got := counts{int64(cached), p.received.blocks.Swap(0), p.sent.blocks.Swap(0), p.prefill.device.computed.Swap(0), p.decode.device.computed.Swap(0)}
		if got != step.want {
			t.Errorf("%s: got %+v, want %+v", step.name, got, step.want)
		}
	}
	if got := p.decode.Stats().CachedTokens; got != 16+28+16+16+16 {
		t.Errorf("%d cached tokens in all", got)
	}
}

func TestRepliesHoldUnderPreemptionAndCancellation(t *testing.T) {
	p := newPair(t, shape{blocks: 24})
	var clients sync.WaitGroup
	for seed := range uint64(8) {
		clients.Go(func() {
			r := rand.New(rand.NewPCG(seed, 0))
			for range 25 {
				prompt := slices.Concat(tokens(backend.Token(r.IntN(2)), r.IntN(20)), tokens(backend.Token(100+r.IntN(9)), 1+r.IntN(12)))
				if r.IntN(4) > 0 {
					p.ask(prompt, 1+r.IntN(60))
					continue
				}
				ctx, cancel := context.WithTimeout(t.Context(), time.Duration(r.IntN(2000))*time.Microsecond)
				reply, result := collect(p.submit(ctx, prompt, 60))
				cancel()
				if !slices.Equal(reply, expected(prompt, len(reply))) || len(reply) < 60 && result.Err == nil {
					t.Errorf("a cancelled request got %v with error %v", reply, result.Err)
				}
			}
		})
	}
	clients.Wait()
	p.untilIdle()
	if p.failed.Load()+p.local.Load() > 0 {
		t.Errorf("%d KV transfers failed, and decode computed %d prompts", p.failed.Load(), p.local.Load())
	}
}

func TestAPreemptedReplyResumesThroughPrefill(t *testing.T) {
	p := newPair(t, shape{blocks: 20})
	older, younger := tokens(1, 5), tokens(100, 40)
	p.ask(older, 1) // from now on it needs no prefill, and outgrows the pool while the other waits
	p.untilIdle()
	p.prefill.device.hold.Lock()
	p.decode.device.hold.Lock()
	a, b := p.submit(t.Context(), older, 70), p.submit(t.Context(), younger, 30)
	p.decode.device.hold.Unlock()
	first, _ := collect(a)
	p.prefill.device.hold.Unlock()
	second, result := collect(b)
	if !slices.Equal(first, expected(older, 70)) || !slices.Equal(second, expected(younger, 30)) || result.Cached != 0 {
		t.Errorf("got %v and %v with %+v", first, second, result)
	}
	if n := p.decode.Stats().Preemptions; n == 0 {
		t.Error("nothing was preempted")
	}
}

func TestAPromptOfManyFramesCrossesBothWays(t *testing.T) {
	p := newPair(t, shape{blocks: 30, savedBytes: frameBytes/2 + 1})
	prompt := tokens(1, (2*window+1)*blockTokens+2)
	p.ask(prompt, 3)
	p.untilIdle()
	p.prefill.ResetCache()
	if cached := p.ask(prompt, 3); cached != len(prompt)-2 {
		t.Errorf("%d of %d tokens were cached", cached, len(prompt))
	}
}

func TestDecodeGoesOnWhilePrefillHangsAndAfterItDies(t *testing.T) {
	p := newPair(t, shape{blocks: 100})
	known := tokens(1, 17)
	p.ask(known, 1)
	p.untilIdle()

	p.prefill.device.hold.Lock()
	defer p.prefill.device.hold.Unlock()
	steps := p.prefill.device.stepping.Load()
	doomed := p.submit(t.Context(), tokens(100, 30), 5)
	p.until("prefill has the prompt", func() bool { return p.prefill.device.stepping.Load() > steps })
	p.ask(known, 20)

	ctx, cancel := context.WithCancel(t.Context())
	given := p.submit(ctx, tokens(200, 30), 5)
	p.until("prefill has another", func() bool { return p.prefill.Stats().Waiting == 1 })
	p.until("decode counts it as waiting", func() bool { return p.decode.Stats().Waiting == 1 })
	cancel()
	if _, result := collect(given); !errors.Is(result.Err, context.Canceled) {
		t.Errorf("a cancelled request ended with %v", result.Err)
	}

	p.killPrefill()
	if reply, result := collect(doomed); reply != nil || result.Err == nil || !strings.Contains(result.Err.Error(), "the prefill process") {
		t.Errorf("got %v with error %v", reply, result.Err)
	}
	p.ask(tokens(100, 30), 5)
	p.until("the death is seen", p.down.Load)
	p.ask(tokens(300, 30), 5)
	if failed, local := p.failed.Load(), p.local.Load(); failed != 1 || local != 2 {
		t.Errorf("%d failed and %d were computed by decode, want 1 and 2", failed, local)
	}
}

func TestDecodeTakesOverFromAHungPrefillUntilItRecovers(t *testing.T) {
	link := &gate{open: make(chan struct{})}
	p := newPair(t, shape{blocks: 100, link: link})
	prompt := tokens(1, 30)
	warm, _ := p.prefill.Submit(t.Context(), scheduler.Request{Prompt: prompt, MaxTokens: 1})
	collect(warm)
	q := p.submit(t.Context(), prompt, 5)
	p.until("prefill has promised its cached blocks", func() bool { return link.charged.Load() > 0 && p.decode.Stats().Running == 1 })
	p.monitor.Set(true)
	if reply, result := collect(q); !slices.Equal(reply, expected(prompt, 5)) || result.Err != nil || result.Cached != 0 {
		t.Errorf("got %v with %+v", reply, result)
	}
	if totals := p.decode.Stats().Totals; totals.CachedTokens != 0 || totals.RemoteTokens != 0 {
		t.Errorf("blocks that never came count as hits: %+v", totals)
	}
	p.ask(tokens(100, 30), 5)
	var page bytes.Buffer
	p.writeTraffic(&page)
	if reset := p.resetPrefill(t.Context()); reset || !strings.Contains(page.String(), "\ntmbench:prefill_up 0\n") {
		t.Errorf("a reset answered %v, and the metrics are\n%s", reset, &page)
	}

	close(link.open)
	p.monitor.Set(false)
	p.ask(tokens(200, 30), 5)
	if failed, local, received := p.failed.Load(), p.local.Load(), p.received.blocks.Load(); failed != 0 || local != 2 || received != 8 {
		t.Errorf("%d failed, decode computed %d and received %d blocks; want 0, 2 and 8", failed, local, received)
	}
}

// gate is a link of a byte a second, which carries nothing until it is opened.
type gate struct {
	open    chan struct{}
	charged atomic.Int64
}

func (*gate) Time(bytes int64) time.Duration { return time.Duration(bytes) * time.Second }

func (g *gate) Send(_ context.Context, bytes int64) error {
	g.charged.Add(bytes)
	<-g.open
	return nil
}

func TestASimulatedLinkIsWaitedForAndBooked(t *testing.T) {
	link := &gate{open: make(chan struct{})}
	p := newPair(t, shape{blocks: 100, savedBytes: 50, link: link})
	q := p.submit(t.Context(), tokens(1, 18), 1)
	p.until("the prompt is computed", func() bool { return p.prefill.device.computed.Load() == 18 })
	if n := p.received.blocks.Load(); n > 0 {
		t.Errorf("%d blocks came over a closed link", n)
	}
	close(link.open)
	collect(q)
	var page bytes.Buffer
	p.writeTraffic(&page)
	for unit, want := range map[string]int{"blocks": 5, "bytes": 250, "seconds": 250} {
		if line := fmt.Sprintf("tmbench:kv_transfer_%s_total{to=\"decode\"} %d\n", unit, want); !strings.Contains(page.String(), line) {
			t.Errorf("no %q in\n%s", line, &page)
		}
	}
	if got := link.charged.Load(); got != 250 {
		t.Errorf("the link was charged %d bytes", got)
	}
}

type otherLayout struct{ backend.Copier }

func (otherLayout) Layout() string { return "fp8" }

func TestSidesThatDifferDoNotConnect(t *testing.T) {
	p := newPair(t, shape{blocks: 4})
	for want, change := range map[string]func(*Side){
		`decode has "other"`: func(s *Side) { s.Model = "other" },
		"blocks of 8 tokens": func(s *Side) { s.Pool.BlockTokens = 8 },
		`as "fp8"`:           func(s *Side) { s.Copier = otherLayout{s.Copier} },
		"API key":            func(s *Side) { s.Key = "guess" },
	} {
		side := p.decode.side
		change(&side)
		if _, err := Connect(t.Context(), side, p.server.URL); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestNoDamagedOrCutFrameIsRead(t *testing.T) {
	var wire bytes.Buffer
	if err := (frame{kind: blocksFrame, a: 3, b: 1, data: []byte("some keys and values")}).write(&wire); err != nil {
		t.Fatal(err)
	}
	if f, _, err := readFrame(bytes.NewReader(wire.Bytes()), 100); err != nil || f.a != 3 || string(f.data) != "some keys and values" {
		t.Fatalf("got %+v with error %v", f, err)
	}
	for bit := range 8 * wire.Len() {
		damaged := slices.Clone(wire.Bytes())
		damaged[bit/8] ^= 1 << (bit % 8)
		for _, bad := range [][]byte{damaged, wire.Bytes()[:bit/8]} {
			if f, _, err := readFrame(bytes.NewReader(bad), 100); err == nil {
				t.Fatalf("%x was read as %+v", bad, f)
			}
		}
	}
}

func TestBlocksOutOfPlaceAreRefused(t *testing.T) {
	const saved = 8 * blockTokens
	side := Side{Pool: backend.Pool{Blocks: 2, BlockTokens: blockTokens}, Copier: &digests{saved: saved}}
	for _, f := range []frame{
		{blocksFrame, 1, 1, make([]byte, saved)}, {blocksFrame, 0, 3, make([]byte, 3*saved)},
		{blocksFrame, 0, 1, make([]byte, saved-1)}, {blocksFrame, 0, 0, nil}, {requestFrame, 0, 1, make([]byte, saved)},
	} {
		if newExchange(&side, 8).restore([]backend.Block{0, 1}, f) == nil {
			t.Errorf("%+v was taken", f)
		}
	}
}
