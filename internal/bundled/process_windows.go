package bundled

import (
	"os"
	"syscall"

	"golang.org/x/sys/windows"
)

// apart keeps Ctrl-C from the child, and lets the client run first.
func apart() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{CreationFlags: windows.CREATE_NEW_PROCESS_GROUP | windows.BELOW_NORMAL_PRIORITY_CLASS}
}

// resume has nothing to do: no signal stops a process here.
func resume(*os.Process) {}

// yield has nothing left to do: the priority was set at creation.
func yield(int) {}
