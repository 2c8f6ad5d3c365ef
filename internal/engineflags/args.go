package engineflags

import (
	"fmt"
	"io"
	"strconv"

	"github.com/spf13/pflag"

	"github.com/tmbench/tmbench/engine"
	"github.com/tmbench/tmbench/internal/shellwords"
	"github.com/tmbench/tmbench/internal/units"
)

// bound returns the flags, and the default settings that they write to.
func bound() (*pflag.FlagSet, *engine.Settings) {
	set, s := pflag.NewFlagSet("serve", pflag.ContinueOnError), engine.DefaultSettings()
	set.SortFlags = false
	set.SetOutput(io.Discard)
	Register(&s, func(_ string, register func(*pflag.FlagSet)) { register(set) })
	return set, &s
}

// Parse returns the settings that a value of --engine-args stands for.
func Parse(args string) (engine.Settings, error) {
	set, s := bound()
	words, err := shellwords.Split(args)
	if err == nil {
		err = set.Parse(words)
	}
	switch {
	case err != nil:
		return *s, err
	case set.NArg() > 0:
		return *s, fmt.Errorf("%q is not a flag; see tmbench serve --help", set.Arg(0))
	}
	err = Resolve(set, s)
	return *s, err
}

// Format returns the value of --engine-args that stands for s. It leaves out what is the default.
func Format(s engine.Settings) string {
	set, shown := bound()
	// A field that is left at zero takes its default too.
	*shown = engine.Settings{}
	zero := map[string]string{}
	set.VisitAll(func(f *pflag.Flag) { zero[f.Name] = f.Value.String() })
	*shown = s

	var words []string
	set.VisitAll(func(f *pflag.Flag) {
		switch value := f.Value.String(); {
		case value == f.DefValue, value == zero[f.Name] && f.Name != "max-queue", f.Name == "threads" && s.Backend == Sim:
		case f.Name == "backend":
			words = append([]string{"--backend", value}, words...)
		case f.Value.Type() == "bool":
			words = append(words, "--"+f.Name)
		default:
			words = append(words, "--"+f.Name, value)
		}
	})
	return shellwords.Join(words...)
}

// A quantity is a flag with a unit. It reads its setting, so that Format needs no text from the user.
type quantity[T int64 | float64] struct {
	to           *T
	kind, suffix string
	parse        func(string) (T, error)
}

func size(to *int64) pflag.Value   { return quantity[int64]{to, "SIZE", "", units.ParseSize} }
func rate(to *float64) pflag.Value { return quantity[float64]{to, "RATE", "/s", units.ParseBandwidth} }

func (q quantity[T]) Type() string { return q.kind }

func (q quantity[T]) Set(text string) (err error) {
	*q.to, err = q.parse(text)
	return err
}

// String uses the largest unit that loses nothing.
func (q quantity[T]) String() string {
	if *q.to == 0 {
		return ""
	}
	for _, u := range []struct {
		name  string
		bytes int64
	}{{"TB", 1e12}, {"GB", 1e9}, {"TiB", 1 << 40}, {"GiB", 1 << 30}, {"MB", 1e6}, {"MiB", 1 << 20}} {
		if whole := int64(*q.to) / u.bytes; T(whole*u.bytes) == *q.to {
			return strconv.FormatInt(whole, 10) + u.name + q.suffix
		}
	}
	return strconv.FormatFloat(float64(*q.to), 'f', -1, 64) + "B" + q.suffix
}
