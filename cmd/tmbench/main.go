// Command tmbench benchmarks and load-tests OpenAI-compatible endpoints.
//
// Each command is one file here, which reads flags, makes one call, prints the result and
// returns an exit code. The packages under internal hold what only a command line needs:
// shared flags, settings files, child processes and the live view.
package main

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/tmbench/tmbench/cmd/tmbench/internal/timertick"
	"github.com/tmbench/tmbench/internal/exit"
	"github.com/tmbench/tmbench/internal/printable"
	"github.com/tmbench/tmbench/metrics/result"
)

func main() {
	timertick.Shorten()
	os.Exit(tmbench(os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

func tmbench(args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := &cobra.Command{
		Use:   "tmbench",
		Short: "Benchmark an LLM server and its prefix cache",
		Long: `Benchmark an OpenAI-compatible LLM server and its prefix cache.

Start with tmbench run --url http://localhost:8000, or with tmbench run alone to try the bundled engine.
To find what in your application breaks the cache: tmbench record --url URL -- python app.py, or tmbench explain LOG.
To find how many GPUs a load needs: tmbench plan --model M --gpu h100 --rate 20 --slo 'ttft.p95<=2s'.`,
		Version:       result.ToolVersion(),
		SilenceErrors: true,
		SilenceUsage:  true,

		SuggestionsMinimumDistance: 2,
	}
	root.AddCommand(runCommand(), sweepCommand(), suiteCommand(), gateCommand(), reportCommand(), mergeCommand(), compareCommand(), recordCommand(), explainCommand(), probeCommand(), analyzeCommand(), kvCommand(), planCommand(), serveCommand())
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		retractReport(args)
		return flagError(cmd, err)
	})
	sectioned(root)
	root.SetArgs(args)
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)

	err := checkWords(root, args)
	if err == nil {
		err = root.Execute()
	} else {
		retractReport(args)
	}
	var coded *exit.Error
	if err != nil && (!errors.As(err, &coded) || coded.Err != nil) {
		fmt.Fprintf(stderr, "tmbench: %s\n", printable.Line(err.Error()))
	}
	return exit.Code(err)
}
