package engine

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"time"

	"github.com/tmbench/tmbench/engine/eviction"
	"github.com/tmbench/tmbench/engine/internal/backend"
)

const (
	builtin = "builtin"

	maxContext = 1 << 20
	// builtinContext is a default only: random weights have no length that they were trained for.
	builtinContext = 32768
	// The default cache is the smaller of these, unless one context needs more.
	defaultCacheBytes  = 4 << 30
	defaultCacheTokens = 1 << 18 // of 16-bit KV; a narrower type gets as many bytes
)

// Settings configure an engine. Each field is the flag of `tmbench serve` of the
// same name, and errors name it as such. Start from DefaultSettings.
type Settings struct {
	Model         string        // "builtin", a folder or a hub id
	LoadFormat    string        // "auto", "safetensors", or "dummy" for seeded random weights
	Backend       string        // "auto", "cuda", "cpu" or "sim"
	APIKey        string        // if set, clients must send it
	Context       int           // the most tokens in a prompt and its reply; 0 suits the model
	CacheTokens   int           // the KV cache capacity, rounded down to whole blocks; 0 suits the model
	CacheBytes    int64         // the same in bytes, in place of CacheTokens
	BlockTokens   int           // tokens in a KV block, the unit of reuse
	KVDtype       string        // "auto", "bf16", "fp16", "fp8" or "fp4"
	KVScales      string        // "tensor" or "head", the default, for fp8 and fp4
	NoPrefixCache bool          // compute every prompt in full
	Eviction      string        // "lru", "ttl" or "survival"
	TTL           time.Duration // how long "ttl" keeps an idle block; 0 is eviction.DefaultTTL
	MaxBatch      int           // sequences that run at once
	MaxQueue      int           // requests that are accepted beyond those; the rest get 429
	PrefillChunk  int           // prompt tokens in one step; 0 suits the back end
	Threads       int           // threads of the CPU back end

	Tiers
	Simulation
	Parallelism
	Speculation
	Drafting
	Cluster
	Autoscaling

	virtual *inVirtualTime // nil in real time
}

// DefaultSettings returns the settings of `tmbench serve` without flags.
func DefaultSettings() Settings {
	// The built-in model's operations are too small to keep more threads busy.
	const maxThreads = 8
	return Settings{
		Model:       builtin,
		LoadFormat:  "auto",
		Backend:     "auto",
		BlockTokens: 16,
		Eviction:    eviction.LRU,
		MaxBatch:    256,
		MaxQueue:    4096,
		Threads:     min(runtime.GOMAXPROCS(0), maxThreads),
	}
}

func (s Settings) validate() error {
	if s.LoadFormat != "auto" && s.LoadFormat != "safetensors" && s.LoadFormat != "dummy" {
		return fmt.Errorf("--load-format must be auto, safetensors or dummy, not %q", s.LoadFormat)
	}
	if s.Backend != "auto" && s.Backend != "cuda" && s.Backend != "cpu" && s.Backend != simBackend {
		return fmt.Errorf("--backend must be auto, cuda, cpu or sim, not %q", s.Backend)
	}
	if s.LoadFormat == "safetensors" && s.Model == builtin {
		return errors.New("--model builtin has no files for --load-format safetensors; give a folder or a hub id")
	}
	if err := cmp.Or(s.validateKV(), s.validateWeightDtype(), s.validateDraftModel(), s.validateSpeculation(), s.validateSimulation(), s.validateParallelism(), s.validateAutoscaling(), s.validateTiers()); err != nil {
		return err
	}
	for _, f := range []struct {
		flag               string
		value, least, most int
	}{
		{"--context", cmp.Or(s.Context, maxContext), 2, maxContext},
		{"--block-tokens", s.BlockTokens, 1, 4096},
		{"--cache-tokens", cmp.Or(s.CacheTokens, defaultCacheTokens), max(2, s.BlockTokens), maxCacheTokens},
		{"--max-batch", s.MaxBatch, 1, 1 << 16},
		{"--max-queue", s.MaxQueue, 0, 1 << 20},
		{"--prefill-chunk", cmp.Or(s.PrefillChunk, 1), 1, 1 << 16},
		{"--threads", s.Threads, 1, 1024},
	} {
		if f.value < f.least || f.value > f.most {
			return fmt.Errorf("%s must be from %d to %d, not %d", f.flag, f.least, f.most, f.value)
		}
	}
	return s.validateCluster()
}

func (s Settings) policy() (eviction.Policy[backend.Block], error) {
	switch {
	case s.Eviction == eviction.Belady:
		return nil, errors.New("--eviction belady must know the future, so only analyze offers it; give lru, ttl or survival")
	case s.Eviction != eviction.LRU && s.Eviction != eviction.TTL && s.Eviction != eviction.Survival:
		return nil, fmt.Errorf("--eviction must be lru, ttl or survival, not %q", s.Eviction)
	case s.NoPrefixCache && s.Eviction != eviction.LRU:
		return nil, fmt.Errorf("--eviction %s has nothing to evict under --no-prefix-cache; leave out one or the other", s.Eviction)
	case s.TTL < 0:
		return nil, fmt.Errorf("--ttl must be above 0, not %v", s.TTL)
	case s.TTL > 0 && s.Eviction != eviction.TTL:
		return nil, fmt.Errorf("--ttl has no effect under --eviction %s; give --eviction ttl", s.Eviction)
	}
	return eviction.New[backend.Block](s.Eviction, cmp.Or(s.TTL, eviction.DefaultTTL))
}

// fit fills in the context and the cache, for a model with that context whose KV
// takes tokenBytes a token.
func (s *Settings) fit(modelContext int, tokenBytes int64) {
	affordable := int(min(defaultCacheBytes/tokenBytes/int64(s.processes()), s.kvType().InBytesOf(defaultCacheTokens)))
	s.CacheTokens = cmp.Or(s.CacheTokens, max(affordable, max(s.Context, 2)+s.BlockTokens-1))
	s.CacheTokens -= s.CacheTokens % s.BlockTokens
	s.Context = cmp.Or(s.Context, min(modelContext, s.CacheTokens, maxContext))
}

func (s Settings) pool() backend.Pool {
	return backend.Pool{Blocks: s.CacheTokens / s.BlockTokens, BlockTokens: s.BlockTokens, Named: s.virtual != nil}
}
