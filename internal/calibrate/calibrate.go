// Package calibrate is --calibrate: it reads a user's measured runs, has package calibration fit
// a timing model to them, and puts that model into an engine's settings.
package calibrate

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/pflag"

	"github.com/tmbench/tmbench/engine"
	"github.com/tmbench/tmbench/engine/calibration"
	"github.com/tmbench/tmbench/engine/timing"
	"github.com/tmbench/tmbench/internal/engineflags"
	"github.com/tmbench/tmbench/internal/printable"
	"github.com/tmbench/tmbench/internal/units"
)

// Flag is the name of the flag that Register adds.
const Flag = "calibrate"

// Register adds --calibrate to a command.
func Register(set *pflag.FlagSet, paths *[]string) {
	set.StringArrayVar(paths, Flag, nil, "simulate your own server, with a timing model that is fitted to its measured `RUN` or sweep; may be repeated")
}

// TakeArguments gives --calibrate, if it was used, the arguments that are the value of no flag, as a
// shell leaves them of --calibrate runs/*. It returns those that it did not take.
func TakeArguments(set *pflag.FlagSet, args []string) []string {
	if !set.Changed(Flag) {
		return args
	}
	for _, path := range args {
		_ = set.Set(Flag, path) // any text will do
	}
	return nil
}

// Settings returns s as a simulation of the server on which the runs at paths were measured, and says on
// log what was found. What s sets of the batch, the chunk, the cache and the kind of server is taken to
// be true of that server, and the rest is learned.
func Settings(ctx context.Context, paths []string, s engine.Settings, log io.Writer) (engine.Settings, error) {
	known := calibration.Known{PrefillChunk: s.PrefillChunk, CacheTokens: s.CacheTokens}
	if s.MaxBatch != engine.DefaultSettings().MaxBatch {
		known.MaxBatch = s.MaxBatch
	}
	return fit(ctx, paths, s, known, log)
}

// Fits remembers what Args has returned, for the cells of a suite. A nil one remembers nothing.
type Fits map[string]string

// Args is Settings for a value of --engine-args.
func (f Fits) Args(ctx context.Context, paths []string, args string, log io.Writer) (string, error) {
	key := fmt.Sprintf("%q %q", paths, args)
	if fitted, ok := f[key]; ok {
		return fitted, nil
	}
	s, err := engineflags.Parse(args)
	if err != nil {
		return "", fmt.Errorf("--engine-args: %w", err)
	}
	known := calibration.Known{PrefillChunk: s.PrefillChunk, CacheTokens: s.CacheTokens}
	if strings.Contains(args, "--max-batch") { // even at its default
		known.MaxBatch = s.MaxBatch
	}
	s, err = fit(ctx, paths, s, known, log)
	if err != nil {
		return "", err
	}
	fitted := engineflags.Format(s)
	if f != nil {
		f[key] = fitted
	}
	return fitted, nil
}

func fit(ctx context.Context, paths []string, s engine.Settings, known calibration.Known, log io.Writer) (engine.Settings, error) {
	switch {
	case s.Backend != engineflags.Sim && s.Backend != engine.DefaultSettings().Backend:
		return s, fmt.Errorf("--%s fits a simulation, so it needs --backend sim, not %s", Flag, s.Backend)
	case s.Calibration.Given():
		return s, fmt.Errorf("--%s would replace the --calibration in --engine-args; give one or the other", Flag)
	}
	m, err := load(paths)
	if err != nil {
		return s, fmt.Errorf("--%s: %w", Flag, err)
	}
	known.CacheTokens = cmp.Or(m.cacheTokens, known.CacheTokens)
	if s.ServerKind != "" {
		known.PrefillFirst = new(s.ServerKind == timing.SGLang)
	}
	found, err := calibration.Fit(ctx, m.runs, known)
	if err != nil {
		return s, fmt.Errorf("--%s: %w", Flag, err)
	}
	s.Backend, s.Calibration = engineflags.Sim, found.Calibration
	s.MaxBatch, s.PrefillChunk = found.Server.MaxBatch, found.Server.PrefillChunk
	s.NoPrefixCache = s.NoPrefixCache || m.noPrefixCache
	if m.slots {
		s.Calibration.Slots = 1
	}
	if s.CacheBytes == 0 {
		s.CacheTokens = cmp.Or(s.CacheTokens, found.Server.CacheTokens)
	}
	if found.Server.PrefillFirst {
		s.ServerKind = timing.SGLang
	}
	describe(log, m, found)
	return s, nil
}

func describe(log io.Writer, m *measured, found *calibration.Result) {
	order := "prompts mixed with decoding"
	if found.Server.PrefillFirst {
		order = "prompts before decoding"
	}
	if found.Server.PlanAhead {
		order += ", steps planned one ahead"
	}
	if m.slots {
		order += ", no prefix shared while in flight"
	}
	c := found.Calibration
	fmt.Fprintf(log, "calibrated on %s in %s of %s: a batch of up to %d, chunks of %d tokens, %s; held-out error %s in TTFT and %s in TPOT\n",
		units.Plural(int64(found.Requests), "request"), units.Plural(int64(len(m.runs)), "run"), printable.Line(m.model),
		found.Server.MaxBatch, found.Server.PrefillChunk, order, units.Percent(c.TTFTError), units.Percent(c.TPOTError))
	for _, note := range found.Notes {
		fmt.Fprintln(log, "calibration:", note)
	}
}
