//go:build !unix

package offheap

// Reserve returns zeroed words.
func Reserve(words int) ([]uint32, error) { return make([]uint32, words), nil }

// Free gives back what Reserve returned.
func Free([]uint32) error { return nil }
