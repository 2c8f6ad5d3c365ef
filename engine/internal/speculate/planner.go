package speculate

// This file decides how much a draft model guesses. A step is worth the tokens that it is
// expected to make over what it costs, and each further guess must raise that.
//
// Costs are in rows of the served model. With a StepCost of 4, one sequence makes 1 token
// for 5. A draft model of a tenth the size adds 0.4 for a pass, 0.1 for its row in that
// pass and 1 for the row that checks the guess, so a first guess needs a chance above
// 1.5 / 5. At 70% it is made, and a second, whose chance is 49%, needs 1.5 x 1.7 / 6.5.

// Model describes a draft model.
type Model struct {
	// PassCost is the fixed part of one of its passes, and RowCost what a row adds, in
	// the units of Settings.StepCost.
	PassCost, RowCost float64
	Context           int // it guesses nothing from a later position
}

const (
	// An acceptance rate reflects about this many of the latest steps.
	sequenceMemory = 32
	engineMemory   = 512
	// priorWeight is how many guesses it takes to count as much as what was expected.
	priorWeight = 8
	// expectedReply is how many tokens a reply is taken to have left, unless it may not
	// have so many or has had more.
	expectedReply = 256
)

// Acceptance counts recent guesses whose predecessors were all right, and how many of
// them were right too. The counts fade, so that a draft model that was given up is tried again.
type Acceptance struct{ tried, right float64 }

func (a *Acceptance) rate(prior float64) float64 {
	return (a.right + prior*priorWeight) / (a.tried + priorWeight)
}

func (a *Acceptance) fade(memory float64) {
	a.tried, a.right = a.tried*(1-1/memory), a.right*(1-1/memory)
}

// A Plan is one decoding sequence's share of a draft model's work in a step.
type Plan struct {
	Acceptance *Acceptance
	Length     int // tokens so far
	Generated  int // those of them that are the reply
	MaxTokens  int // the most guesses that the reply has room for
	Missing    int // earlier positions that the draft model must compute before it can guess

	// Fill sets these.
	Guesses int
	CatchUp int // how many of Missing to compute now

	rate, chance float64 // that a guess is right if those before it are, and that all Guesses are
}

// A Planner plans the work of one engine's draft model. The zero value is ready.
type Planner struct {
	all Acceptance // of every sequence: what is expected of a new one
}

// Observe records how a sequence's draft fared.
func (p *Planner) Observe(sequence *Acceptance, drafted, accepted int) {
	for _, a := range [...]*Acceptance{sequence, &p.all} {
		a.tried += float64(min(drafted, accepted+1))
		a.right += float64(accepted)
	}
}

// Fill gives the plans of a step at most so many guesses in all, and so many positions of
// catching up. A sequence that cannot catch up within those guesses in a later step.
func (p *Planner) Fill(s Settings, plans []Plan, rows, catchUp int) {
	if len(plans) == 0 {
		return
	}
	p.all.fade(engineMemory)
	prior := p.all.rate(1) // only trying can show that a costly draft model pays
	for i := range plans {
		plan := &plans[i]
		plan.Acceptance.fade(sequenceMemory)
		plan.Guesses, plan.CatchUp, plan.rate, plan.chance = 0, 0, plan.Acceptance.rate(prior), 1
	}
	total := step{made: float64(len(plans)), cost: s.StepCost + float64(len(plans)), rows: rows}
	for depth := range s.Tokens {
		if !total.addPass(s.Model, plans, depth) {
			break
		}
	}
	for i := range plans {
		plan := &plans[i]
		// A draft's last guess goes into no pass, so one position behind is up to date.
		if plan.Guesses == 0 || plan.Missing <= 1 {
			continue
		}
		plan.CatchUp = min(plan.Missing, catchUp)
		catchUp -= plan.CatchUp
		if plan.CatchUp < plan.Missing {
			plan.Guesses = 0
		}
	}
}

// step is the tokens that a step is expected to make, its cost, and the rows that it has left.
type step struct {
	made, cost float64
	rows       int
}

// addPass gives one more guess to each plan that has so many and can pay for its rows,
// and reports whether together they also pay for the pass. If not it changes nothing.
func (t *step) addPass(m Model, plans []Plan, depth int) bool {
	var gain, cost float64
	for i, rows := 0, t.rows; i < len(plans) && rows > 0; i++ {
		if p := &plans[i]; t.pays(m, p, depth) {
			gain, cost, rows = gain+p.chance*p.rate, cost+m.guessCost(p), rows-1
		}
	}
	cost += m.PassCost
	if gain <= cost*t.made/t.cost {
		return false
	}
	for i := 0; i < len(plans) && t.rows > 0; i++ {
		if p := &plans[i]; t.pays(m, p, depth) {
			p.Guesses, p.chance = p.Guesses+1, p.chance*p.rate
			t.rows--
		}
	}
	t.made, t.cost = t.made+gain, t.cost+cost
	return true
}

func (t *step) pays(m Model, p *Plan, depth int) bool {
	possible := p.Guesses == depth && depth < p.MaxTokens && p.Length+depth <= m.Context
	return possible && p.chance*p.rate > m.guessCost(p)*t.made/t.cost
}

// guessCost is that of a plan's next guess: a row of each model, and for the first
// a share of catching up, which is spread over the rest of the reply.
func (m Model) guessCost(p *Plan) float64 {
	cost := 1 + m.RowCost
	if p.Guesses == 0 {
		left := min(p.MaxTokens, max(expectedReply, p.Generated))
		cost += m.RowCost * float64(p.Missing) / float64(left)
	}
	return cost
}
