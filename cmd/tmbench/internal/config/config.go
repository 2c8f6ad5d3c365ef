// Package config sets flags from a YAML file, and answers flags that do not exist.
package config

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxBytes = 1 << 20

// Read returns the one YAML document in path, or nil if it is empty.
func Read(path string) (*yaml.Node, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxBytes+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxBytes {
		return nil, fmt.Errorf("%s is over the limit of 1 MB", path)
	}
	var found *yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(asUTF8(data))); ; {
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
		}
	}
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

func syntaxError(path string, data []byte, err error) error {
	message := strings.TrimPrefix(err.Error(), "yaml: ")
	if bytes.Contains(data, []byte("\n\t")) {
		message += "; YAML is indented with spaces, not tabs"
	}
	if rest, ok := strings.CutPrefix(message, "line "); ok {
		return fmt.Errorf("%s:%s", path, rest)
	}
	return fmt.Errorf("%s: %s", path, message)
}

// Apply sets each flag that the file at path names, unless the command line has.
func Apply(flags *pflag.FlagSet, path string) error {
	root, err := Read(path)
	if err != nil || root == nil {
		return err
	}
	if root.Kind != yaml.MappingNode {
		return fmt.Errorf("%s:%d: want a line for each flag, such as \"concurrency: 8\"", path, root.Line)
	}
	given := map[string]bool{}
	flags.Visit(func(f *pflag.Flag) { given[f.Name] = true })
	lines := map[string]int{}
	for i := 0; i < len(root.Content); i += 2 {
		key, value := root.Content[i], root.Content[i+1]
		f := flags.Lookup(strings.TrimLeft(strings.ToLower(strings.TrimSpace(key.Value)), "-"))
		switch {
		case f == nil:
			err = fmt.Errorf("unknown key %q%s", key.Value, Advice(flags, key.Value))
		case f.Name == "config" || f.Name == "help":
			err = fmt.Errorf("%s cannot be set from a file", f.Name)
		case lines[f.Name] > 0:
			err = fmt.Errorf("%s is already set on line %d", f.Name, lines[f.Name])
		case !given[f.Name]:
			err = set(flags, f, value)
		}
		if err != nil {
			return fmt.Errorf("%s:%d: %w", path, key.Line, err)
		}
		lines[f.Name] = key.Line
	}
	return nil
}

func set(flags *pflag.FlagSet, f *pflag.Flag, node *yaml.Node) error {
	values, err := flagValues(f, node)
	for _, value := range values {
		if err == nil {
			err = flags.Set(f.Name, value)
		}
	}
	return Reword(flags, err)
}

// flagValues returns what node would be on a command line, once for each time
// that the flag would be given.
func flagValues(f *pflag.Flag, node *yaml.Node) (values []string, err error) {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	_, repeats := f.Value.(pflag.SliceValue)
	switch {
	case node.Tag == "!!null":
		return nil, fmt.Errorf("%s has no value", f.Name)
	case node.Kind == yaml.ScalarNode && f.Value.Type() == "bool":
		var on bool
		if node.Decode(&on) == nil {
			return []string{fmt.Sprint(on)}, nil
		}
		return []string{node.Value}, nil
	case node.Kind == yaml.ScalarNode:
		return []string{strings.TrimSpace(node.Value)}, nil
	case node.Kind == yaml.MappingNode && f.Name == "extra-body":
		var fields map[string]any
		if err := node.Decode(&fields); err != nil {
			return nil, err
		}
		text, err := json.Marshal(fields)
		return []string{string(text)}, err
	case node.Kind == yaml.MappingNode && f.Name == "header":
		for i := 0; i < len(node.Content); i += 2 {
			var value string
			if node.Content[i+1].Decode(&value) != nil {
				return nil, errors.New("each header takes one value")
			}
			values = append(values, node.Content[i].Value+": "+value)
		}
		return values, nil
	case node.Kind == yaml.SequenceNode && (repeats || f.Value.Type() == "STAGES"):
		for _, item := range node.Content {
			if item.Kind == yaml.SequenceNode || item.Kind == yaml.AliasNode && item.Alias.Kind != yaml.ScalarNode {
				return nil, fmt.Errorf("%s takes a plain list", f.Name)
			}
			more, err := flagValues(f, item)
			if err != nil {
				return nil, err
			}
			values = append(values, more...)
		}
		if !repeats {
			values = []string{strings.Join(values, ",")}
		}
		return values, nil
	}
	return nil, fmt.Errorf("%s takes one value, not a list or a mapping", f.Name)
}
