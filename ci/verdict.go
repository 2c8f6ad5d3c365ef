// Package ci passes or fails runs.
//
// A gate errs on the side of not passing: a figure with no samples fails its
// limit, and a run that is invalid gets no verdict at all.
package ci

import "github.com/tmbench/tmbench/metrics"

// An Outcome is the result of a check, or of a whole gate.
type Outcome string

// The outcomes.
const (
	Pass Outcome = "pass"
	Fail Outcome = "fail"
	// Invalid means that the run cannot be trusted either way.
	Invalid Outcome = "invalid"
)

// A Verdict is a gate's answer about one run.
type Verdict struct {
	Kind string `json:"kind"`
	// Name is the run's label and workload.
	Name    string   `json:"name"`
	Outcome Outcome  `json:"verdict"`
	Checks  []Check  `json:"checks"`
	Notes   []string `json:"notes"`
}

// A Check is the verdict on one figure.
type Check struct {
	Figure  string       `json:"figure"`
	Unit    metrics.Unit `json:"unit"`
	Outcome Outcome      `json:"outcome"`
	// Value is nil when the run has no samples of the figure.
	Value *float64 `json:"value"`
	// Op and Bound are the limit, if the check is of one.
	Op    string   `json:"op,omitzero"`
	Bound *float64 `json:"bound,omitzero"`
	Note  string   `json:"note,omitzero"`
}

// add makes the verdict the worst of its checks.
func (v *Verdict) add(c Check) {
	v.Checks = append(v.Checks, c)
	if c.Outcome == Fail && v.Outcome != Invalid {
		v.Outcome = Fail
	}
}
