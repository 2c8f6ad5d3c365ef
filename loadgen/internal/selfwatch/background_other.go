//go:build !linux

package selfwatch

// Background does nothing: only Linux sets a priority for one thread this way.
func Background() {}
