//go:build unix && !linux

package bundled

import "syscall"

// resumeIfOrphaned leaves it to the kernel, which wakes a stopped process group when it is orphaned.
func resumeIfOrphaned(*syscall.SysProcAttr) {}
