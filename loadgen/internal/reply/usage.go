package reply

import (
	"math"

	"github.com/buger/jsonparser"
)

// Usage is the server's own count of a request.
type Usage struct {
	Input, Output int
	// Cached is nil when the server did not say.
	Cached    *int
	Reasoning int
}

// count returns the number at path. Some servers write counts as 12.0.
func count(object []byte, path ...string) *int {
	v, err := jsonparser.GetFloat(object, path...)
	if err != nil || v < 0 || v > math.MaxInt32 {
		return nil
	}
	return new(int(v))
}

func orZero(n *int) int {
	if n == nil {
		return 0
	}
	return *n
}

var cachedPaths = [][]string{{"prompt_tokens_details", "cached_tokens"}, {"prompt_cache_hit_tokens"}, {"cached_tokens"}}

// parseUsage returns nil for a usage of all zeros, which stands for "not yet".
func parseUsage(object []byte) *Usage {
	u := &Usage{
		Input:     orZero(count(object, "prompt_tokens")),
		Output:    orZero(count(object, "completion_tokens")),
		Reasoning: orZero(count(object, "completion_tokens_details", "reasoning_tokens")),
	}
	if u.Input == 0 && u.Output == 0 {
		return nil
	}
	// A gateway may fill in the standard field with 0 and pass on the true one.
	for _, path := range cachedPaths {
		if n := count(object, path...); n != nil && (u.Cached == nil || *n > *u.Cached) {
			u.Cached = n
		}
	}
	return u
}

// parseTimings reads llama.cpp's counts, whose prompt_n leaves out cached tokens.
func parseTimings(object []byte) *Usage {
	computed, predicted := count(object, "prompt_n"), count(object, "predicted_n")
	u := &Usage{Cached: count(object, "cache_n")}
	if computed != nil && predicted != nil {
		u.Input, u.Output = *computed+orZero(u.Cached), *predicted
	}
	return u
}

// Usage returns the server's last word on the counts, or nil if that lacks the
// prompt's or the reply's.
func (d *Decoder) Usage() *Usage {
	u := d.usage
	switch {
	case u == nil:
		u = d.timings
	case u.Cached == nil && d.timings != nil:
		u.Cached = d.timings.Cached
	}
	if u == nil || u.Input == 0 || u.Output == 0 && d.chunks > 0 {
		return nil
	}
	return u
}
