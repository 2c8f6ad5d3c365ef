package timing

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// A Cost is one of the times from which a calibrated server's steps and requests are made up.
type Cost int

// The costs. None names a GPU or a model, so they describe a server that has no preset too.
const (
	StepCost           Cost = iota // of a step that only decodes: reading the weights, and launches
	DecodeCost                     // for each sequence that decodes in a step
	DecodeContextCost              // for each token that those sequences attend to
	PromptStepCost                 // of a step with a prompt, in place of StepCost
	PrefillCost                    // for each prompt token that is computed
	PrefillContextCost             // for each token that each of those attends to
	RequestCost                    // of a request, outside the step loop
	InputCost                      // the same, for each token of its prompt, cached or not
	LargeStepCost                  // more, of a step with a prompt that is too large for vLLM's CUDA graphs
)

var costNames = [...]string{"step", "decode", "decode-context", "prompt-step", "prefill", "prefill-context", "request", "input", "large-step"}

func (c Cost) String() string { return costNames[c] }

// Costs has the seconds of each Cost.
type Costs [len(costNames)]float64

// Counts has how often some work incurs each Cost.
type Counts [len(costNames)]float64

// Attend adds to a step the work on so many tokens of one sequence, which follow earlier ones.
func (n *Counts) Attend(earlier, tokens int) {
	if tokens == 1 {
		n[DecodeCost]++
		n[DecodeContextCost] += float64(earlier + 1)
		return
	}
	n[PrefillCost] += float64(tokens)
	n[PrefillContextCost] += float64(tokens) * (float64(earlier) + float64(tokens+1)/2)
}

// Step completes the counts of a step whose sequences Attend has added. A prompt
// that takes less than a step does anyway is computed while the weights are read.
func (c *Costs) Step(n Counts) Counts {
	if n[PrefillCost] > 0 && n[PrefillCost]+n[DecodeCost] > float64(GraphTokens(VLLM)) {
		n[LargeStepCost] = 1
	}
	if n[PrefillCost] > 0 && c[PromptStepCost]+n[PrefillCost]*c[PrefillCost] >= c[StepCost] {
		n[PromptStepCost] = 1
	} else {
		n[StepCost], n[PrefillCost] = 1, 0
	}
	return n
}

// Intake returns the counts of a request outside the step loop.
func Intake(promptTokens int) Counts { return Counts{RequestCost: 1, InputCost: float64(promptTokens)} }

// Seconds returns the time of some work.
func (c *Costs) Seconds(n Counts) (total float64) {
	for i, count := range n {
		total += c[i] * count
	}
	return total
}

// A Calibration is a timing model that was fitted to measured runs of one server. It takes
// the place of the roofline and its Constants. The zero value is none.
type Calibration struct {
	Costs Costs `json:"-"`
	// PlanAhead is 1 if the server plans each step while the one before it runs, and else 0.
	PlanAhead float64 `json:"-"`
	// Slots is 1 if the server shares a request's KV only once its reply has ended, as llama-server does, and else 0.
	Slots float64 `json:"-"`
	// TTFTError and TPOTError are relative, on runs or requests that the costs were not fitted on.
	// They are 0 if they were not measured.
	TTFTError float64 `json:"ttft_error"`
	TPOTError float64 `json:"tpot_error"`
	// Runs counts the measured runs, and Confounded the costs that they could not tell apart.
	Runs       float64 `json:"runs"`
	Confounded float64 `json:"confounded"`
	// Context is the most tokens that a measured request had, and InFlight the most
	// requests at once, or 0 if the server's batch was full.
	Context  float64 `json:"context_tokens"`
	InFlight float64 `json:"in_flight"`
}

// fields returns the keys of a calibration's text, and its values.
func (c *Calibration) fields() (names []string, values []*float64) {
	for i := range c.Costs {
		values = append(values, &c.Costs[i])
	}
	return slices.Concat(costNames[:], []string{"plan-ahead", "slots", "ttft-error", "tpot-error", "runs", "confounded", "context", "in-flight"}),
		append(values, &c.PlanAhead, &c.Slots, &c.TTFTError, &c.TPOTError, &c.Runs, &c.Confounded, &c.Context, &c.InFlight)
}

// String returns the text that Set reads, as in step=0.008,prefill=2.5e-05.
func (c *Calibration) String() string {
	var pairs []string
	names, values := c.fields()
	for i, v := range values {
		if *v != 0 {
			pairs = append(pairs, names[i]+"="+strconv.FormatFloat(*v, 'g', -1, 64))
		}
	}
	return strings.Join(pairs, ",")
}

// Set makes a Calibration the value of a flag.
func (c *Calibration) Set(text string) error {
	var parsed Calibration
	names, values := parsed.fields()
	for pair := range strings.SplitSeq(text, ",") {
		name, number, _ := strings.Cut(strings.TrimSpace(pair), "=")
		i := slices.Index(names, name)
		if i < 0 {
			return fmt.Errorf("%q is not one of %s; to fit these to run folders, give --calibrate to run, sweep, suite or plan", name, strings.Join(names, ", "))
		}
		v, err := strconv.ParseFloat(number, 64)
		if err != nil {
			return fmt.Errorf("%s needs a number, not %q; costs are in seconds, with no unit", name, number)
		}
		*values[i] = v
	}
	if err := parsed.Check(); err != nil {
		return err
	}
	*c = parsed
	return nil
}

// Type names the flag's value in help.
func (*Calibration) Type() string { return "COSTS" }

// Check refuses a calibration whose steps would take no time, or more than a clock can hold.
func (c *Calibration) Check() error {
	if c.PlanAhead != 0 && c.PlanAhead != 1 {
		return fmt.Errorf("plan-ahead must be 0 or 1, not %g", c.PlanAhead)
	}
	if c.Slots != 0 && c.Slots != 1 {
		return fmt.Errorf("slots must be 0 or 1, not %g", c.Slots)
	}
	names, values := c.fields()
	for i, v := range values {
		most := float64(math.MaxInt32)
		switch {
		case Cost(i) == DecodeContextCost || Cost(i) == PrefillContextCost:
			most = 1e-3
		case i < len(c.Costs):
			most = 60
		}
		if !(*v >= 0 && *v <= most) {
			return fmt.Errorf("%s must be from 0 to %g, not %g", names[i], most, *v)
		}
	}
	const shortestStep = 1e-6
	if c.Costs[StepCost] < shortestStep {
		return fmt.Errorf("step must be at least %g seconds, not %g", shortestStep, c.Costs[StepCost])
	}
	return nil
}

// Given reports whether c is a calibration at all.
func (c *Calibration) Given() bool { return c.Costs[StepCost] != 0 }
