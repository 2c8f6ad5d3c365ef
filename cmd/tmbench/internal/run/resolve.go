package run

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/tmbench/tmbench/cmd/tmbench/internal/config"
	"github.com/tmbench/tmbench/datasets"
	"github.com/tmbench/tmbench/loadgen"
	"github.com/tmbench/tmbench/metrics"
	"github.com/tmbench/tmbench/workloads"
)

// Resolve fills in the flags that were not given, from the config file and then
// the preset, and checks all that can be checked without a server. It returns a
// job for each workload.
func (f *Flags) Resolve(stderr io.Writer) ([]loadgen.Job, error) {
	if f.set.Changed("config") {
		if f.config == "" {
			return nil, errors.New("--config is empty; name a YAML file, or leave the flag out")
		}
		if err := config.Apply(f.set, f.config); err != nil {
			return nil, err
		}
	}
	implied, err := f.implied()
	if err != nil {
		return nil, err
	}
	for name, value := range implied {
		if f.set.Changed(name) {
			continue
		}
		if err := f.set.Set(name, value); err != nil {
			return nil, config.Reword(f.set, err)
		}
	}
	if err := f.resolveEndpoint(); err != nil {
		return nil, err
	}
	for _, name := range []string{"duration", "timeout", "stall-timeout", "give-up"} {
		if d, _ := f.set.GetDuration(name); f.set.Changed(name) && d <= 0 {
			return nil, fmt.Errorf("--%s must be above 0", name)
		}
	}
	if f.set.Changed("out") {
		if f.Out == "" {
			return nil, errors.New("--out is empty; name a folder, or leave the flag out")
		}
		if err := metrics.CheckNew(f.Out); err != nil {
			return nil, fmt.Errorf("--out: %w", err)
		}
	}
	jobs, err := f.jobs(stderr)
	if err != nil {
		return nil, err
	}
	for i := range jobs {
		if f.tokenizer != "" {
			jobs[i].Settings = metrics.Settings{"tokenizer": f.tokenizer}
		}
	}
	return jobs, f.loadTokenizer(stderr)
}

// loadTokenizer comes last, since it may download. Signals are not caught yet, so
// an interrupt ends that at once.
func (f *Flags) loadTokenizer(stderr io.Writer) error {
	if !f.set.Changed("tokenizer") {
		return nil
	}
	dir, err := datasets.ModelFolder(context.Background(), f.tokenizer, false, stderr)
	if err == nil {
		f.Endpoint.Tokenizer, err = datasets.LoadTokenizer(dir)
	}
	if err != nil {
		return fmt.Errorf("--tokenizer: %w", err)
	}
	return nil
}

// nextURL finds where a comma list goes on; a query may hold commas of its own.
var nextURL = regexp.MustCompile(`,\s*(https?://)`)

// SplitURLs returns the URLs in lists, each of which may be a comma list.
func SplitURLs(lists []string) (urls []string) {
	for _, list := range lists {
		urls = append(urls, strings.Split(nextURL.ReplaceAllString(list, "\n$1"), "\n")...)
	}
	return urls
}

func (f *Flags) resolveEndpoint() error {
	e := &f.Endpoint
	// pflag gives a lone empty value as no value at all.
	for name, list := range map[string]*[]string{"url": &e.URLs, "model": &e.Models} {
		if f.set.Changed(name) && len(*list) == 0 {
			*list = []string{""}
		}
	}
	urls := SplitURLs(e.URLs)
	var models []string
	for _, list := range e.Models {
		for name := range strings.SplitSeq(list, ",") {
			models = append(models, strings.TrimSpace(name))
		}
	}
	e.URLs, e.Models = urls, models

	check := *e
	switch {
	case len(urls) == 0:
		check.URLs = []string{"http://bundled"}
	case f.set.Changed("engine-args"):
		return errors.New("--engine-args is for the bundled engine, which does not run when there is a --url")
	case !f.set.Changed("api-key"):
		e.APIKey = os.Getenv("OPENAI_API_KEY")
		check = *e
	}
	return check.Validate()
}

