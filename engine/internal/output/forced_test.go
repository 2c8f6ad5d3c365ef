package output

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
)

// force feeds a reply in pieces of so many characters, and returns the arguments.
func force(f *Forced, reply string, size int) (arguments string) {
	for piece := range slices.Chunk([]rune(reply), size) {
		arguments += f.Add(string(piece), false)
	}
	return arguments + f.Add("", true)
}

func TestForcedArguments(t *testing.T) {
	for reply, want := range map[string]string{
		`{"a": "}\"", "b": [{}]}} more`: `{"a": "}\"", "b": [{}]}`,
		`{"a": [1, "b`:                  `{"a": [1, "b"]}`,
		`{"a": 1, "b": tr`:              `{"a": 1}`,
		`{"a": "x\u00`:                  `{"a": "x"}`,
		`{"a": [1 2], "b": 3}`:          `{"a": [1 ]}`,
		`{a: 1}`:                        `{}`,
		`{`:                             `{}`,
	} {
		if got := force(&Forced{Name: "f", Opening: "{"}, reply[1:], 1); got != want {
			t.Errorf("%q: got %s, want %s", reply, got, want)
		}
	}
}

func TestForcedProse(t *testing.T) {
	if got, want := force(&Forced{Name: "f", Opening: ProseOpening}, ` say "é"}`+"\n", 3), `{"text":" say \"é\"}\n"}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestForcedName(t *testing.T) {
	for reply, want := range map[string]Call{
		`get", "arguments": {"a": 1}}`:          {"get", `{"a": 1}`},
		`get_all", "arguments": {"a": 1}}`:      {"get_all", `{"a": 1}`},
		`other", "arguments": {"a": 1}}`:        {"put", `{"a": 1}`},
		`get_all", "argu`:                       {"get_all", `{}`},
		strings.Repeat("get ", 60) + `{"a": 1}`: {"get", `{}`},
	} {
		f := &Forced{Tools: []string{"put", "get_all", "get"}}
		if arguments := force(f, reply, 2); arguments != want.Arguments || f.Name != want.Name {
			t.Errorf("%q: got %s(%s), want %v", reply, f.Name, arguments, want)
		}
	}
}

func TestForcedArgumentsAreReleasedAsTheyCome(t *testing.T) {
	f := &Forced{Name: "f", Opening: `{"`}
	var got []string
	for _, piece := range []string{`a`, `":`, ` "one`, ` two`, `"}}`} {
		got = append(got, f.Add(piece, false))
	}
	if want := []string{`{`, ``, `"a": "one`, ` two`, `"}`}; !slices.Equal(got, want) || !f.Closed() {
		t.Errorf("got %q, want %q and the end", got, want)
	}
}

func FuzzForcedArgumentsAreAnObject(f *testing.F) {
	f.Add(`f", {"a": [1.5e3, {"b": "\\\u00e9"}, null], "c": -`, uint8(2))
	f.Add(`a": "]}"}`, uint8(0))
	f.Fuzz(func(t *testing.T, reply string, size uint8) {
		for opening, name := range map[string]string{"": "", "{": "f", `{"`: "f", ProseOpening: "f"} {
			forced := &Forced{Name: name, Opening: opening, Tools: []string{"f"}}
			got := force(forced, reply, 1+int(size))
			if !json.Valid([]byte(got)) || got[0] != '{' || forced.Name != "f" {
				t.Errorf("%q after %s became %s(%s)", reply, opening, forced.Name, got)
			}
			whole := strings.TrimRight(opening+string([]rune(reply)), blanks)
			if opening != ProseOpening && json.Valid([]byte(whole)) && whole[0] == '{' && got != whole {
				t.Errorf("the object %s became %s", whole, got)
			}
		}
	})
}
