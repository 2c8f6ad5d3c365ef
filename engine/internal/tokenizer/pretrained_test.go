package tokenizer

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	openai "github.com/sashabaranov/go-openai"

	"github.com/tmbench/tmbench/engine/internal/backend"
	"github.com/tmbench/tmbench/internal/hf"
)

// byteSource has a token for each byte and two special ones. Its template
// writes out what it is given.
type byteSource struct{}

const bosID, callsID = 256, 257

func (byteSource) Encode(text string, addSpecial bool) (ids []int) {
	if addSpecial {
		ids = append(ids, bosID)
	}
	if text == mistralCalls {
		return append(ids, callsID)
	}
	for _, b := range []byte(text) {
		ids = append(ids, int(b))
	}
	return ids
}

func (byteSource) Bytes(id int) []byte {
	if id >= bosID {
		return nil
	}
	return []byte{byte(id)}
}

func (byteSource) Chat(messages, tools, kwargs json.RawMessage) (string, error) {
	return string(messages) + string(tools) + string(kwargs), nil
}

func TestTemplateGetsPlainContentAndArgumentsAsObjects(t *testing.T) {
	var messages []openai.ChatCompletionMessage
	if err := json.Unmarshal([]byte(`[
		{"role": "developer", "content": [{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]},
		{"role": "assistant", "content": null, "tool_calls": [
			{"id": "1", "function": {"name": "f", "arguments": "{\"z\": 1, \"a\": 2}"}},
			{"id": "2", "function": {"name": "f", "arguments": "{cut"}}]},
		{"role": "tool", "tool_call_id": "1", "content": "c"}]`), &messages); err != nil {
		t.Fatal(err)
	}
	codec := Pretrained(byteSource{})
	tokens, err := codec.Chat(Chat{Messages: messages, Tools: []json.RawMessage{[]byte(`{"z": 1, "a": 2}`)}, Kwargs: []byte(`{"k":0}`)})
	if err != nil || tokens[0] == bosID {
		t.Fatalf("got %v and error %v", tokens, err)
	}
	var got strings.Builder
	for _, token := range tokens {
		got.WriteString(codec.Text(token))
	}
	const want = `[{"role":"system","content":"a\nb"},{"role":"assistant","content":"","tool_calls":[` +
		`{"id":"1","type":"function","function":{"name":"f","arguments":{"z":1,"a":2}}},` +
		`{"id":"2","type":"function","function":{"name":"f","arguments":"{cut"}}]},` +
		`{"role":"tool","content":"c","tool_call_id":"1"}][{"z":1,"a":2}]{"k":0}`
	if got.String() != want {
		t.Errorf("got  %s\nwant %s", &got, want)
	}
}

func TestAForcedCallOpensAsTheTemplateWritesOne(t *testing.T) {
	const hermes = "<tool_call>\n" + `{"name": "`
	for kind, want := range map[string]struct{ toName, toArguments string }{
		"llama3":  {`{"name": "`, `f", "with": {`},
		"mistral": {`{"name": "`, `f", "arguments": {`},
		"qwen":    {"", "f {"},
		"smollm":  {hermes, `f", "arguments": {`}, // its template writes no calls
	} {
		source, err := hf.LoadTokenizer("../../../internal/hf/testdata/" + kind)
		if err != nil {
			t.Fatal(err)
		}
		chat := Chat{Messages: []openai.ChatCompletionMessage{{Role: "user", Content: "Hi"}}}
		codec := pretrained{source: source}
		plain, err := codec.render(chat)
		if err != nil {
			t.Fatal(err)
		}
		for call, opening := range map[Call]string{{}: want.toName, {"f", "{"}: want.toName + want.toArguments} {
			chat.Call = &call
			if got, err := codec.Chat(chat); err != nil || !slices.Equal(got, codec.Append(nil, plain+opening)) {
				t.Errorf("%s: a call of %q opens with %q, want %q (error %v)", kind, call.Name, codec.callOpening(chat), opening, err)
			}
		}
	}
}

func TestOnlyTheMarkOfACallIsSpelledOut(t *testing.T) {
	codec := Pretrained(byteSource{})
	if got := codec.Text(codec.Completion("")[0]) + codec.Text(callsID); got != mistralCalls {
		t.Errorf("got %q", got)
	}
}

func TestStandInHasAWordForEveryID(t *testing.T) {
	codec := StandIn()
	for id := range backend.Token(3 * Vocabulary) {
		if codec.Text(id) == "" {
			t.Fatalf("token %d has no text", id)
		}
	}
}
