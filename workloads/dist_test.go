package workloads

import (
	"math"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/stat"

	"github.com/tmbench/tmbench/workloads/internal/draw"
)

func TestDistributionsHaveTheirParameters(t *testing.T) {
	quantile := func(p float64) func([]float64) float64 {
		return func(v []float64) float64 { return stat.Quantile(p, stat.Empirical, v, nil) }
	}
	mean := func(v []float64) float64 { return stat.Mean(v, nil) }
	for _, c := range []struct {
		text   string
		figure func([]float64) float64
		want   float64
	}{
		{"7", mean, 7},
		{"uniform(2,6)", quantile(0), 2}, {"uniform(2,6)", quantile(1), 6}, {"uniform(2,6)", mean, 4},
		{"geometric(1)", quantile(1), 1}, {"geometric(5)", mean, 5}, {"geometric(5)", quantile(0), 1},
		{"lognormal(200,3000)", quantile(0.5), 200}, {"lognormal(200,3000)", quantile(0.99), 3000},
		{"lognormal(9,9)", quantile(1), 9},
	} {
		d, err := ParseLength(c.text)
		if err != nil || d.String() != c.text {
			t.Fatalf("%s parsed as %s: %v", c.text, d, err)
		}
		values := make([]float64, 100_000)
		for i := range values {
			values[i] = float64(d.length(draw.Key(1).With(i)))
		}
		slices.Sort(values)
		if got := c.figure(values); math.Abs(got/c.want-1) > 0.03 {
			t.Errorf("%s: got %v, want %v", c.text, got, c.want)
		}
	}
}

func TestPausesHaveUnits(t *testing.T) {
	if d, err := ParsePause(" LogNormal( 300ms, 20s ) "); err != nil || d.String() != "lognormal(300ms,20s)" {
		t.Errorf("%s, %v", d, err)
	}
	if _, err := ParsePause("2"); err == nil || !strings.Contains(err.Error(), "unit") {
		t.Errorf("a bare number: %v", err)
	}
}

func TestBadDistributions(t *testing.T) {
	for text, says := range map[string]string{
		"": "whole number", "-1": "whole number", "1.5": "whole number", "99999999999": "whole number",
		"normal(1,2)": "want a value", "uniform(1)": "want a value", "uniform(1,2": "want a value",
		"uniform(5,1)": "smaller value first", "lognormal(0,5)": "above 0", "geometric(x)": `"x"`,
	} {
		if _, err := ParseLength(text); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%q: %v", text, err)
		}
	}
}
