package reporters

import (
	"io"
	"strings"

	"github.com/tmbench/tmbench/ci"
)

// WriteVerdicts writes each verdict, and then its checks.
func WriteVerdicts(w io.Writer, f Format, verdicts []ci.Verdict) error {
	var d document
	for _, v := range verdicts {
		d.headline("%s", headline(v))
		t := newTable("Result", "Figure", ">Measured", ">Limit", "Note")
		for _, c := range v.Checks {
			t.add(outcomeWord(c.Outcome), c.Figure, measured(c), limit(c), c.Note)
		}
		d.table(t.dropEmptyColumns())
		d.list(v.Notes)
	}
	return d.write(w, f)
}

// outcomeWord shouts all but a pass.
func outcomeWord(o ci.Outcome) string {
	if o == ci.Pass {
		return string(o)
	}
	return strings.ToUpper(string(o))
}

func headline(v ci.Verdict) string {
	var named []string
	for _, c := range v.Checks {
		if c.Outcome == v.Outcome {
			named = append(named, c.Figure)
		}
	}
	why := map[ci.Outcome]string{
		ci.Pass:    plural(int64(len(named)), "check") + " passed",
		ci.Fail:    strings.Join(named, ", "),
		ci.Invalid: "the run cannot be trusted",
	}[v.Outcome]
	return strings.ToUpper(string(v.Outcome)) + ", " + v.Name + ": " + why
}

func measured(c ci.Check) string {
	switch {
	case c.Value == nil:
		return none
	case c.Bound != nil && quantity(*c.Value, c.Unit) == quantity(*c.Bound, c.Unit):
		return exactly(*c.Value, c.Unit)
	}
	return quantity(*c.Value, c.Unit)
}

func limit(c ci.Check) string {
	if c.Bound == nil {
		return ""
	}
	return c.Op + " " + exactly(*c.Bound, c.Unit)
}
