package main

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/tmbench/tmbench/ci"
	"github.com/tmbench/tmbench/cmd/tmbench/internal/exit"
	"github.com/tmbench/tmbench/cmd/tmbench/internal/run"
	"github.com/tmbench/tmbench/loadgen"
	"github.com/tmbench/tmbench/metrics"
	"github.com/tmbench/tmbench/reporters"
)

type runFlags struct {
	run.Flags
	require []string
	format  reporters.Format
}

func runCommand() *cobra.Command {
	f := new(runFlags)
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Drive an endpoint, or the bundled engine, and record a run",
		Long: `Drive an OpenAI-compatible endpoint, or the bundled engine when there is no --url, and record a run.

A DIST is a value, uniform(a,b), geometric(mean) or lognormal(p50,p99). Each workload has its own
defaults, which docs/workloads.md lists.`,
		Example: `  tmbench run --workload all
  tmbench run --url http://localhost:8000 --workload agent --concurrency 32 --duration 2m
  tmbench run --url http://localhost:8000 --rate 5 --require 'ttft.p95<=500ms' --require 'hit_rate>=60%'`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}
	f.Register(cmd.Flags())
	cmd.Flags().StringArrayVar(&f.require, "require", nil, "exit with 1 unless the run keeps `LIMIT`, as in 'ttft.p99<=500ms'; may be repeated")
	formatFlag(cmd, &f.format)
	return cmd
}

func (f *runFlags) run(cmd *cobra.Command) error {
	jobs, err := f.Resolve(cmd.ErrOrStderr())
	if err != nil {
		return err
	}
	limits, err := parseLimits(f.require)
	if err != nil {
		return err
	}
	ctx, release := exit.OnSignal(cmd.Context())
	defer release()

	runs, dir, stopped := f.measure(ctx, cmd, jobs)
	if len(runs) == 0 {
		return stopped
	}
	unwritten := writeRuns(cmd, f.format, runs)
	fmt.Fprintf(cmd.ErrOrStderr(), "saved in %s\n", metrics.Printable(dir))
	if err := cmp.Or(unwritten, stopped, nothingMeasured(runs)); err != nil || len(limits) == 0 {
		return err
	}

	var verdicts []ci.Verdict
	for _, s := range runs {
		verdicts = append(verdicts, ci.Require(s, limits))
	}
	// Standard output holds nothing but the runs when a program is to read it.
	out, format := cmd.OutOrStdout(), f.format
	if format != reporters.Table && format != reporters.Markdown {
		out, format = cmd.ErrOrStderr(), reporters.Table
	}
	fmt.Fprintln(out)
	if err := reporters.WriteVerdicts(out, format, verdicts); err != nil {
		return exit.With(exit.Unmeasured, err)
	}
	return verdictCode(verdicts)
}

// measure returns the runs that it made before any error.
func (f *runFlags) measure(ctx context.Context, cmd *cobra.Command, jobs []loadgen.Job) (runs []*metrics.Summary, root string, err error) {
	root, tidy, err := f.Folder("run")
	if err != nil {
		return nil, "", err
	}
	defer tidy()
	display, err := f.Display(cmd.ErrOrStderr())
	if err != nil {
		return nil, "", err
	}
	defer display.Close()
	bench, err := run.Open(ctx, f.Endpoint, f.EngineArgs, jobs, display)
	if err != nil {
		return nil, "", err
	}
	defer bench.Close()
	for _, job := range jobs {
		dir := root
		if len(jobs) > 1 {
			dir = filepath.Join(root, job.Workload.Name)
		}
		s, err := bench.Run(ctx, job, job.Workload.Name, dir)
		if s != nil {
			runs = append(runs, s)
		}
		if err != nil {
			return runs, root, err
		}
	}
	return runs, root, nil
}
