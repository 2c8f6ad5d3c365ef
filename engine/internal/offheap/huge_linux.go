package offheap

import "golang.org/x/sys/unix"

// PreferHugePages suits reserved words that will all be written. Reading them
// through then misses the TLB 512 times less often.
func PreferHugePages(words []uint32) {
	_ = unix.Madvise(asBytes(words), unix.MADV_HUGEPAGE) // a kernel may be built without them
}
