package cpu

import (
	"math"
	"math/rand/v2"

	"github.com/tmbench/tmbench/engine/internal/backend"
)

// sample chooses the token that follows position. It may change logits.
//
// The largest logit after adding Gumbel noise is a draw from the softmax, so one
// search serves every temperature.
func sample(logits []float32, s *backend.Sampling, position int, eos backend.Token) backend.Token {
	if s.Temperature > 0 {
		// The odd multiplier spreads neighbouring positions over the seed's bits.
		noise := rand.New(rand.NewPCG(s.Seed, uint64(position)*0x9e3779b97f4a7c15))
		for i := range logits {
			logits[i] -= float32(s.Temperature * math.Log(noise.ExpFloat64()))
		}
	}
	if s.IgnoreEOS {
		logits[eos] = float32(math.Inf(-1))
	}
	best := 0
	for i, v := range logits {
		if v > logits[best] {
			best = i
		}
	}
	return backend.Token(best)
}
