// Package shellwords splits a line of flags into words as a POSIX shell would, and joins them again.
//
// On Windows a backslash is an ordinary character, and only quotes group words. A shell's
// rule would turn C:\cache\kv into C:cachekv, which is another valid path.
package shellwords

import (
	"runtime"
	"strings"

	"github.com/kballard/go-shellquote"
)

const onWindows = runtime.GOOS == "windows"

// Split returns the words of line.
func Split(line string) ([]string, error) {
	if onWindows {
		return splitWindows(line)
	}
	return shellquote.Split(line)
}

// Join returns a line that Split turns into words.
func Join(words ...string) string {
	if onWindows {
		return joinWindows(words)
	}
	return shellquote.Join(words...)
}

func splitWindows(line string) ([]string, error) {
	const standIn = "\x00" // which no argument can hold
	words, err := shellquote.Split(strings.ReplaceAll(line, `\`, standIn))
	for i, word := range words {
		words[i] = strings.ReplaceAll(word, standIn, `\`)
	}
	return words, err
}

// joinWindows escapes with quotes alone, so its line means the same on every system.
func joinWindows(words []string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = word
		if shellquote.Join(word) != word {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'"'"'`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}
