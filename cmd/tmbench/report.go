package main

import (
	"github.com/spf13/cobra"

	"github.com/tmbench/tmbench/metrics"
	"github.com/tmbench/tmbench/reporters"
)

func reportCommand() *cobra.Command {
	var format reporters.Format
	cmd := &cobra.Command{
		Use:   "report RUN",
		Short: "Show a stored run again",
		Long: `Show a stored run again. RUN is a run folder, a folder of them, or a summary.json.
A folder's figures are computed anew from its records, so a run that was killed can be reported too.`,
		Args: oneRun,
		RunE: func(cmd *cobra.Command, args []string) error {
			results, err := metrics.Load(args[0])
			if err != nil {
				return err
			}
			runs := results.Runs
			if err := writeRuns(cmd, format, runs); err != nil {
				return err
			}
			return nothingMeasured(runs)
		},
	}
	formatFlag(cmd, &format)
	return cmd
}
