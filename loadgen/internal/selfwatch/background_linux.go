package selfwatch

import (
	"runtime"

	"golang.org/x/sys/unix"
)

// Background gives the calling goroutine a thread of its own, which the kernel
// sets aside whenever another has work. The thread ends with the goroutine.
func Background() {
	runtime.LockOSThread()
	_ = unix.Setpriority(unix.PRIO_PROCESS, unix.Gettid(), 19) // at worst it competes as an equal
}