// overrides copy a flag's value into the workloads that have the setting.
var overrides = []struct {
	flag string
	only []string // empty for all
	copy func(to, from *workloads.Settings)
}{
	{"prefix-tokens", withPrefix, func(to, from *workloads.Settings) { to.PrefixTokens = from.PrefixTokens }},
	{"prefixes", withPrefix, func(to, from *workloads.Settings) {
		if to.Prefixes = from.Prefixes; to.Prefixes == 0 {
			to.PrefixTokens = workloads.Fixed(0)
		}
	}},
	{"popularity", withPrefix, func(to, from *workloads.Settings) { to.Zipf = from.Zipf }},
	{"history-tokens", withPrefix, func(to, from *workloads.Settings) { to.HistoryTokens = from.HistoryTokens }},
	{"turns", withPrefix, func(to, from *workloads.Settings) { to.Turns = from.Turns }},
	{"think-time", withPrefix, func(to, from *workloads.Settings) { to.ThinkTime = from.ThinkTime }},
	{"input-tokens", nil, func(to, from *workloads.Settings) { to.InputTokens = from.InputTokens }},
	{"output-tokens", nil, func(to, from *workloads.Settings) { to.OutputTokens = from.OutputTokens }},
	{"history", nil, func(to, from *workloads.Settings) { to.History = from.History }},
	{"compact-share", []string{workloads.Agent}, func(to, from *workloads.Settings) { to.CompactShare = from.CompactShare }},
	{"order", []string{workloads.LongDoc}, func(to, from *workloads.Settings) { to.Order = from.Order }},
	{"questions", []string{workloads.LongDoc}, func(to, from *workloads.Settings) { to.Questions = from.Questions }},
}

var withPrefix = []string{workloads.Chat, workloads.Agent, workloads.LongDoc}

func (f *Flags) workloadNames() (names []string, err error) {
	for _, name := range f.workloads {
		more := []string{strings.ToLower(strings.TrimSpace(name))}
		if more[0] == "all" {
			more = withPrefix
		}
		for _, name := range more {
			if slices.Contains(names, name) {
				return nil, fmt.Errorf("--workload names %s twice", name)
			}
			names = append(names, name)
		}
	}
	if len(names) == 0 {
		return nil, errors.New("--workload is empty: want chat, agent, longdoc, random or all")
	}
	return names, nil
}

func (f *Flags) jobs(stderr io.Writer) (jobs []loadgen.Job, err error) {
	names, err := f.workloadNames()
	if err != nil {
		return nil, err
	}
	if !f.set.Changed("salt") {
		f.shape.Salt = strings.ToLower(rand.Text()[:10])
	} else if f.shape.Salt == "" {
		return nil, errors.New("--salt is empty; give some text, or leave the flag out for a new salt")
	}
	used := map[string]bool{}
	for _, name := range names {
		s, err := workloads.Defaults(name)
		if err != nil {
			return nil, fmt.Errorf("--workload: %w", err)
		}
		s.Seed, s.Salt = f.shape.Seed, f.shape.Salt
		for _, o := range overrides {
			if f.set.Changed(o.flag) && (o.only == nil || slices.Contains(o.only, name)) {
				o.copy(&s, &f.shape)
				used[o.flag] = true
			}
		}
		job := loadgen.Job{Workload: s, Load: f.Load, Label: f.Label, SLO: f.SLO}
		if err := job.Validate(); err != nil {
			return nil, err
		}
		jobs = append(jobs, job)
	}
	for _, o := range overrides {
		if f.set.Changed(o.flag) && !used[o.flag] {
			fmt.Fprintf(stderr, "warning: --%s has no effect on the %s workload\n", o.flag, strings.Join(names, " or "))
		}
	}
	return jobs, nil
}
