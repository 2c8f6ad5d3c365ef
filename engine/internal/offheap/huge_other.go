//go:build !linux

package offheap

// PreferHugePages has an effect on Linux only.
func PreferHugePages([]uint32) {}
