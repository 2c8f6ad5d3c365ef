// Package bundled runs the reference engine as a child process, so that its
// garbage collector never touches the client's clock.
package bundled

import (
	"bufio"
	"context"
	"io"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/kballard/go-shellquote"

	"github.com/tmbench/tmbench/cmd/tmbench/internal/exit"
)

// stopLimit is how long the engine gets to stop by itself.
const stopLimit = 2 * time.Second

// An Engine is a running child.
type Engine struct {
	URL string

	cmd *exec.Cmd
	// lifeline is the child's standard input. The system closes it however this
	// process dies, and the child then exits.
	lifeline io.Closer
	stderr   transcript
}

// Start runs "serve" with the flags in args, and returns once it is ready. What it
// says of a download goes to progress.
func Start(ctx context.Context, args string, progress io.Writer) (*Engine, error) {
	words, err := shellquote.Split(args)
	if err != nil {
		return nil, exit.Errorf(exit.Usage, "--engine-args: %w", err)
	}
	e := &Engine{stderr: transcript{progress: progress}}
	stdout, err := e.start(words)
	if err != nil {
		return nil, exit.Errorf(exit.Unmeasured, "cannot start the bundled engine: %w", err)
	}
	defer context.AfterFunc(ctx, func() { _ = e.cmd.Process.Kill() })()

	line, _ := bufio.NewReader(stdout).ReadString('\n')
	if url, ok := strings.CutPrefix(strings.TrimSpace(line), "listening on "); ok {
		e.URL = url
		return e, nil
	}
	said := e.Stop()
	switch code := e.cmd.ProcessState.ExitCode(); {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case code == exit.OK:
		return nil, exit.Errorf(exit.Usage, "--engine-args %q starts no engine; see tmbench serve --help", args)
	case code == exit.Usage:
		return nil, exit.Errorf(exit.Usage, "--engine-args: %s", said)
	}
	return nil, exit.Errorf(exit.Unmeasured, "the bundled engine did not start (%v): %s", e.cmd.ProcessState, said)
}

func (e *Engine) start(args []string) (stdout io.Reader, err error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	e.cmd = exec.Command(self, append([]string{"serve", "--port", "0", "--exit-with-stdin"}, args...)...)
	e.cmd.Stderr, e.cmd.SysProcAttr = &e.stderr, apart()
	if e.lifeline, err = e.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	if stdout, err = e.cmd.StdoutPipe(); err != nil {
		return nil, err
	}
	if err := e.cmd.Start(); err != nil {
		return nil, err
	}
	yield(e.cmd.Process.Pid)
	return stdout, nil
}

// Stop ends the engine. If it had failed, Stop returns the error that it gave.
func (e *Engine) Stop() string {
	e.lifeline.Close()
	defer time.AfterFunc(stopLimit, func() { _ = e.cmd.Process.Kill() }).Stop()
	if e.cmd.Wait() == nil {
		return ""
	}
	for line := range strings.Lines(string(e.stderr.text)) {
		if said, ok := strings.CutPrefix(line, "tmbench: "); ok || strings.HasPrefix(line, "panic: ") || strings.HasPrefix(line, "fatal error: ") {
			return strings.TrimSpace(said)
		}
	}
	return e.cmd.ProcessState.String()
}
