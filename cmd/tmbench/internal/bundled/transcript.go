package bundled

import (
	"bytes"
	"io"
)

// A transcript keeps the child's standard error, and passes on the lines that
// explain a wait.
type transcript struct {
	progress io.Writer
	text     []byte
	seen     int
}

func (t *transcript) Write(p []byte) (int, error) {
	t.text = append(t.text, p...)
	for line := range bytes.Lines(t.text[t.seen : bytes.LastIndexByte(t.text, '\n')+1]) {
		if t.seen += len(line); bytes.HasPrefix(line, []byte("downloading ")) || bytes.HasPrefix(line, []byte("warning: ")) {
			_, _ = t.progress.Write(line) // progress is not a result
		}
	}
	return len(p), nil
}
