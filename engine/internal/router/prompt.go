package router

import (
	"slices"

	"github.com/buger/jsonparser"
)

// field returns a value as it was sent, and nothing if it is absent or malformed.
// The replica will say which.
func field(body []byte, name string) []byte {
	value, _, _, _ := jsonparser.Get(body, name)
	return value
}

// textKeys lead to a prompt's text in any API, and are in the order of that text.
var textKeys = [...]string{
	"tools", "function", "name", "description", "parameters", "input_schema",
	"system", "instructions", "messages", "input", "prompt", "content", "text", "output", "tool_calls",
}

// appendText appends the text in a JSON value, still escaped, and the schemas of its tools.
//
// The router has no tokenizer. The JSON itself will not do either: the APIs wrap the same
// conversation differently, and a client moves cache_control along its history at every turn.
func appendText(text, value []byte, kind jsonparser.ValueType, depth int) []byte {
	const maxDepth = 7 // the text of a tool's result in Messages
	switch {
	case kind == jsonparser.String:
		return append(text, value...)
	case kind == jsonparser.Number: // a token id
		return append(append(text, value...), ',')
	case depth == maxDepth:
	case kind == jsonparser.Array:
		_, _ = jsonparser.ArrayEach(value, func(element []byte, kind jsonparser.ValueType, _ int, _ error) {
			text = appendText(text, element, kind, depth+1)
		})
	case kind == jsonparser.Object:
		var values [len(textKeys)][]byte
		var kinds [len(textKeys)]jsonparser.ValueType
		_ = jsonparser.ObjectEach(value, func(key, value []byte, kind jsonparser.ValueType, _ int) error {
			if i := slices.Index(textKeys[:], string(key)); i >= 0 {
				values[i], kinds[i] = value, kind
			}
			return nil
		})
		for i, key := range textKeys {
			switch {
			case key == "parameters" || key == "input_schema":
				text = append(text, values[i]...)
			case key != "input" || depth == 0: // deeper, it is a call's arguments, which are left out
				text = appendText(text, values[i], kinds[i], depth+1)
			}
		}
	}
	return text
}

// prefixes returns a key for each whole piece of a prompt, which stands for all
// before it too.
func prefixes(body []byte) (keys []uint64) {
	key := chain(0, field(body, "cache_salt"))
	text := appendText(make([]byte, 0, len(body)), body, jsonparser.Object, 0)
	for ; len(text) >= pieceBytes; text = text[pieceBytes:] {
		key = chain(key, text[:pieceBytes])
		keys = append(keys, key)
	}
	return keys
}

// sessionKey stands for the session that id names, or else prompt_cache_key. Without either, a
// chat is known by its text up to the end of the user's first message, which every turn
// repeats. 0 is no session.
func sessionKey(id string, body []byte) uint64 {
	key := chain(0, field(body, "cache_salt"))
	if id == "" {
		id, _ = jsonparser.GetString(body, "prompt_cache_key")
	}
	if id != "" {
		return chain(key, []byte(id))
	}
	var opening []byte
	for _, name := range []string{"system", "instructions"} {
		value, kind, _, _ := jsonparser.Get(body, name)
		opening = appendText(opening, value, kind, 1)
	}
	opened := false
	for _, name := range []string{"messages", "input"} {
		_, _ = jsonparser.ArrayEach(body, func(message []byte, kind jsonparser.ValueType, _ int, _ error) {
			if !opened {
				opening, opened = appendText(opening, message, kind, 2), string(field(message, "role")) == "user"
			}
		}, name)
	}
	if !opened {
		return 0
	}
	return chain(key, opening)
}
