//go:build e2e

package e2e

import (
	"bytes"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"
)

func TestHTMLOfAMillionRequests(t *testing.T) {
	dir := t.TempDir()
	inventRun(t, dir, 1_000_000, 500, "large")
	cmd := exec.CommandContext(t.Context(), binary, "report", dir, "--format", "html")
	cmd.Stderr = os.Stderr
	start := time.Now()
	page, err := cmd.Output()
	must(t, err)
	// Linux starts a child's peak at its parent's size, so this is an upper bound.
	peak := cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss << 10
	t.Logf("%.1f s, %.1f s of CPU, a peak of at most %d MB, a page of %d KB", time.Since(start).Seconds(),
		(cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds(), peak/1e6, len(page)/1e3)
	if peak > 200e6 || len(page) > 5e6 {
		t.Error("the limits are 200 MB of memory and a page of 5 MB")
	}
	if !bytes.Contains(page, []byte("1,000,000 requests")) || !bytes.Contains(page, []byte("TTFT by turn")) {
		t.Error("the page lacks the run")
	}
}
