package timertick

import "golang.org/x/sys/windows"

// Shorten asks for a tick of 1 ms, until the process ends.
func Shorten() {
	_ = windows.TimeBeginPeriod(1) // it fails only for a period that the hardware lacks
}
