//go:build unix

package offheap

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// Reserve returns zeroed words that take no memory until they are written.
func Reserve(words int) ([]uint32, error) {
	memory, err := unix.Mmap(-1, 0, 4*words, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return nil, err
	}
	return unsafe.Slice((*uint32)(unsafe.Pointer(&memory[0])), words), nil
}

// Free gives back what Reserve returned.
func Free(words []uint32) error { return unix.Munmap(asBytes(words)) }

func asBytes(words []uint32) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(&words[0])), 4*len(words))
}
