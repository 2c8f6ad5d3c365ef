package engine

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/tmbench/tmbench/engine/internal/api"
	"github.com/tmbench/tmbench/engine/internal/cpu"
	"github.com/tmbench/tmbench/engine/internal/kvformat"
	"github.com/tmbench/tmbench/engine/internal/model"
)

const (
	perTensor, perHead = "tensor", "head"
	maxCacheTokens     = 1 << 30
)

// kvTypes takes fp16 as a name for 16 bits, which the real back ends keep as bf16.
var kvTypes = map[string]kvformat.Type{
	"": kvformat.BF16, "auto": kvformat.BF16, "bf16": kvformat.BF16, "fp16": kvformat.BF16, "fp8": kvformat.FP8, "fp4": kvformat.FP4,
}

var errFP4OnGPU = fmt.Errorf("--kv-dtype fp4 %w", errNoKernels)

func (s Settings) kvType() kvformat.Type { return kvTypes[s.KVDtype] }

func (s Settings) validateKV() error {
	t, known := kvTypes[s.KVDtype]
	switch {
	case !known:
		return fmt.Errorf("--kv-dtype must be auto, bf16, fp16, fp8 or fp4, not %q", s.KVDtype)
	case s.KVScales != "" && s.KVScales != perTensor && s.KVScales != perHead:
		return fmt.Errorf("--kv-scales must be tensor or head, not %q", s.KVScales)
	case s.KVScales != "" && t == kvformat.BF16:
		return errors.New("--kv-scales has no effect on 16-bit KV; give --kv-dtype fp8 or fp4")
	case s.KVScales != "" && s.Backend == simBackend:
		return errors.New("--kv-scales has no effect under --backend sim, which stores no numbers")
	case t == kvformat.FP4 && s.Backend == "cuda":
		return fmt.Errorf("--backend cuda: %w; give --kv-dtype fp8 or --backend cpu", errFP4OnGPU)
	case s.CacheBytes < 0:
		return fmt.Errorf("--cache-bytes must be above 0, not %d", s.CacheBytes)
	case s.CacheBytes > 0 && s.CacheTokens != 0:
		return errors.New("--cache-bytes and --cache-tokens both size the cache; give one of them")
	}
	return nil
}

// inTokens turns CacheBytes into CacheTokens, where a token takes tokenBytes.
func (s Settings) inTokens(tokenBytes int64) (Settings, error) {
	if s.CacheBytes == 0 {
		return s, nil
	}
	tokens, least := s.CacheBytes/tokenBytes, int64(max(2, s.BlockTokens))
	if tokens < least || tokens > maxCacheTokens {
		return s, fmt.Errorf("--cache-bytes holds %d tokens of %d bytes each, and must hold from %d to %d", tokens, tokenBytes, least, maxCacheTokens)
	}
	s.CacheTokens = int(tokens) / s.BlockTokens * s.BlockTokens
	return s, nil
}

// calibrate fits the type to the model. It runs on the CPU whatever the back end, so
// that all agree on the scales.
func (s Settings) calibrate(m *model.Model, served api.Model) (kvformat.Format, error) {
	if s.kvType() == kvformat.BF16 {
		return kvformat.Format{}, nil
	}
	prompt := served.Tokenizer.Completion(kvformat.Prompt)
	if len(prompt) < 2 {
		return kvformat.Format{}, fmt.Errorf("--kv-dtype %s: the tokenizer of %s cannot encode the text that the KV scales are calibrated on", s.KVDtype, s.Model)
	}
	samples, err := cpu.Observe(m, prompt, s.Threads)
	if err != nil {
		return kvformat.Format{}, fmt.Errorf("--kv-dtype %s: %w", s.KVDtype, err)
	}
	return samples.Fit(s.kvType(), s.KVScales != perTensor), nil
}

// describeKV is for a real back end.
func (s Settings) describeKV(tokenBytes int64) api.KV {
	kv := api.KV{Type: s.kvType().String(), TokenBytes: tokenBytes}
	if s.kvType() != kvformat.BF16 {
		kv.Scales = cmp.Or(s.KVScales, perHead)
	}
	return kv
}
