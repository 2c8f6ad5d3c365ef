//go:build unix

package main

import (
	"os"
	"testing"
)

// startLimited starts a run against s, under the shell's ulimit with these flags.
func startLimited(t *testing.T, limit string, s *fakeServer, args ...string) *process {
	t.Helper()
	script := `ulimit ` + limit + ` && exec tmbench run --isl=16 --osl=8 --out=out --format=json "$@"`
	return prepare(t, "sh", append([]string{"-c", script, "sh", "--url", s.URL}, args...)...).start()
}

func TestFailedWriteStopsTheRun(t *testing.T) {
	t.Parallel()
	s := serve(t)
	p := startLimited(t, "-f 16", s, "--requests=5000")
	p.exits(3)
	p.prints(&p.stderr, `tmbench: the results could not be written: .*requests\.jsonl`)
	if len(s.load()) == 5000 {
		t.Error("the load went on after the write had failed")
	}
	if p.stdout.String() != "" || exists(p.path("out/summary.json")) {
		t.Error("a short file passed for a result")
	}
	wantJSON(t, p.report().stdout.String(), map[string]string{"valid": "false"})
}

func TestUnwritableOutputIsAnErrorButTheRunIsSaved(t *testing.T) {
	t.Parallel()
	readOnly, err := os.Open(os.DevNull)
	must(t, err)
	defer readOnly.Close()
	p := prepare(t, "tmbench", "run", "--config=tiny.yaml", "--out=out", "--url", serve(t).URL)
	p.Stdout = readOnly
	p.start().exits(3)
	p.prints(&p.stderr, "saved in out\ntmbench: the results could not be written")
	wantJSON(t, p.report().stdout.String(), map[string]string{"requests.ok": "4"})
}

func TestLowDescriptorLimitIsNamed(t *testing.T) {
	t.Parallel()
	s := serve(t)
	p := startLimited(t, "-n 64", s, "--concurrency=100", "--requests=100")
	p.exits(2)
	p.prints(&p.stderr, `^tmbench: .*the limit is 64; raise it with ulimit -n \d+\n$`)
	if len(s.load()) > 0 || exists(p.path("out")) {
		t.Error("a refused run sent load or left a folder")
	}
}

func TestLowSoftDescriptorLimitIsRaised(t *testing.T) {
	t.Parallel()
	s := serve(t, "-hold-after=0")
	p := startLimited(t, "-S -n 64", s, "--concurrency=100", "--requests=100")
	p.until("100 requests in flight", func() bool { return len(s.load()) == 100 })
	s.release()
	p.exits(0)
	wantJSON(t, p.stdout.String(), map[string]string{"requests.ok": "100"})
}

// A burst with too few descriptors makes a run invalid at any speed.
func TestInvalidRunWarnsAndUnderRequireExitsWith3(t *testing.T) {
	t.Parallel()
	for limit, code := range map[string]int{"--label=none": 0, "--require=ttft.p50<1h": 3, "--require=ttft.p50>1h": 3} {
		s := serve(t, "-hold-after=0")
		p := startLimited(t, "-n 48", s, "--rate=1000", "--burst=64", "--requests=64", limit)
		p.until("a dropped arrival", func() bool {
			records, _ := os.ReadFile(p.path("out/requests.jsonl"))
			return len(records) > 0
		})
		s.release()
		p.exits(code)
		p.prints(&p.stderr, "warning: .* invalid: .*dropped")
		wantJSON(t, p.stdout.String(), map[string]string{"valid": "false", "requests.total": "64", "requests.failed": "0"})
	}
}
