package calibration

import (
	"cmp"
	"math"
	"slices"
	"sync"

	"gonum.org/v1/gonum/mat"

	"github.com/tmbench/tmbench/engine/timing"
)

// reluctance is a light penalty on each cost's share of the times. It decides only where the runs
// cannot, and then leaves the time with the costs that every server has.
var reluctance = timing.Costs{
	timing.StepCost: 0.002, timing.DecodeCost: 0.005, timing.PrefillCost: 0.002, timing.RequestCost: 0.005,
	timing.DecodeContextCost: 0.01, timing.PrefillContextCost: 0.01, timing.PromptStepCost: 0.01,
	timing.InputCost: 0.03, timing.LargeStepCost: 0.03,
}

// least bounds the costs from below. With no intake at all, a closed loop's next request would join the very
// step that follows its last one's end, which none does over a socket.
var least = timing.Costs{timing.StepCost: 1e-6, timing.RequestCost: 1e-4}

// slowestInput bounds InputCost by a slow tokenizer. Without cache hits, it could otherwise stand in for prefill.
const slowestInput = 5e-6

// firstGuess goes by the fastest requests, which met the least other work.
func firstGuess(samples []sample) (costs timing.Costs) {
	step, prefill := math.Inf(1), math.Inf(1)
	for _, s := range samples {
		for _, i := range s.requests {
			q := &s.Requests[i]
			prefill = min(prefill, q.TTFT.Seconds()/float64(q.computed()))
			if measured, _, _, ok := tpot(q, new(replayed)); ok {
				step = min(step, measured)
			}
		}
	}
	if math.IsInf(step, 1) {
		step = prefill
	}
	costs[timing.StepCost], costs[timing.PrefillCost] = max(step, least[timing.StepCost]), prefill
	costs[timing.PromptStepCost], costs[timing.RequestCost] = costs[timing.StepCost], least[timing.RequestCost]
	return costs
}

// solve returns the costs, none negative, that would make the least loss if each row kept its slope.
func solve(sc score) timing.Costs {
	// The normal equations are solved one cost at a time, which makes the bounds easy to keep.
	const sweeps, furthest = 4000, 0.7
	var normal [len(timing.Costs{})]timing.Counts
	var target timing.Counts
	for _, r := range sc.rows {
		want := sc.costs.Seconds(r.slope) - max(-furthest, min(r.miss, furthest))
		for j, slope := range r.slope {
			addTo(&normal[j], r.slope, r.weight*slope)
			target[j] += r.weight * slope * want
		}
	}
	for j := range normal {
		// A queue can hide a slow intake from every row, but not from the quickest request.
		penalty := sc.noise() * reluctance[j]
		normal[j][j] += penalty * penalty * max(normal[j][j], sc.quickest[j]*sc.quickest[j])
	}
	// Once every prompt hides behind a step, or no step is left, the slopes cannot show the way back. So those two fall slowly.
	costs, floor := sc.costs, least
	for _, j := range []timing.Cost{timing.StepCost, timing.PrefillCost} {
		floor[j] = max(floor[j], 0.6*costs[j])
	}
	for range sweeps {
		for j := range costs {
			if normal[j][j] > 0 {
				costs[j] = max(floor[j], costs[j]+(target[j]-costs.Seconds(normal[j]))/normal[j][j])
			}
			costs[timing.InputCost] = min(costs[timing.InputCost], slowestInput)
		}
	}
	return costs
}

// descend takes Gauss-Newton steps from sc for as long as they help, and no more than so many.
// slopes may replace the rows' own.
func descend(samples []sample, sc score, steps int, slopes func([]sample, score) score) score {
	const enough = 0.98
	for range steps {
		from := sc
		if slopes != nil {
			from = slopes(samples, sc)
		}
		goal := solve(from)
		for stride := 1.0; stride > 0.1 && sc.loss >= from.loss; stride /= 3 {
			var costs timing.Costs
			for j := range costs {
				costs[j] = from.costs[j] + stride*(goal[j]-from.costs[j])
			}
			if tried := evaluate(samples, from.server, costs); tried.loss < sc.loss {
				sc = tried
			}
		}
		if sc.loss > enough*from.loss {
			break
		}
	}
	return sc
}

