//go:build unix

package selfwatch

import (
	"math"
	"syscall"
	"time"
)

func cpuTime() time.Duration {
	var u syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &u) // fails only on a wrong argument
	return time.Duration(u.Utime.Nano() + u.Stime.Nano())
}

// Descriptors returns how many files the process may have open, after trying to
// make that at least want. Go has already raised the soft limit to the hard one,
// which only a privileged process can raise.
func Descriptors(want int) int {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return math.MaxInt32
	}
	have := int(min(limit.Cur, math.MaxInt32))
	if have < want {
		raise(&limit.Cur, want)
		raise(&limit.Max, want)
		if syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit) == nil {
			return want
		}
	}
	return have
}

// raise is generic because systems differ in the type of a limit.
func raise[T int64 | uint64](limit *T, to int) { *limit = max(*limit, T(to)) }
