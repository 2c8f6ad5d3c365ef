package engine_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/buger/jsonparser"

	"github.com/tmbench/tmbench/engine"
)

func rawAt(body string, path ...string) string {
	value, _, _, _ := jsonparser.Get([]byte(body), path...)
	return string(value)
}

func startSimulated(t *testing.T) server {
	return start(t, func(s *engine.Settings) { s.Backend, s.Model, s.GPU = "sim", "llama-3.2-1b", "h100" })
}

// everyShape returns an engine of each kind that a prompt takes another way through.
func everyShape(t *testing.T) map[string]server {
	return map[string]server{
		"one": start(t, nil), "pair": startPair(t, func(*engine.Settings) {}), "cache-aware": startRouter(t, "cache-aware"), "sim": startSimulated(t),
	}
}

func TestTokenIDsRunAsTheirTextDoes(t *testing.T) {
	text := fmt.Sprintf("%q", words(1, 200))
	for name, s := range everyShape(t) {
		complete := func(prompt string) (reply string, tokens, cached int) {
			got := s.post("/v1/completions", `{"max_tokens": 6, "ignore_eos": true, "prompt": `+prompt+"}")
			return stringAt(got, "choices", "[0]", "text"), numberAt(got, "usage", "prompt_tokens"), numberAt(got, "usage", "prompt_tokens_details", "cached_tokens")
		}
		ids := rawAt(s.post("/tokenize", `{"prompt": `+text+"}"), "tokens")
		first, tokens, cold := complete(ids)
		second, _, warm := complete("[" + ids + "]")
		want, _, _ := complete(text)
		if first != want || second != want || want == "" || tokens != 201 || cold != 0 || warm != 192 {
			t.Errorf("%s: %d ids gave %q and %q, with %d and %d cached; their text gave %q", name, tokens, first, second, cold, warm, want)
		}
	}
}

func TestTokenIDsAreChecked(t *testing.T) {
	s := startSimulated(t)
	s.post("/v1/completions", `{"prompt": [0, 128255], "max_tokens": 1}`)
	for prompt, want := range map[string]string{
		`[5, 128256]`: "prompt[1] is 128256, but the model's token ids end at 128255",
		`[]`:          "no tokens", `[[]]`: "no tokens",
		`[-1]`: "prompt must be", `[1.5]`: "prompt must be", `[1, null]`: "prompt must be", `[1, "2"]`: "prompt must be",
		`[[1], [2]]`: "prompt must be", `[[[1]]]`: "prompt must be", `7`: "prompt must be",
	} {
		status, got := s.fetch(http.MethodPost, "/v1/completions", `{"prompt": `+prompt+"}")
		if status != http.StatusBadRequest || !strings.Contains(stringAt(got, "error", "message"), want) {
			t.Errorf("%s: got %d %s, want %q", prompt, status, got, want)
		}
	}
}

func TestTheTurnAfterAForcedCallFindsItCached(t *testing.T) {
	const tools = `"tools": [{"type": "function", "function": {"name": "f"}}, {"type": "function", "function": {"name": "g"}}]`
	for name, s := range everyShape(t) {
		for choice, want := range map[string]string{
			`"required"`: "f tool_calls 32",
			`{"type": "function", "function": {"name": "g"}}`:  "g stop 32",
			`"required", "max_tokens": 20`:                     "f length 20",
			`"required", "max_tokens": 50, "ignore_eos": true`: "f length 50",
		} {
			question := fmt.Sprintf(`{"role": "user", "content": %q}`, choice+words(1, 100))
			first := s.post("/v1/chat/completions", `{"min_tokens": 20, "messages": [`+question+`], `+tools+`, "tool_choice": `+choice+"}")
			reply := rawAt(first, "choices", "[0]", "message")
			call := rawAt(reply, "tool_calls", "[0]")
			got := fmt.Sprint(stringAt(call, "function", "name"), " ", stringAt(first, "choices", "[0]", "finish_reason"), " ", numberAt(first, "usage", "completion_tokens"))
			var arguments struct{ Text string }
			err := json.Unmarshal([]byte(stringAt(call, "function", "arguments")), &arguments)
			if err != nil || got != want || len(strings.Fields(arguments.Text)) != numberAt(first, "usage", "completion_tokens") {
				t.Errorf("%s, %s: got %s, want %s and a word for each token", name, choice, first, want)
			}

			result := fmt.Sprintf(`{"role": "tool", "tool_call_id": %q, "content": "Done."}`, stringAt(call, "id"))
			next := s.post("/v1/chat/completions", `{"max_tokens": 1, "messages": [`+question+","+reply+","+result+`], `+tools+"}")
			computed := numberAt(first, "usage", "total_tokens") - 1
			if cached := numberAt(next, "usage", "prompt_tokens_details", "cached_tokens"); cached != computed/16*16 {
				t.Errorf("%s, %s: %d of %d tokens were cached", name, choice, cached, computed)
			}
		}
	}
}
