//go:build unix

package cpu

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// reserve returns zeroed words that take no memory until they are written. They
// lie outside Go's heap, where they would let as much garbage pile up as they
// are large.
func reserve(words int) ([]uint32, error) {
	memory, err := unix.Mmap(-1, 0, 4*words, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return nil, err
	}
	return unsafe.Slice((*uint32)(unsafe.Pointer(&memory[0])), words), nil
}

func unreserve(words []uint32) error {
	return unix.Munmap(unsafe.Slice((*byte)(unsafe.Pointer(&words[0])), 4*len(words)))
}
