package calibration

import (
	"cmp"
	"context"
	"math/bits"
	"slices"
)

// A Server is the settings that decide which requests share a step.
type Server struct {
	MaxBatch     int
	PrefillChunk int
	// CacheTokens is the KV cache capacity, or 0 if it is not known and never held a request up.
	CacheTokens int
	// PrefillFirst is set if decoding stands still while a prompt can run, as under SGLang.
	PrefillFirst bool
	// PlanAhead is set if each step is planned while the one before it runs, so that a new request waits one step more.
	PlanAhead bool
}

// Known is what the user or the server has said. Whatever is zero is learned.
type Known struct {
	MaxBatch, PrefillChunk, CacheTokens int
	PrefillFirst                        *bool
}

// These stand where the runs show nothing else. They are the engine's own defaults.
const (
	usualBatch = 256
	usualChunk = 2048
)

var chunks = []int{128, 256, 512, 1024, usualChunk, 4096, 8192, 16384, 32768}

// load is the most that any run had at once.
type load struct{ inFlight, decoding, tokens, context int }

func loadOf(samples []sample) (l load) {
	for _, s := range samples {
		l.inFlight, l.decoding = max(l.inFlight, peak(s.Requests, inFlight)), max(l.decoding, peak(s.Requests, decoding))
		l.tokens = max(l.tokens, s.fullTokens())
		for _, q := range s.Requests {
			l.context = max(l.context, q.Input+q.Output)
		}
	}
	return l
}

// limits returns the servers with a batch or a cache that could have held up the runs' requests.
func (k Known) limits(first Server, l load) (servers []Server) {
	for _, batch := range slices.Compact([]int{l.decoding, l.decoding + 1, 1 << bits.Len(uint(l.decoding-1))}) { // prompts take places too
		if s := first; k.MaxBatch == 0 && batch < l.inFlight {
			s.MaxBatch = batch
			servers = append(servers, s)
		}
	}
	// The records cannot show that a request was preempted, nor what room was left.
	for _, share := range []float64{0.8, 0.9, 1, 1.1} {
		if s := first; k.CacheTokens == 0 && l.tokens > 2*l.context {
			s.CacheTokens = int(share * float64(l.tokens))
			servers = append(servers, s)
		}
	}
	return servers
}

// orders returns the other ways in which s might put prompts into steps. They show only where requests overlap.
func (k Known) orders(s Server, l load) (servers []Server) {
	for _, prefillFirst := range []bool{false, true} {
		for _, chunk := range chunks {
			other := s
			other.PrefillChunk = cmp.Or(k.PrefillChunk, chunk)
			if k.PrefillFirst == nil {
				other.PrefillFirst = prefillFirst
			}
			// While decoding stands still anyway, small chunks would stand for nothing but the costs.
			plausible := !other.PrefillFirst || chunk >= usualChunk
			if l.inFlight > 1 && plausible && other != s && !slices.Contains(servers, other) {
				servers = append(servers, other)
			}
			if chunk >= max(usualChunk, l.inFlight*l.context) {
				break // no step could fill a larger one
			}
		}
	}
	return servers
}

func (k Known) first(l load) Server {
	return Server{
		MaxBatch: cmp.Or(k.MaxBatch, max(usualBatch, 2*l.decoding)), PrefillChunk: cmp.Or(k.PrefillChunk, usualChunk),
		CacheTokens: k.CacheTokens, PrefillFirst: k.PrefillFirst != nil && *k.PrefillFirst,
	}
}

// fitServer searches once with steps that are planned ahead and once without, since a wrong guess at that bends
// every other choice. Where the runs cannot tell, the server plans ahead, as vLLM and SGLang do.
func fitServer(ctx context.Context, samples []sample, known Known, l load) (score, error) {
	first := known.first(l)
	first.PlanAhead = true
	ahead, err := fitFrom(ctx, samples, first, known, l)
	if err != nil || l.inFlight == 1 {
		return ahead, err
	}
	first.PlanAhead = false
	inTurn, err := fitFrom(ctx, samples, first, known, l)
	if err != nil || inTurn.badness() < clearly*ahead.badness() {
		return inTurn, err
	}
	return ahead, nil
}

// fitFrom finds what limits the batch, and then the order of steps.
func fitFrom(ctx context.Context, samples []sample, first Server, known Known, l load) (score, error) {
	fromNothing := func(s Server) score { return descend(samples, evaluate(samples, s, firstGuess(samples)), 8, nil) }
	limited, err := choose(ctx, fromNothing(first), known.limits(first, l), fromNothing)
	if err != nil {
		return limited, err
	}
	limited = fitCosts(samples, limited)
	best, err := choose(ctx, limited, known.orders(limited.server, l), func(s Server) score {
		// The costs so far may be bent to make up for a wrong order.
		from := evaluate(samples, s, limited.costs)
		if fresh := evaluate(samples, s, firstGuess(samples)); fresh.loss < from.loss {
			from = fresh
		}
		return descend(samples, from, 4, nil)
	})
	if err != nil {
		return best, err
	}
	return slices.MinFunc([]score{fitCosts(samples, best), fitAfresh(samples, best.server)}, byLoss), nil
}

// clearly is the share of a server's badness that another must stay below to take its place.
const clearly = 0.85

func (sc score) badness() float64 {
	// No real server repeats itself within 2%, so a gain below that is luck.
	const noise, stallWeight = 0.02 * 0.02, 0.02
	return noise + sc.loss + stallWeight*sc.stalls
}

// choose fits costs to each of the servers, and returns the best if it is clearly better than the one so far.
func choose(ctx context.Context, best score, servers []Server, fit func(Server) score) (score, error) {
	bar := clearly * best.badness()
	for _, s := range servers {
		if err := ctx.Err(); err != nil {
			return best, err
		}
		if tried := fit(s); tried.badness() < bar {
			best, bar = tried, tried.badness()
		}
	}
	return best, nil
}