// measureSlopes replays with each cost a little higher. A row's own slope is only the work done while its
// requests waited, which is free to count but leaves out that slower steps also make queues and batches longer.
func measureSlopes(samples []sample, sc score) score {
	const nudge = 0.03 // of the time of the row that depends on the cost the most
	own := sc.rows
	sc.rows = slices.Clone(own)
	for j := range sc.costs {
		steepest := 0.0
		for _, r := range own {
			steepest = max(steepest, r.slope[j])
		}
		if steepest <= 0 {
			continue
		}
		costs := sc.costs
		costs[j] += nudge / steepest
		for i, r := range evaluate(samples, sc.server, costs).rows {
			sc.rows[i].slope[j] = (r.miss - own[i].miss) * steepest / nudge
		}
	}
	return sc
}

// fitCosts finds the costs of a server whose settings are known.
func fitCosts(samples []sample, from score) score {
	return descend(samples, descend(samples, from, 12, nil), 5, measureSlopes)
}

// fitAfresh returns the best of the fits from three guesses. A prompt is computed either after the weights
// are read, as on a CPU, or meanwhile. What a short one takes then lies in its step, or outside the step loop.
// No small moves lead from the costs of one of these to those of another.
func fitAfresh(samples []sample, server Server) score {
	after := firstGuess(samples)
	meanwhile := after
	meanwhile[timing.PromptStepCost] = 0
	slowIntake := meanwhile
	slowIntake[timing.RequestCost] = after[timing.StepCost]
	var fits [3]score
	var fitting sync.WaitGroup
	for i, guess := range [3]timing.Costs{after, meanwhile, slowIntake} {
		fitting.Go(func() { fits[i] = fitCosts(samples, evaluate(samples, server, guess)) })
	}
	fitting.Wait()
	return slices.MinFunc(fits[:], byLoss)
}

// byLoss orders fits by their loss with the reluctance added, as solve would.
func byLoss(a, b score) int { return cmp.Compare(a.loss+a.penalty(), b.loss+b.penalty()) }

func (sc score) penalty() (sum float64) {
	for _, r := range sc.rows {
		for j, slope := range r.slope {
			sum += r.weight * math.Pow(sc.noise()*reluctance[j]*slope*sc.costs[j], 2)
		}
	}
	return sum
}

// noise multiplies the reluctance: the worse the fit, the less a small gain says.
func (sc score) noise() float64 { return 1 + min(math.Sqrt(sc.loss), 0.05)/0.01 }

// confounded returns the costs that the runs cannot tell from the others: those for which
// some mix of the others has almost the same effect on every row.
func confounded(sc score) (costs []timing.Cost) {
	const distinct = 0.03
	n := len(sc.costs)
	slopes := mat.NewDense(len(sc.rows)+n, n, nil)
	for j := range n {
		column := make([]float64, len(sc.rows)+n)
		for i, r := range sc.rows {
			column[i] = math.Sqrt(r.weight) * r.slope[j]
		}
		unit := mat.NewVecDense(len(column), column)
		if length := unit.Norm(2); length > 0 {
			unit.ScaleVec(1/length, unit)
		}
		column[len(sc.rows)+j] = distinct / 100 // keeps the matrix invertible
		slopes.SetCol(j, column)
	}
	var normal, inflation mat.Dense
	normal.Mul(slopes.T(), slopes)
	err := inflation.Inverse(&normal)
	for j := range n {
		if timing.Cost(j) == timing.LargeStepCost && sc.costs[j] == 0 {
			continue // many servers have none, or never take such a step
		}
		if err != nil || inflation.At(j, j) > 1/(distinct*distinct) {
			costs = append(costs, timing.Cost(j))
		}
	}
	return costs
}
