// Package timertick keeps the clock fine enough to time a token. On Windows, Go's clock
// advances only at the system's timer tick, which is 15.6 ms unless a process asks for less.
package timertick
