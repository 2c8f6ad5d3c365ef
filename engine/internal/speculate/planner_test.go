package speculate

import (
	"math"
	"slices"
	"testing"
)

// costing returns the CPU's settings with a draft model of that share of the target's size.
func costing(share float64) Settings {
	return Settings{Tokens: 8, StepCost: 4, Model: Model{PassCost: 4 * share, RowCost: share, Context: 1 << 20}}
}

// planned returns the plans of so many sequences like p, whose guesses are known to be right at that rate.
func planned(s Settings, p Plan, rate float64, sequences int) []Plan {
	plans := slices.Repeat([]Plan{p}, sequences)
	for i := range plans {
		plans[i].Acceptance = &Acceptance{tried: 1e9, right: 1e9 * rate}
	}
	new(Planner).Fill(s, plans, 1000, 256)
	return plans
}

func TestADraftsLengthMakesTheMostTokensForTheCost(t *testing.T) {
	seen := map[int]bool{}
	for _, share := range []float64{0.01, 0.1, 0.3, 1.1} {
		for _, rate := range []float64{0.13, 0.52, 0.71, 0.93} {
			for _, sequences := range []int{1, 3, 8, 64} {
				s, n := costing(share), float64(sequences)
				want, best, made := 0, 0.0, 0.0
				for k := range s.Tokens + 1 {
					made += n * math.Pow(rate, float64(k))
					if speed := made / (4 + n*float64(1+k) + float64(k)*share*(4+n)); speed > best {
						want, best = k, speed
					}
				}
				for _, p := range planned(s, Plan{Length: 10, MaxTokens: 100}, rate, sequences) {
					if p.Guesses != want {
						t.Fatalf("%d sequences at a rate of %g and a size of %g make %d guesses, want %d", sequences, rate, share, p.Guesses, want)
					}
				}
				seen[want] = true
			}
		}
	}
	if !seen[0] || !seen[8] || len(seen) < 5 {
		t.Errorf("the cases reached only the lengths %v", seen)
	}
}

func TestCatchingUpMustPayWithinTheReply(t *testing.T) {
	for name, c := range map[string]struct {
		Plan
		guesses bool
		catchUp int
	}{
		"a short prompt":                {Plan{Missing: 100, MaxTokens: 200}, true, 100},
		"a long prompt, in chunks":      {Plan{Missing: 2000, MaxTokens: 200}, false, 256},
		"a long prompt and short reply": {Plan{Missing: 2000, MaxTokens: 16}, false, 0},
		"a very long prompt":            {Plan{Missing: 20000, MaxTokens: 9000}, false, 0},
		"whose reply turns out long":    {Plan{Missing: 20000, MaxTokens: 7000, Generated: 2000}, false, 256},
	} {
		if got := planned(costing(0.1), c.Plan, 0.8, 1)[0]; got.Guesses > 0 != c.guesses || got.CatchUp != c.catchUp {
			t.Errorf("%s: %d guesses, and %d positions of catching up", name, got.Guesses, got.CatchUp)
		}
	}
}

func TestADraftModelIsGivenUpAndTriedAgain(t *testing.T) {
	var planner Planner
	plans := []Plan{{Acceptance: new(Acceptance), MaxTokens: 100}}
	run := func(steps int, right bool) (guesses int) {
		for range steps {
			planner.Fill(costing(0.1), plans, 1000, 256)
			drafted, accepted := plans[0].Guesses, 0
			if right {
				accepted = drafted
			}
			planner.Observe(plans[0].Acceptance, drafted, accepted)
			guesses += drafted
		}
		return guesses
	}
	first := run(1, false)
	run(100, false)
	wrong := run(1000, false)
	run(600, true)
	if right := run(100, true); first != 8 || wrong == 0 || wrong > 50 || right != 800 {
		t.Errorf("%d guesses in the first step, %d in 1000 steps of wrong ones, and %d in 100 of right ones", first, wrong, right)
	}
}
