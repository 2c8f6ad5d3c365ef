package main

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// onTerminal makes a process's standard error a terminal of so many columns.
func onTerminal(columns uint16, env ...string) func(*process) {
	return func(p *process) {
		screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
		if err != nil {
			p.t.Skipf("no pseudo-terminals here: %v", err)
		}
		fd := int(screen.Fd())
		must(p.t, unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0))
		must(p.t, unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: 24, Col: columns}))
		n, err := unix.IoctlGetUint32(fd, unix.TIOCGPTN)
		must(p.t, err)
		terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", n), os.O_RDWR|unix.O_NOCTTY, 0)
		must(p.t, err)
		p.t.Cleanup(func() { terminal.Close() })
		p.Stderr, p.Env = terminal, append(p.Env, env...)
		go func() {
			defer screen.Close()
			_, _ = io.Copy(&p.stderr, screen) // it ends with an error, once the terminal is closed
		}()
	}
}

const erase = `\r\x1b\[\d+A\x1b\[J`

func TestLiveViewRedrawsWithinANarrowTerminal(t *testing.T) {
	t.Parallel()
	const columns = 30
	p, _ := startHeld(t, onTerminal(columns))
	frame := p.prints(&p.stderr, `(?s)(chat \S+: 2/100 requests.*?)`+erase)
	for line := range strings.SplitSeq(frame, "\r\n") {
		if len(line) >= columns {
			t.Errorf("%q would wrap, and not be erased", line)
		}
	}

	must(t, p.Process.Signal(os.Interrupt))
	after := p.prints(&p.stderr, `(?s)`+erase+`stopping: (.*)`)
	if regexp.MustCompile(erase).MatchString(after) {
		t.Errorf("the view drew over the answer to Ctrl-C: %q", after)
	}
}

func TestLiveViewIsPlainLinesElsewhere(t *testing.T) {
	t.Parallel()
	// They start together, because the first line takes seconds to come.
	runs := map[string]*process{}
	for name, change := range map[string]func(*process){
		"a pipe": nil, "NO_COLOR": onTerminal(80, "NO_COLOR=1"), "a dumb terminal": onTerminal(80, "TERM=dumb"),
	} {
		runs[name], _ = startHeld(t, change)
	}
	for name, p := range runs {
		p.prints(&p.stderr, `2/100 requests, 1 in flight.*TTFT.*hit rate.*0 failed\r?\n`)
		if strings.Contains(p.stderr.String(), "\x1b") || p.stdout.String() != "" {
			t.Errorf("with %s, progress has an escape code or reached standard output", name)
		}
	}
}
