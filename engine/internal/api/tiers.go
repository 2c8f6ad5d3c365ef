package api

import (
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/VictoriaMetrics/metrics"

	"github.com/tmbench/tmbench/engine/internal/scheduler"
	"github.com/tmbench/tmbench/engine/internal/tiers"
)

// access adds up how long prompts took from their admission until all their KV was
// on the device, by a hit, a restore or prefill. Its mean for a token is the AMAT.
type access struct {
	mu     sync.Mutex
	time   time.Duration
	tokens int
}

func (a *access) add(tokens int, took time.Duration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.tokens, a.time = a.tokens+tokens, a.time+took
}

func (m *meters) labelled(name, label string, value any) string {
	return fmt.Sprintf(`%s{%s,%s="%v"}`, name, m.labels, label, value)
}

// writeHits has the same names with and without tiers, so that runs compare.
func (m *meters) writeHits(w io.Writer, now scheduler.Stats, disaggregated bool) {
	count := func(name, label string, value any, n int) {
		metrics.WriteCounterUint64(w, m.labelled(name, label, value), uint64(n))
	}
	restored := 0
	for tier, usage := range now.Below.Tiers {
		restored += usage.HitTokens
		if usage.Slots > 0 {
			count("tmbench:cache_hit_tokens_total", "tier", tiers.Tier(tier), usage.HitTokens)
		}
	}
	restored += now.RemoteTokens
	if disaggregated {
		count("tmbench:cache_hit_tokens_total", "tier", "prefill", now.RemoteTokens)
	}
	count("tmbench:cache_hit_tokens_total", "tier", "device", now.CachedTokens-restored)
	count("vllm:prompt_tokens_by_source_total", "source", "local_cache_hit", now.CachedTokens-restored)
	count("vllm:prompt_tokens_by_source_total", "source", "external_kv_transfer", restored)
	count("vllm:prompt_tokens_by_source_total", "source", "local_compute", now.MissedTokens)

	m.access.mu.Lock()
	seconds, tokens := m.access.time.Seconds(), m.access.tokens
	m.access.mu.Unlock()
	metrics.WriteCounterFloat64(w, m.series("tmbench:cache_access_seconds_total"), seconds)
	metrics.WriteCounterUint64(w, m.series("tmbench:cache_access_tokens_total"), uint64(tokens))
	metrics.WriteGaugeFloat64(w, m.series("tmbench:cache_amat_seconds"), seconds/float64(max(1, tokens)))
}

func (m *meters) writeTiers(w io.Writer, s *scheduler.Scheduler, state State) {
	now, blocks := state.Stats, state.Pool.Blocks
	below, device := now.Below, tiers.Usage{Blocks: blocks - now.FreeBlocks, Slots: blocks}
	byTier := func(write func(io.Writer, string, float64), name string, value func(tiers.Usage) float64) {
		write(w, m.labelled(name, "tier", "device"), value(device))
		for tier, usage := range below.Tiers {
			if usage.Slots > 0 {
				write(w, m.labelled(name, "tier", tiers.Tier(tier)), value(usage))
			}
		}
	}
	bytes := float64(below.BlockBytes)
	byTier(metrics.WriteCounterFloat64, "tmbench:cache_restore_seconds_total", func(u tiers.Usage) float64 { return u.Waited.Seconds() })
	byTier(metrics.WriteGaugeFloat64, "tmbench:cache_used_bytes", func(u tiers.Usage) float64 { return float64(u.Blocks) * bytes })
	byTier(metrics.WriteGaugeFloat64, "tmbench:cache_size_bytes", func(u tiers.Usage) float64 { return float64(u.Slots) * bytes })

	count := func(name, label, value string, n int) {
		metrics.WriteCounterUint64(w, m.labelled(name, label, value), uint64(n))
	}
	count("tmbench:cache_decisions_total", "choice", "swap", below.Swaps)
	count("tmbench:cache_decisions_total", "choice", "recompute", below.Recomputes)
	if s.Migrate {
		count("tmbench:cache_migrated_blocks_total", "direction", "up", now.Migrated.Up)
		count("tmbench:cache_migrated_blocks_total", "direction", "down", now.Migrated.Down)
	}
	if below.Tiers[tiers.Disk].Slots > 0 {
		count("tmbench:disk_cache_blocks_total", "event", "written", below.Disk.Written)
		count("tmbench:disk_cache_blocks_total", "event", "write_failed", below.Disk.FailedWrites)
		count("tmbench:disk_cache_blocks_total", "event", "dropped", below.Dropped)
		count("tmbench:disk_cache_blocks_total", "event", "damaged", below.Disk.BadOnRead)
		metrics.WriteGaugeUint64(w, m.series("tmbench:disk_cache_unwritten_blocks"), uint64(below.Unwritten))
		metrics.WriteGaugeUint64(w, m.series("tmbench:disk_cache_up"), map[bool]uint64{false: 1}[below.Disk.Hung])
	}
}
