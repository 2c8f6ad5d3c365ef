//go:build unix

package bundled

import (
	"os"
	"syscall"
)

// apart gives the child a process group of its own. Ctrl-C then reaches only the
// client, whose last requests still need the engine.
func apart() *syscall.SysProcAttr {
	attributes := &syscall.SysProcAttr{Setpgid: true}
	resumeIfOrphaned(attributes)
	return attributes
}

// resume wakes a child that a signal has stopped, so that it can see its standard input close.
func resume(p *os.Process) { _ = p.Signal(syscall.SIGCONT) }

// yield lowers the child's priority. It takes every core, and the client must
// still wake on time.
func yield(pid int) { _ = syscall.Setpriority(syscall.PRIO_PGRP, pid, 10) }
