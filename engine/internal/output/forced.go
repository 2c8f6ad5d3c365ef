package output

import (
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"
)

// ProseOpening begins the arguments of a model that cannot write JSON. All of its reply goes in the string.
const ProseOpening = `{"text":"`

// maxNameBytes bounds the wait for the arguments of a model that has lost the form of a call.
// OpenAI's names have at most 64 bytes, Anthropic's 128, and a few words lie between name and brace.
const maxNameBytes = 192

// Forced reads a reply whose prompt ends inside a tool call. Nothing constrains the model, yet
// what Add returns always adds up to a JSON object:
//
//	Opening     The model writes      The arguments are
//	{"          a": 1}} and more      {"a": 1}
//	{           "a": [1, "b           {"a": [1, "b"]}     and so if it breaks the syntax there
//	{"text":"   Say "hi"              {"text":"Say \"hi\""}
//
// Text is released once quotes and brackets alone would complete it, so nothing that was
// streamed has to be taken back.
type Forced struct {
	// Name is the tool's, and Opening is as much of the arguments as the prompt holds. If they are
	// empty the reply starts with the name, which is set before any arguments are released.
	Name, Opening string
	Tools         []string // the names that the reply may start with; at least one if Name is empty

	text     string // from the start of the arguments, once Name is set
	released int    // bytes of text
	closed   bool
}

// Closed reports whether the arguments are complete. The rest of the reply is dropped.
func (f *Forced) Closed() bool { return f.closed }

// Add takes more of the reply, and returns more of the arguments. With last set it completes them.
func (f *Forced) Add(piece string, last bool) (arguments string) {
	if f.closed {
		return ""
	}
	piece = strings.ToValidUTF8(piece, "\ufffd")
	if f.Opening == ProseOpening {
		return f.addProse(piece, last)
	}
	f.text += piece
	if f.Name == "" && !f.readName(last) {
		return ""
	}
	if f.released == 0 {
		f.text = f.Opening + f.text
		arguments = f.release(len("{"))
	}
	return arguments + f.addJSON(last)
}

// readName waits for the arguments' brace, and takes the longest tool that the text before it
// starts with. A model that names no tool gets the first, and one that opens no object an empty one.
func (f *Forced) readName(last bool) bool {
	head, rest, found := strings.Cut(f.text, "{")
	switch {
	case found:
		f.text = "{" + rest
	case last || len(head) > maxNameBytes:
		f.text = "{}"
	default:
		return false
	}
	for _, tool := range f.Tools {
		if strings.HasPrefix(head, tool) && len(tool) > len(f.Name) {
			f.Name = tool
		}
	}
	if f.Name == "" {
		f.Name = f.Tools[0]
	}
	return true
}

func (f *Forced) addProse(piece string, last bool) (arguments string) {
	if f.released == 0 {
		f.released, arguments = len(ProseOpening), ProseOpening
	}
	quoted, _ := json.Marshal(piece)
	arguments += string(quoted[1 : len(quoted)-1])
	if last {
		f.closed, arguments = true, arguments+`"}`
	}
	return arguments
}

func (f *Forced) addJSON(last bool) (arguments string) {
	decoder := json.NewDecoder(strings.NewReader(f.text))
	err := decoder.Decode(new(json.RawMessage))
	if err == nil {
		f.closed = true
		return f.release(int(decoder.InputOffset()))
	}
	if json.Valid([]byte(f.text + closers(f.text))) {
		arguments = f.release(len(f.text))
	}
	if last || !errors.Is(err, io.ErrUnexpectedEOF) {
		f.closed, arguments = true, arguments+closers(f.text[:f.released])
	}
	return arguments
}

func (f *Forced) release(end int) (text string) {
	text, f.released = f.text[f.released:end], end
	return text
}

// closers returns the quote and the brackets that are open at the end of some JSON.
func closers(text string) string {
	var open []byte
	for i := 0; i < len(text); i++ {
		top := len(open) - 1
		switch c := text[i]; {
		case top >= 0 && c == open[top]:
			open = open[:top]
		case c == '\\':
			i++
		case top >= 0 && open[top] == '"':
		case c == '"':
			open = append(open, '"')
		case c == '{':
			open = append(open, '}')
		case c == '[':
			open = append(open, ']')
		}
	}
	slices.Reverse(open)
	return string(open)
}
