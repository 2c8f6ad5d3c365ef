//go:build e2e

package e2e

import (
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tmbench/tmbench/metrics/metric"
)

// The sweep has lone prompts in a closed loop. What is predicted is conversations that share a
// prefix, at a concurrency that the sweep did not have.
var (
	calibrationSweep = strings.Fields("--workload random --input-tokens uniform(24,320) --output-tokens uniform(12,36) --concurrency 1,2,6 --requests 24 --warmup 2 --seed 1")
	predictedRun     = strings.Fields(`--workload chat --prefixes 1 --prefix-tokens 128 --input-tokens uniform(48,96) --output-tokens uniform(24,48) --turns 3 --think-time 0s
		--concurrency 3 --sessions 3 --requests 48 --seed 2`)
)

func TestCalibrationPredictsRealServers(t *testing.T) {
	if !*full {
		t.Skip("it needs two idle cores for minutes; make e2e-full runs this")
	}
	const within = 0.15
	for _, server := range []struct {
		name  string
		start func(*testing.T) []string
		// cache is what the simulator is told of the server's prefix cache, which is not calibrated.
		cache string
	}{
		{"CPU engine", func(t *testing.T) []string {
			url, _ := serve(t, binary, "serve", "--backend", "cpu", "--model", servedModel, "--max-batch", "4")
			return []string{"--url", url}
		}, "--block-tokens 16"},
		{"llama-server", func(t *testing.T) []string {
			url, _ := startLlama(t)
			return []string{"--url", url, "--api-key", llamaKey}
		}, "--block-tokens 1"},
	} {
		t.Run(server.name, func(t *testing.T) {
			endpoint, swept := server.start(t), filepath.Join(t.TempDir(), "sweep")
			stdout, stderr, code := tmbench(t, slices.Concat([]string{"sweep", "--out", swept}, calibrationSweep, endpoint)...)
			t.Logf("\n%s%s", stdout, stderr)
			if code != 0 {
				t.Fatalf("exit code %d", code)
			}
			measured := summary(t, run(t, slices.Concat(predictedRun, endpoint)...))
			predicted := summary(t, run(t, slices.Concat(predictedRun, []string{"--virtual-time", "--calibrate", swept, "--engine-args", server.cache})...))

			table := "| Server | Metric | Measured | Predicted | Error |\n|---|---|--:|--:|--:|\n"
			for _, name := range []string{"ttft.mean", "tpot.mean", "e2e.mean", "output_tokens_per_s"} {
				want, _ := metric.MustParse(name).Of(measured)
				got, _ := metric.MustParse(name).Of(predicted)
				table += fmt.Sprintf("| %s | `%s` | %.1f | %.1f | %+.1f%% |\n", server.name, name, want, got, 100*(got/want-1))
				if !(math.Abs(got/want-1) <= within) {
					t.Errorf("%s is %.1f, and %.1f was predicted", name, want, got)
				}
			}
			t.Logf("\n%s\n%v", table, predicted.ModelError)
		})
	}
}
