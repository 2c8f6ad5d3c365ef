package bundled

import "syscall"

// resumeIfOrphaned does resume's work for a parent that is killed. The kernel's own rule for
// orphaned process groups does not hold where the child's new parent is in its session, as in
// many containers. The signal may also come when a thread ends, which does no harm.
func resumeIfOrphaned(attributes *syscall.SysProcAttr) { attributes.Pdeathsig = syscall.SIGCONT }
