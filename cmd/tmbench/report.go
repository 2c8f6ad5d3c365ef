package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/tmbench/tmbench/cmd/tmbench/internal/run"
	"github.com/tmbench/tmbench/metrics"
	"github.com/tmbench/tmbench/reporters"
)

// vllmFormat is the JSON of vllm bench serve, for dashboards that expect it.
const vllmFormat reporters.Format = "vllm"

type reportFlags struct {
	format reporters.Format
	svg    string
}

func reportCommand() *cobra.Command {
	f := new(reportFlags)
	cmd := &cobra.Command{
		Use:   "report RUN",
		Short: "Show a stored run or sweep again",
		Long: `Show a stored run or sweep again. RUN is a folder that run or sweep wrote, or a summary.json.
A run's figures are computed anew from its records, so one that was killed can be reported too.`,
		Example: `  tmbench report runs/before --format markdown
  tmbench report runs/before --format html > before.html`,
		Args: oneRun,
		RunE: func(cmd *cobra.Command, args []string) error { return f.report(cmd, args[0]) },
	}
	formatFlag(cmd, &f.format, reporters.HTML, vllmFormat)
	cmd.Flags().StringVar(&f.svg, "svg", "", "also save each chart as an SVG file in `DIR`")
	return cmd
}

func (f *reportFlags) report(cmd *cobra.Command, path string) error {
	if cmd.Flags().Changed("svg") {
		if f.svg == "" {
			return errors.New("--svg is empty; name a folder")
		}
		if err := metrics.CheckNew(f.svg); err != nil {
			return fmt.Errorf("--svg: %w", err)
		}
	}
	results, err := metrics.Load(path)
	if err != nil {
		return err
	}
	runs, sweeps := results.Runs, results.Sweeps
	if len(runs) > 0 && len(sweeps) > 0 {
		return fmt.Errorf("%s holds both runs and sweeps; name one of them, or use compare", path)
	}
	switch {
	case f.format == vllmFormat:
		all := slices.Concat(runs, reporters.NamedSteps(sweeps...))
		err = run.Unwritten(reporters.WriteVLLM(cmd.OutOrStdout(), all))
		reporters.WriteWarnings(cmd.ErrOrStderr(), all)
	case len(runs) > 0:
		err = writeRuns(cmd, f.format, runs)
	default:
		err = writeSweeps(cmd, f.format, sweeps)
	}
	switch {
	case err != nil || f.svg == "":
	case len(runs) > 0:
		err = run.Unwritten(reporters.SaveRunCharts(f.svg, runs))
	default:
		err = run.Unwritten(reporters.SaveSweepCharts(f.svg, sweeps))
	}
	return cmp.Or(err, nothingMeasured(runs), nothingSwept(sweeps))
}
