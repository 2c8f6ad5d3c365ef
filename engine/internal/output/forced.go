package output

import (
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"
)

// ProseOpening begins the arguments of a forced call whose model writes prose in place of an object.
const ProseOpening = `{"text":"`

// Forced reads a reply whose prompt ends inside a tool call, before the arguments or before the
// name. Nothing constrains the model, yet what Add returns always adds up to a JSON object:
//
//	The model writes      The arguments are
//	{"a": 1}} and more    {"a": 1}
//	{"a": [1, "b          {"a": [1, "b"]}     and so if it breaks the syntax there
//	Hello                 {"text":"Hello"}
//
// Text is released once quotes and brackets alone would complete it, so nothing that was
// streamed has to be taken back.
type Forced struct {
	// Name is the tool's. If it is empty the reply starts with it, and it is set before any
	// arguments are released.
	Name  string
	Tools []string // the names that the reply may start with; at least one if Name is empty
	Prose bool     // take the reply for prose, even if it starts with a brace

	text     string // from the start of the arguments, once Name is set
	released int    // bytes of text
	inProse  bool   // ProseOpening has been released
	closed   bool
}

// Closed reports whether the arguments are complete. The rest of the reply is dropped.
func (f *Forced) Closed() bool { return f.closed }

// Add takes more of the reply, and returns more of the arguments. With last set it completes them.
func (f *Forced) Add(piece string, last bool) (arguments string) {
	if f.closed {
		return ""
	}
	f.text += strings.ToValidUTF8(piece, "\ufffd")
	if f.Name == "" && !f.readName(last) {
		return ""
	}
	if f.released == 0 && !f.Prose {
		start := strings.TrimLeft(f.text, blanks)
		switch {
		case start == "" && last:
			f.closed = true
			return "{}"
		case start == "":
			return ""
		case start[0] == '{':
			f.text = start
			arguments = f.release(1)
		default:
			f.Prose = true
		}
	}
	if f.Prose {
		return f.addProse(last)
	}
	return arguments + f.addJSON(last)
}

// readName waits for the arguments' brace, and takes the longest tool that the text before it
// starts with. A model that names no tool gets the first.
func (f *Forced) readName(last bool) bool {
	head, _, found := strings.Cut(f.text, "{")
	if !found && !last {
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
	f.text = f.text[len(head):]
	return true
}

func (f *Forced) addProse(last bool) (arguments string) {
	if !f.inProse {
		f.inProse, arguments = true, ProseOpening
	}
	quoted, _ := json.Marshal(f.text)
	f.text, arguments = "", arguments+string(quoted[1:len(quoted)-1])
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
