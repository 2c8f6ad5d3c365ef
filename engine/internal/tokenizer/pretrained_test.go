package tokenizer

import (
	"encoding/json"
	"strings"
	"testing"

	openai "github.com/sashabaranov/go-openai"

	"github.com/tmbench/tmbench/engine/internal/backend"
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

func (byteSource) Chat(messages, tools json.RawMessage) (string, error) {
	return string(messages) + string(tools), nil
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
	tokens, err := codec.Chat(messages, []json.RawMessage{[]byte(`{"z": 1, "a": 2}`)})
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
		`{"role":"tool","content":"c","tool_call_id":"1"}][{"z":1,"a":2}]`
	if got.String() != want {
		t.Errorf("got  %s\nwant %s", &got, want)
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
