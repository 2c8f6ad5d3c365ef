package config

import (
	"errors"
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/spf13/pflag"
)

// answers are for flags of other benchmarkers that have no exact match here.
var answers = map[string]string{
	"goodput":                 "use --slo, once for each limit, as in --slo 'ttft<=500ms'",
	"tokenizer":               "none is needed, since prompt lengths are calibrated against the server's own count",
	"trust-remote-code":       "tmbench loads no code or tokenizer",
	"backend":                 "use --api chat or --api completions; any OpenAI-compatible server works",
	"endpoint-type":           "use --api chat or --api completions",
	"endpoint":                "put the whole route in --url",
	"host":                    "use --url http://HOST:PORT",
	"port":                    "use --url http://HOST:PORT",
	"dataset-name":            "use --workload chat, agent, longdoc or random",
	"data":                    "use --workload random with --input-tokens and --output-tokens",
	"random-prefix-len":       "use --workload chat --turns 1 --prefix-tokens N",
	"random-range-ratio":      "give a distribution, as in --input-tokens 'uniform(512,1024)'",
	"rate-type":               "use --concurrency N for a closed loop, or --rate R with --arrival for an open one",
	"max-seconds":             "use --duration, with a unit, as in --duration 60s",
	"benchmark-duration":      "use --duration, with a unit, as in --duration 60s",
	"ignore-eos":              "it is sent wherever the server takes it",
	"streaming":               "every request is streamed",
	"stream":                  "every request is streamed",
	"extra-inputs":            `use --extra-body with a JSON object, as in '{"top_k":1}'`,
	"temperature":             `use --extra-body '{"temperature":0.7}'`,
	"save-result":             "every run is saved; --out names the folder",
	"result-dir":              "use --out",
	"artifact-dir":            "use --out",
	"output-path":             "use --out",
	"percentile-metrics":      "every percentile of every metric is in --format json",
	"metric-percentiles":      "every percentile of every metric is in --format json",
	"ready-check-timeout-sec": "use --wait, with a unit, as in --wait 10m",
}

// Advice returns what to add to the news that there is no flag called name.
func Advice(flags *pflag.FlagSet, name string) string {
	name = strings.ReplaceAll(strings.ToLower(name), "_", "-")
	if answer, ok := answers[name]; ok && flags.Lookup("workload") != nil {
		return ": " + answer
	}
	best, least := "", 1+max(1, len(name)/3)
	flags.VisitAll(func(f *pflag.Flag) {
		if d := levenshtein.ComputeDistance(name, f.Name); d < least && !f.Hidden {
			best, least = f.Name, d
		}
	})
	if best == "" {
		return "; --help lists them"
	}
	return fmt.Sprintf("; did you mean --%s?", best)
}

// expected says what pflag's own types take; its errors name Go functions.
var expected = map[string]string{
	"int": "a whole number", "uint32": "a whole number from 0 to 4294967295", "float64": "a number",
	"duration": "a time with a unit, such as 500ms, 30s or 5m", "bool": "true or false",
}

// Reword turns an error of pflag's into one that says what to do.
func Reword(flags *pflag.FlagSet, err error) error {
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		if short := unknown.GetSpecifiedShortnames(); short != "" {
			// What follows "=" may be a key.
			short, _, _ = strings.Cut(short, "=")
			return fmt.Errorf("unknown flag -%s; flags start with two hyphens, and --help lists them", short)
		}
		return fmt.Errorf("unknown flag --%s%s", unknown.GetSpecifiedName(), Advice(flags, unknown.GetSpecifiedName()))
	}
	if invalid, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		f := invalid.GetFlag()
		if want, ok := expected[f.Value.Type()]; ok {
			return fmt.Errorf("--%s: %q is not %s", f.Name, invalid.GetValue(), want)
		}
		return fmt.Errorf("--%s: %w", f.Name, invalid.Unwrap())
	}
	return err
}
