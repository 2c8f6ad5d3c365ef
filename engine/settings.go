package engine

import (
	"fmt"
	"runtime"
)

const builtin = "builtin"

// Settings configure an engine. Each field is the flag of `tmbench serve` of the
// same name, and errors name it as such. Start from DefaultSettings.
type Settings struct {
	Model         string // "builtin"
	Backend       string // "auto" or "cpu"
	Context       int    // the most tokens in a prompt and its reply
	CacheTokens   int    // room in the KV cache, rounded down to whole blocks
	BlockTokens   int    // tokens in a KV block, the unit of reuse
	NoPrefixCache bool   // compute every prompt in full
	MaxBatch      int    // sequences that run at once; the rest wait
	PrefillChunk  int    // prompt tokens in one step
	Threads       int    // threads of the CPU back end
}

// DefaultSettings returns the settings of `tmbench serve` without flags.
func DefaultSettings() Settings {
	// The built-in model's operations are too small to keep more threads busy.
	const mostThreads = 8
	return Settings{
		Model:        builtin,
		Backend:      "auto",
		Context:      32768,
		CacheTokens:  262144,
		BlockTokens:  16,
		MaxBatch:     256,
		PrefillChunk: 256,
		Threads:      min(runtime.GOMAXPROCS(0), mostThreads),
	}
}

func (s Settings) validate() error {
	if s.Model != builtin {
		return fmt.Errorf("--model must be %s, not %q", builtin, s.Model)
	}
	if s.Backend != "auto" && s.Backend != "cpu" {
		return fmt.Errorf("--backend must be auto or cpu, not %q", s.Backend)
	}
	for _, f := range []struct {
		flag               string
		value, least, most int
	}{
		{"--context", s.Context, 2, 1 << 20},
		{"--block-tokens", s.BlockTokens, 1, 4096},
		{"--cache-tokens", s.CacheTokens, max(2, s.BlockTokens), 1 << 30},
		{"--max-batch", s.MaxBatch, 1, 1 << 16},
		{"--prefill-chunk", s.PrefillChunk, 1, 1 << 16},
		{"--threads", s.Threads, 1, 1024},
	} {
		if f.value < f.least || f.value > f.most {
			return fmt.Errorf("%s must be from %d to %d, not %d", f.flag, f.least, f.most, f.value)
		}
	}
	return nil
}
