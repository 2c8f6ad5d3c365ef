package cpu

import (
	"math"
	"slices"

	"github.com/tmbench/tmbench/engine/internal/kernels"
	"github.com/tmbench/tmbench/engine/internal/model"
)

// A mixture is the state of a step in a layer with experts, kept for its memory.
type mixture struct {
	// These have a row for each of the step's.
	scores, ranks, groupRanks kernels.Rows
	choices                   []choice // MoE.Active for each row

	queues  [][]choice   // for each expert
	in, out kernels.Rows // of one expert
}

// A choice sends a row to an expert.
type choice struct {
	row, expert int
	weight      float32
}

// mixExperts sets b.delta from b.normed. The rows are grouped by expert, so an expert's
// weights are read once in a step, and not at all if no row chose it. A row's results
// are added in the order of the experts, which no other row can change.
func (b *Backend) mixExperts(e *model.Experts) {
	m := &b.mixture
	b.route(e)
	if e.Shared != nil {
		b.feedForward(&b.delta, b.normed, e.Shared)
	} else {
		b.delta.Resize(len(b.rows), b.config.Hidden)
		clear(b.delta.Data)
	}
	for expert, queue := range m.queues {
		if len(queue) == 0 {
			continue
		}
		m.in.Resize(len(queue), b.config.Hidden)
		for i, c := range queue {
			copy(m.in.Row(i), b.normed.Row(c.row))
		}
		b.feedForward(&m.out, m.in, &e.Routed[expert])
		for i, c := range queue {
			sum := b.delta.Row(c.row)
			for j, v := range m.out.Row(i) {
				sum[j] += c.weight * v
			}
		}
	}
}

// route fills each expert's queue.
func (b *Backend) route(e *model.Experts) {
	m, moe, rows := &b.mixture, b.config.MoE, len(b.rows)
	b.multiply(b.normed, product{&m.scores, &e.Router})
	m.ranks.Resize(rows, moe.Experts)
	m.groupRanks.Resize(rows, moe.Groups)
	m.choices = slices.Grow(m.choices[:0], rows*moe.Active)[:rows*moe.Active]
	b.eachRow(moe.Experts*moe.Active, func(i int) {
		scores, ranks := m.scores.Row(i), m.ranks.Row(i)
		scoreExperts(scores, moe.Sigmoid)
		copy(ranks, scores)
		add(ranks, e.ChoiceBias)
		limitGroups(ranks, m.groupRanks.Row(i), moe)
		chooseExperts(m.choices[i*moe.Active:][:moe.Active], i, scores, ranks, moe)
	})

	if m.queues == nil {
		m.queues = make([][]choice, moe.Experts)
	}
	for expert := range m.queues {
		m.queues[expert] = m.queues[expert][:0]
	}
	for _, c := range m.choices {
		m.queues[c.expert] = append(m.queues[c.expert], c)
	}
}

// scoreExperts replaces a router's logits with their sigmoids, or else their softmax.
func scoreExperts(x []float32, sigmoid bool) {
	if sigmoid {
		for i, v := range x {
			x[i] = float32(1 / (1 + math.Exp(float64(-v))))
		}
		return
	}
	largest, sum := slices.Max(x), float32(0)
	for i, v := range x {
		x[i] = float32(math.Exp(float64(v - largest)))
		sum += x[i]
	}
	scale(x, x, 1/sum)
}

// ruledOut is the rank of an expert or a group that has been taken, or may not be.
const ruledOut = -math.MaxFloat32

// limitGroups rules out the experts of all but a token's best groups.
func limitGroups(ranks, groupRanks []float32, moe *model.MoE) {
	if moe.ActiveGroups == moe.Groups {
		return
	}
	size := moe.Experts / moe.Groups
	for g := range groupRanks {
		var first, second float32 = ruledOut, ruledOut
		for _, rank := range ranks[g*size:][:size] {
			first, second = max(first, rank), max(second, min(first, rank))
		}
		groupRanks[g] = first
		if moe.Sigmoid {
			groupRanks[g] += second
		}
	}
	for range moe.ActiveGroups {
		takeBest(groupRanks)
	}
	for expert := range ranks {
		if taken := groupRanks[expert/size] == ruledOut; !taken {
			ranks[expert] = ruledOut
		}
	}
}

// chooseExperts picks a row's experts by their ranks, and weighs them by their scores.
func chooseExperts(choices []choice, row int, scores, ranks []float32, moe *model.MoE) {
	var sum float32
	for i := range choices {
		expert := takeBest(ranks)
		choices[i] = choice{row, expert, scores[expert]}
		sum += scores[expert]
	}
	factor := float32(moe.Scale)
	if moe.Normalise {
		factor /= sum + 1e-20 // sigmoids may all be 0
	}
	for i := range choices {
		choices[i].weight *= factor
	}
}

// takeBest returns the place of the highest rank, the first of equals, and rules it out.
func takeBest(ranks []float32) int {
	best := 0
	for i, rank := range ranks {
		if rank > ranks[best] {
			best = i
		}
	}
	ranks[best] = ruledOut
	return best
}
