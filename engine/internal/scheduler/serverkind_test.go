package scheduler

import (
	"slices"
	"testing"
	"time"

	"github.com/tmbench/tmbench/engine/eviction"
	"github.com/tmbench/tmbench/engine/internal/backend"
	"github.com/tmbench/tmbench/engine/internal/clock"
)

// tenMilliseconds is a back end whose every step takes that long.
type tenMilliseconds struct{ clock clock.Clock }

func (b tenMilliseconds) Step(batch []backend.Segment) (next []backend.Token, _ error) {
	b.clock.SleepUntil(b.clock.Now().Add(10 * time.Millisecond))
	for _, s := range batch {
		if s.Sampling != nil {
			next = append(next, 1)
		}
	}
	return next, nil
}

func (tenMilliseconds) Close() error { return nil }

func TestTokensComeWhenEachKindOfServerWouldMakeThem(t *testing.T) {
	type arrival struct{ at, prompt, reply int } // the first in ms
	perToken := func(tokens int) time.Duration { return time.Duration(tokens) * time.Millisecond }
	two := []arrival{{0, 4, 5}, {5, 16, 2}}
	sharing := []arrival{{0, 17, 4}, {35, 17, 1}, {99, 17, 1}} // while the first decodes, and after it
	for name, c := range map[string]struct {
		settings Settings
		arrivals []arrival
		want     [][]int // each request's tokens, in ms from the start
	}{
		"mixed steps":                       {Settings{}, two, [][]int{{10, 20, 30, 40, 50}, {30, 40}}},
		"prefill first stops the other":     {Settings{PrefillFirst: true}, two, [][]int{{10, 40, 50, 60, 70}, {30, 40}}},
		"planning ahead costs one step":     {Settings{PlanAhead: true}, two, [][]int{{10, 20, 30, 40, 50}, {40, 50}}},
		"and none on an idle server":        {Settings{PlanAhead: true}, []arrival{{0, 4, 1}, {5, 4, 1}, {99, 4, 1}}, [][]int{{10}, {20}, {109}}},
		"a running prefix is shared":        {Settings{PrefixCache: true}, sharing, [][]int{{30, 40, 50, 60}, {50}, {109}}},
		"but in a slot only once it ends":   {Settings{PrefixCache: true, Slots: true}, sharing, [][]int{{30, 40, 50, 60}, {70}, {109}}},
		"intake wakes an idle server":       {Settings{Intake: perToken}, []arrival{{0, 7, 2}}, [][]int{{17, 27}}},
		"intake holds up no running one":    {Settings{Intake: perToken}, two, [][]int{{14, 24, 34, 44, 54}, {44, 54}}},
		"nor a shorter one that came later": {Settings{Intake: perToken}, []arrival{{0, 48, 1}, {1, 2, 1}}, [][]int{{108}, {13}}},
	} {
		t.Run(name, func(t *testing.T) {
			start := time.Unix(1, 0)
			at := func(a arrival) time.Time { return start.Add(time.Duration(a.at) * time.Millisecond) }
			now := clock.NewVirtual(start)
			policy, err := eviction.New[backend.Block](eviction.LRU, eviction.DefaultTTL)
			if err != nil {
				t.Fatal(err)
			}
			c.settings.Pool, c.settings.Eviction, c.settings.Clock = backend.Pool{Blocks: 64, BlockTokens: 4}, policy, now
			c.settings.MaxBatch, c.settings.PrefillChunk = 4, 8
			s := New(tenMilliseconds{now}, c.settings)
			var sequences []*Sequence
			for unsent := c.arrivals; ; {
				for ; len(unsent) > 0 && !at(unsent[0]).After(now.Now()); unsent = unsent[1:] {
					q, err := s.Submit(t.Context(), Request{Prompt: make([]backend.Token, unsent[0].prompt), MaxTokens: unsent[0].reply, Arrived: at(unsent[0])})
					if err != nil {
						t.Fatal(err)
					}
					sequences = append(sequences, q)
				}
				if worked, _ := s.Step(); worked {
					continue
				}
				due := s.Deadline()
				if len(unsent) > 0 {
					due = clock.Earliest(due, at(unsent[0]))
				}
				if due.IsZero() {
					break
				}
				now.SleepUntil(due)
			}
			for i, q := range sequences {
				var got []int
				for len(q.Tokens()) > 0 {
					got = append(got, c.arrivals[i].at+int((<-q.Tokens()).After.Milliseconds()))
				}
				if !slices.Equal(got, c.want[i]) {
					t.Errorf("request %d got its tokens at %v ms, want %v", i, got, c.want[i])
				}
			}
		})
	}
}
