// Package bundled runs the bundled engine as a child process, so that its garbage collector
// never pauses the client that times it. The child exits when its standard input closes, so it
// cannot outlive a parent that is killed.
package bundled

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/tmbench/tmbench/internal/exit"
	"github.com/tmbench/tmbench/internal/shellwords"
)

// shutdownGrace is how long the engine gets to stop by itself.
const shutdownGrace = 2 * time.Second

// killGrace is how long a killed engine is waited for. Freeing its memory can take seconds.
const killGrace = 10 * time.Second

// An Engine is a running child.
type Engine struct {
	URL string

	cmd *exec.Cmd
	// stdin is the child's standard input. The system closes it however this
	// process dies, and the child then exits.
	stdin  io.Closer
	stderr transcript
	grace  time.Duration
	ended  chan struct{}
}

// Start runs "serve" with the flags in args, and returns once it is ready. What it
// says of a download goes to progress.
func Start(ctx context.Context, args string, progress io.Writer) (*Engine, error) {
	words, err := shellwords.Split(args)
	if err != nil {
		return nil, exit.Errorf(exit.Usage, "--engine-args: %w", err)
	}
	e, err := Launch(ctx, Command{
		Name:  "the bundled engine",
		Args:  append([]string{"serve", "--port", "0", "--exit-with-stdin"}, words...),
		Yield: true,
	}, progress)
	switch {
	case err == nil || ctx.Err() != nil:
	case errors.Is(err, errNoEngine):
		err = exit.Errorf(exit.Usage, "--engine-args %q starts no engine; see tmbench serve --help", args)
	case exit.Code(err) == exit.Usage:
		err = exit.Errorf(exit.Usage, "--engine-args: %s", err.Error())
	}
	return e, err
}

// A Command runs this program again, as a server that ends with its standard input.
type Command struct {
	Name      string // for errors
	Args, Env []string
	Yield     bool          // run at a lower priority
	Grace     time.Duration // to stop by itself, if more than the usual
	Relay     bool          // pass on all that it says, under its name
}

var errNoEngine = errors.New("the flags start no engine")

// Launch returns once the child is ready. If the child refuses its flags, the error
// is what it said, with the exit code for usage.
func Launch(ctx context.Context, c Command, progress io.Writer) (*Engine, error) {
	e := &Engine{stderr: transcript{progress: progress}, grace: max(c.Grace, shutdownGrace), ended: make(chan struct{})}
	if c.Relay {
		e.stderr.name = c.Name
	}
	stdout, err := e.start(c)
	if err != nil {
		return nil, exit.Errorf(exit.Unmeasured, "cannot start %s: %w", c.Name, err)
	}
	defer context.AfterFunc(ctx, func() { _ = e.cmd.Process.Kill() })()

	line, _ := bufio.NewReader(stdout).ReadString('\n')
	go func() {
		defer close(e.ended)
		_ = e.cmd.Wait() // ProcessState has it
	}()
	if url, ok := strings.CutPrefix(strings.TrimSpace(line), "listening on "); ok {
		e.URL = url
		return e, nil
	}
	said := e.Stop()
	<-e.ended // for its exit code
	switch code := e.cmd.ProcessState.ExitCode(); {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case code == exit.OK:
		return nil, exit.With(exit.Usage, errNoEngine)
	case code == exit.Usage:
		return nil, exit.With(exit.Usage, errors.New(said))
	}
	return nil, exit.Errorf(exit.Unmeasured, "%s did not start (%v): %s", c.Name, e.cmd.ProcessState, said)
}

func (e *Engine) start(c Command) (stdout io.Reader, err error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	e.cmd = exec.Command(self, c.Args...)
	e.cmd.Env, e.cmd.Stderr, e.cmd.SysProcAttr = append(os.Environ(), c.Env...), &e.stderr, apart()
	if e.stdin, err = e.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	if stdout, err = e.cmd.StdoutPipe(); err != nil {
		return nil, err
	}
	if err := e.cmd.Start(); err != nil {
		return nil, err
	}
	if c.Yield {
		yield(e.cmd.Process.Pid)
	}
	return stdout, nil
}

// PID returns the child's process id.
func (e *Engine) PID() int { return e.cmd.Process.Pid }

// Ended is closed once the child has exited.
func (e *Engine) Ended() <-chan struct{} { return e.ended }

func (e *Engine) endsWithin(limit time.Duration) bool {
	select {
	case <-e.ended:
		return true
	case <-time.After(limit):
		return false
	}
}

// Stop ends the engine, even one that hangs. If it had failed, Stop returns the error that it gave.
func (e *Engine) Stop() string {
	e.stdin.Close()
	resume(e.cmd.Process)
	if !e.endsWithin(e.grace) {
		_ = e.cmd.Process.Kill()
		if !e.endsWithin(killGrace) {
			return "it was killed, but is stuck in the kernel, perhaps on a disk"
		}
	}
	if e.cmd.ProcessState.Success() {
		return ""
	}
	for line := range strings.Lines(string(e.stderr.text)) {
		if said, ok := strings.CutPrefix(line, "tmbench: "); ok || strings.HasPrefix(line, "panic: ") || strings.HasPrefix(line, "fatal error: ") {
			return strings.TrimSpace(said)
		}
	}
	return e.cmd.ProcessState.String()
}
