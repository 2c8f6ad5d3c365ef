package main

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tmbench/tmbench/ci"
	"github.com/tmbench/tmbench/cmd/tmbench/internal/config"
	"github.com/tmbench/tmbench/cmd/tmbench/internal/run"
	"github.com/tmbench/tmbench/cmd/tmbench/internal/suitefile"
	"github.com/tmbench/tmbench/engine"
	"github.com/tmbench/tmbench/internal/calibrate"
	"github.com/tmbench/tmbench/internal/exit"
	"github.com/tmbench/tmbench/internal/printable"
	"github.com/tmbench/tmbench/internal/runner"
	"github.com/tmbench/tmbench/internal/shellwords"
	"github.com/tmbench/tmbench/internal/suite"
	"github.com/tmbench/tmbench/metrics/compare"
	"github.com/tmbench/tmbench/reporters"
	"github.com/tmbench/tmbench/reporters/view"
)

type suiteFlags struct {
	out, svg, metricsListen string
	resume, dryRun, virtual bool
	format                  reporters.Format
}

func suiteCommand() *cobra.Command {
	f := new(suiteFlags)
	cmd := &cobra.Command{
		Use:   "suite FILE",
		Short: "Benchmark several servers under several workloads and loads, and compare them",
		Long: `Measure every target of a YAML file under each of its workloads and loads, and print the comparison.
Any flag of tmbench run may be a key at the top of the file, or in an entry:

  requests: 500
  trials: 3
  targets:
    - {name: vllm, url: "http://127.0.0.1:8000", start: [vllm, serve, MODEL]}
    - {name: simulated, engine-args: --backend sim}
  workloads:
    - {name: chat, workload: chat, prefix-tokens: 2000}
  loads:
    - concurrency: 8
    - rate: 20

A target's start command is run, waited for, and always stopped. DIR/report.html is the comparison.`,
		Example: `  tmbench suite servers.yaml --dry-run
  tmbench suite servers.yaml --out runs/servers --resume`,
		RunE: f.run,
	}
	set := cmd.Flags()
	set.StringVar(&f.out, "out", "", "new or empty `DIR` for the results (default: a new one under runs/)")
	set.BoolVar(&f.resume, "resume", false, "continue the suite in --out, if there is one, and repeat no finished trial")
	set.BoolVar(&f.dryRun, "dry-run", false, "check the file, show the time and tokens that it would take, and start nothing")
	set.StringVar(&f.svg, "svg", "", "also save each chart as an SVG file in `DIR`, which Markdown then shows")
	set.StringVar(&f.metricsListen, "metrics-listen", "", "export each run's live metrics for Prometheus at `HOST:PORT`/metrics")
	calibrate.Register(set, new([]string))
	run.RegisterVirtualTime(set, &f.virtual)
	formatFlag(cmd, &f.format, reporters.HTML)
	return cmd
}

func (f *suiteFlags) run(cmd *cobra.Command, args []string) error {
	if len(args) == 0 || args[0] == "" || len(calibrate.TakeArguments(cmd.Flags(), args[1:])) > 0 {
		return errors.New("suite takes one YAML file; tmbench suite --help shows its form")
	}
	file := suitefile.Reader{Command: cmd.Flags(), CheckEngine: checkEngineArgs, Stderr: cmd.ErrOrStderr()}
	defer file.Close()
	plan, err := file.Read(args[0])
	if err := cmp.Or(err, f.check(cmd.Flags())); err != nil {
		return err
	}
	if f.dryRun {
		dry, notes, err := plan.DryRun()
		if err != nil {
			return err
		}
		return run.Unwritten(view.DryRun(dry, notes...).Write(cmd.OutOrStdout(), f.format))
	}
	ctx, release := exit.OnSignal(cmd.Context())
	defer release()
	r, closeRunner, err := run.NewRunner(cmd.ErrOrStderr(), f.metricsListen)
	if err != nil {
		return err
	}
	defer closeRunner()
	folder, err := suite.Open(plan, f.out, f.resume)
	if err != nil {
		return run.WithExitCode(ctx, err)
	}
	defer folder.Close()
	outcomes, stopped := folder.Run(ctx, r)

	unwritten := f.report(cmd, folder.Dir, outcomes)
	for _, line := range outcomes.DescribeUnfinished() {
		fmt.Fprintln(cmd.ErrOrStderr(), printable.Line(line))
	}
	saySaved(cmd, folder.Dir)
	if err := outcomes.Err(stopped, folder.Dir); err != nil || unwritten != nil {
		return run.WithExitCode(ctx, cmp.Or(err, unwritten))
	}
	var verdicts []ci.Verdict
	for _, o := range outcomes {
		if len(o.Cell.Limits) > 0 {
			v := ci.Require(o.Run, o.Cell.Limits)
			v.Name = o.Cell.Name()
			verdicts = append(verdicts, v)
		}
	}
	return writeLimits(cmd, f.format, verdicts)
}

func (f *suiteFlags) check(set *pflag.FlagSet) error {
	for name, value := range map[string]string{"out": f.out, "svg": f.svg} {
		if set.Changed(name) && value == "" {
			return fmt.Errorf("--%s is empty; name a folder, or leave the flag out", name)
		}
	}
	if f.resume && f.out == "" {
		return errors.New("--resume needs --out, the folder of the suite to continue")
	}
	return nil
}

// report saves and prints the comparison of what was measured, if anything was.
func (f *suiteFlags) report(cmd *cobra.Command, dir string, outcomes suite.Outcomes) error {
	if !outcomes.AnyTrial() {
		return nil
	}
	c, err := compare.Paths([]string{dir}, "", nil)
	if err != nil {
		return runner.Unwritten(err)
	}
	return cmp.Or(run.Pages{}.SaveComparison(dir, c), writeComparison(cmd, f.format, f.svg, c))
}

// checkEngineArgs refuses flags that serve would, as far as it can without loading a model.
func checkEngineArgs(args string) (usesGPU bool, err error) {
	words, err := shellwords.Split(args)
	if err != nil {
		return false, err
	}
	f, set := serveFlags{engine: engine.DefaultSettings()}, pflag.NewFlagSet("serve", pflag.ContinueOnError)
	f.register(set)
	err = config.CheckWords(set, words)
	if err == nil {
		err = config.Reword(set, set.Parse(words))
	}
	if err == nil && set.NArg() > 0 {
		err = errors.New("it takes only flags of tmbench serve")
	}
	if err == nil {
		err = f.resolve(set)
	}
	backend := f.engine.Backend
	return backend == "cuda" || backend == "auto" && set.Changed("model"), err
}
