package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"regexp"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxBytes = 1 << 20

// Read returns the one YAML document in path, or nil if it is empty. Its errors
// never quote the file, which may hold a key.
func Read(path string) (*yaml.Node, error) {
	data, err := readLimited(path)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, fmt.Errorf("cannot read %s: %w", path, pathErr.Err)
	} else if err != nil {
		return nil, err
	}
	data = unpasted(asUTF8(data))
	var found *yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return found, nil
		case err != nil:
			return nil, syntaxError(path, data, err)
		case document.Content[0].Tag == "!!null":
		case found != nil:
			return nil, fmt.Errorf("%s:%d: a second YAML document starts here; keep one", path, document.Line)
		default:
			found = document.Content[0]
			if line := tagged(found); line > 0 {
				return nil, fmt.Errorf("%s:%d: a value that starts with ! needs quotes", path, line)
			}
		}
	}
}

func readLimited(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxBytes+1))
	if len(data) > maxBytes {
		return nil, fmt.Errorf("%s is over the limit of 1 MB", path)
	}
	return data, err
}

// asUTF8 undoes the encodings that editors save in.
func asUTF8(data []byte) []byte {
	var fallback transform.Transformer = transform.Nop
	switch {
	case len(data) > 1 && data[1] == 0:
		fallback = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewDecoder()
	case len(data) > 1 && data[0] == 0:
		fallback = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM).NewDecoder()
	case !utf8.Valid(data):
		fallback = charmap.Windows1252.NewDecoder()
	}
	text, _, _ := transform.Bytes(unicode.BOMOverride(fallback), data) // these replace what they cannot decode
	return bytes.TrimRight(text, "\x1a\x00")
}

var (
	fence = regexp.MustCompile("(?m)^```[a-zA-Z]*")
	// margin is a line's indent, with its dash or its key and the space after that.
	margin = regexp.MustCompile(`(?m)^[ \x{a0}-]*([\w-]+:[ \x{a0}]*)?`)
)

// unpasted undoes what copying from a web page adds: code fences, and no-break
// spaces where YAML needs plain ones. Lines keep their numbers.
func unpasted(data []byte) []byte {
	return margin.ReplaceAllFunc(fence.ReplaceAll(data, nil), func(m []byte) []byte {
		return bytes.ReplaceAll(m, []byte("\u00a0"), []byte(" "))
	})
}

// tagged returns the line of a value such as !x, which YAML takes for a type and
// drops, or else 0.
func tagged(node *yaml.Node) int {
	if strings.HasPrefix(node.Tag, "!") && !strings.HasPrefix(node.Tag, "!!") {
		return node.Line
	}
	for _, child := range node.Content {
		if line := tagged(child); line > 0 {
			return line
		}
	}
	return 0
}

func syntaxError(path string, data []byte, err error) error {
	message := strings.TrimPrefix(err.Error(), "yaml: ")
	switch {
	case strings.HasPrefix(message, "unknown anchor"):
		message = "a value that starts with * needs quotes, or an anchor of its name"
	case bytes.Contains(data, []byte("\n\t")):
		message += "; YAML is indented with spaces, not tabs"
	case strings.Contains(message, "mapping values are not allowed"):
		message += `; check the indent, put a space after each key's colon, and quote a value that holds ": "`
	}
	if rest, ok := strings.CutPrefix(message, "line "); ok {
		return fmt.Errorf("%s:%s", path, rest)
	}
	return fmt.Errorf("%s: %s", path, message)
}
