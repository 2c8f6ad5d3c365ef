//go:build !unix

package cpu

func reserve(words int) ([]uint32, error) { return make([]uint32, words), nil }

func unreserve([]uint32) error { return nil }
