package main

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tmbench/tmbench/internal/units"
	"github.com/tmbench/tmbench/metrics/result"
)

// A comparison is runs of the bundled engine that differ in a few flags.
type comparison struct {
	// engine and load are the flags of serve and of run that all have.
	engine, load string
	// Each case is measured under each variant, and the first variant is its baseline.
	cases, variants []setting
	// stepwise makes each variant the baseline of the next instead.
	stepwise bool
	columns  []column
	// judged are the columns by which a variant helps or does not.
	judged []column
	// brief takes the place of the load's size under -quick.
	brief string
	// briefEngine does the same for the flags of serve.
	briefEngine string
}

// A setting is flags, of run for a case and of serve for a variant.
type setting struct{ name, flags string }

type column struct {
	title string
	share bool
	value func(*result.Summary) *float64
}

func (c column) cell(s *result.Summary) string {
	switch v := c.value(s); {
	case v == nil:
		return ""
	case c.share:
		return units.Percent(*v)
	default:
		return units.Number(*v)
	}
}

func (c column) verdict(s, baseline *result.Summary) string {
	switch v, base := c.value(s), c.value(baseline); {
	case s == baseline || v == nil || base == nil:
		return ""
	case c.share:
		return inPoints(*v, *base)
	default:
		return inTimes(*v, *base)
	}
}

func (c comparison) run(ctx context.Context, l *lab, out *bytes.Buffer) error {
	titles := []string{"Load", "Engine"}
	for _, col := range c.columns {
		titles = append(titles, ">"+col.title)
	}
	for _, col := range c.judged {
		name, _, _ := strings.Cut(col.title, ",")
		titles = append(titles, "Helps "+name+"?")
	}
	cases := c.cases
	if cases == nil {
		cases = []setting{{}}
	}
	var rows [][]string
	for _, load := range cases {
		var baseline *result.Summary
		for _, variant := range c.variants {
			s, err := c.measure(ctx, l, load, variant)
			if err != nil {
				return err
			}
			row := []string{"", variant.label()}
			if baseline == nil {
				baseline, row[0] = s, load.label()
			}
			for _, col := range c.columns {
				row = append(row, col.cell(s))
			}
			for _, col := range c.judged {
				row = append(row, col.verdict(s, baseline))
			}
			rows = append(rows, append(row, doubts(s)))
			if c.stepwise {
				baseline = s
			}
		}
	}
	writeCommand(out, slices.Concat([]string{"tmbench", "run"}, strings.Fields(c.load), []string{"--engine-args", c.engine}))
	return writeTable(out, append(titles, "Doubt"), rows)
}

func (s setting) label() string {
	if s.name != "" || s.flags == "" {
		return s.name
	}
	return "`" + s.flags + "`"
}

func (c comparison) measure(ctx context.Context, l *lab, load, variant setting) (*result.Summary, error) {
	flags, engine := c.load+" "+load.flags, c.engine+" "+variant.flags
	if l.quick {
		flags += " " + c.brief
		engine += " " + c.briefEngine
	}
	s := new(result.Summary)
	err := l.tmbench(ctx, s, slices.Concat([]string{"run"}, strings.Fields(flags), []string{"--engine-args", engine})...)
	if err == nil && s.Requests.OK < s.Requests.Total {
		err = fmt.Errorf("only %d of %d requests succeeded: %v", s.Requests.OK, s.Requests.Total, s.ErrorMessages)
	}
	return s, err
}

// doubts says in a row what makes its times untrustworthy.
func doubts(s *result.Summary) string {
	switch {
	case !s.Valid:
		return "the run was invalid"
	case slices.ContainsFunc(s.Warnings, func(w result.Warning) bool { return w.Code == result.FellBehind }):
		return "the simulation fell behind"
	}
	return ""
}
