//go:build !windows

package timertick

// Shorten has nothing to do here.
func Shorten() {}
