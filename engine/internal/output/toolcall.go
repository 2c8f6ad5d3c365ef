package output

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"
)

// Call is a model's call of a tool.
type Call struct {
	Name      string
	Arguments string // a JSON object
}

// Calls finds tool calls in a reply, in any of these forms:
//
//	<tool_call>{"name": "f", "arguments": {}}</tool_call>   Hermes and Qwen
//	{"name": "f", "parameters": {}}                         Llama 3, to open the reply
//	[TOOL_CALLS][{"name": "f", "arguments": {}}]            Mistral
//
// A call is released once it is whole. What only looks like one, or names a tool
// that was not offered, stays text.
type Calls struct {
	Tools []string // their names

	held      string
	inProse   bool // bare JSON is no call here
	afterCall bool // separators are dropped here
}

var openers = []string{"<tool_call>", "[TOOL_CALLS]"}

const (
	closer = "</tool_call>"
	blanks = " \t\r\n"
)

// Add takes more of the reply, and returns the text and the calls that are now
// certain. With last set, nothing is held back.
func (c *Calls) Add(piece string, last bool) (text string, calls []Call) {
	if len(c.Tools) == 0 {
		return piece, nil
	}
	c.held += piece
	for {
		if c.afterCall && !c.skipSeparators(last) {
			return text, calls
		}
		start, body := c.nextOpening()
		if start < 0 {
			keep := partialMatch(c.held, openers)
			if last {
				keep = 0
			}
			return text + c.release(len(c.held)-keep), calls
		}
		text += c.release(start)
		body -= start
		switch found, n, cut := c.parse(c.held[body:]); {
		case len(found) > 0:
			calls = append(calls, found...)
			c.held, c.inProse, c.afterCall = c.held[body+n:], false, true
		case cut && !last:
			return text, calls
		default:
			text += c.release(body)
			c.inProse = true
		}
	}
}

// skipSeparators drops what follows a call, and reports whether more follows that.
func (c *Calls) skipSeparators(last bool) bool {
	for found := true; found; {
		c.held, found = strings.CutPrefix(strings.TrimLeft(c.held, blanks+";,"), closer)
	}
	c.afterCall = !last && strings.HasPrefix(closer, c.held)
	return !c.afterCall
}

// nextOpening returns where a call may start, or -1, and where its JSON would.
func (c *Calls) nextOpening() (start, body int) {
	if !c.inProse {
		rest := strings.TrimLeft(c.held, blanks)
		for _, opener := range openers {
			if strings.HasPrefix(rest, opener) {
				return 0, len(c.held) - len(rest) + len(opener)
			}
		}
		return 0, 0
	}
	start = -1
	for _, opener := range openers {
		if i := strings.Index(c.held, opener); i >= 0 && (start < 0 || i < start) {
			start, body = i, i+len(opener)
		}
	}
	return start, body
}

func (c *Calls) release(n int) (text string) {
	text, c.held = c.held[:n], c.held[n:]
	return text
}

// parse reads a call, or a list of them, from the first n bytes of text. It
// reports cut when more text could still make one.
func (c *Calls) parse(text string) (calls []Call, n int, cut bool) {
	rest := strings.TrimLeft(text, blanks)
	if partialMatch(rest, openers) == len(rest) {
		return nil, 0, true
	}
	if rest[0] != '{' && rest[0] != '[' {
		return nil, 0, false
	}
	var raw json.RawMessage
	decoder := json.NewDecoder(strings.NewReader(text))
	if err := decoder.Decode(&raw); err != nil {
		return nil, 0, errors.Is(err, io.ErrUnexpectedEOF)
	}
	if raw[0] == '{' {
		raw = slices.Concat([]byte("["), raw, []byte("]"))
	}
	var list []struct {
		Name                  string
		Arguments, Parameters json.RawMessage
	}
	if json.Unmarshal(raw, &list) != nil {
		return nil, 0, false
	}
	for _, each := range list {
		arguments := cmp.Or(string(each.Arguments), string(each.Parameters), "{}")
		if !slices.Contains(c.Tools, each.Name) || arguments[0] != '{' {
			return nil, 0, false
		}
		calls = append(calls, Call{each.Name, arguments})
	}
	return calls, int(decoder.InputOffset()), false
}
