package metrics

import (
	"strings"
	"unicode"
)

// Printable returns s as one line that cannot drive a terminal. Runs of white
// space become one space. Control characters, and those that change the
// direction of text, become U+FFFD.
func Printable(s string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) {
			return unicode.ReplacementChar
		}
		return r
	}, strings.Join(strings.Fields(s), " "))
}
