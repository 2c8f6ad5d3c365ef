package api

import (
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"github.com/buger/jsonparser"
	"github.com/google/go-cmp/cmp"

	"github.com/tmbench/tmbench/engine/internal/tokenizer"
)

// eventsOf returns the names of a stream's events, with a run of one name as one, and the last
// data of each name. It checks what holds for every event.
func eventsOf(t *testing.T, stream string) (names string, last map[string]string) {
	t.Helper()
	last = map[string]string{}
	for i, event := range strings.Split(strings.TrimSuffix(stream, "\n\n"), "\n\n") {
		name, data, _ := strings.Cut(strings.TrimPrefix(event, "event: "), "\ndata: ")
		var head struct {
			Type     string
			Sequence *int `json:"sequence_number"`
		}
		err := json.Unmarshal([]byte(data), &head)
		if err != nil || head.Type != name || strings.HasPrefix(name, "response.") && (head.Sequence == nil || *head.Sequence != i) {
			t.Errorf("event %d is %s", i, event)
		}
		name = strings.TrimPrefix(name, "response.")
		if !strings.HasSuffix(names, " "+name) {
			names += " " + name
		}
		last[name] = data
	}
	return strings.TrimSpace(names), last
}

func valueAt(body string, path ...string) string {
	value, _, _, _ := jsonparser.Get([]byte(body), path...)
	return string(value)
}

const callScript = `So.<tool_call>{"name": "f", "arguments": {"a": 1}}</tool_call>`

func TestMessagesEnd(t *testing.T) {
	const block = "content_block_start content_block_delta content_block_stop "
	for fields, want := range map[string]struct{ reason, sequence, input, blocks string }{
		`"max_tokens": 99`: {"end_turn", "null", "", block},
		`"max_tokens": 2`:  {"max_tokens", "null", "", block},
		`"max_tokens": 99, "stop_sequences": ["x", "o."]`:                             {"stop_sequence", "o.", "", block},
		`"max_tokens": 99, "stop_sequences": ["S"]`:                                   {"stop_sequence", "S", "", ""},
		`"max_tokens": 99, "tools": [{"name": "f"}]`:                                  {"tool_use", "null", `{"a":1}`, block + block},
		`"max_tokens": 99, "tools": [{"name": "f"}], "tool_choice": {"type": "none"}`: {"end_turn", "null", "", block},
	} {
		handler, _ := parrot{script: callScript}.serve(t)
		body := `"messages": [{"role": "user", "content": "Hi"}], ` + fields + "}"
		whole := post(handler, MessagesPath, "{"+body).Body.String()
		names, last := eventsOf(t, post(handler, MessagesPath, `{"stream": true, `+body).Body.String())
		end := last["message_delta"]
		if diff := cmp.Diff(
			[]string{want.reason, want.sequence, want.input, want.reason, want.sequence, valueAt(whole, "usage"), "message_start " + want.blocks + "message_delta message_stop"},
			[]string{
				valueAt(whole, "stop_reason"), valueAt(whole, "stop_sequence"), valueAt(whole, "content", "[1]", "input"),
				valueAt(end, "delta", "stop_reason"), valueAt(end, "delta", "stop_sequence"), valueAt(end, "usage"), names,
			},
		); diff != "" {
			t.Errorf("%s: %s", fields, diff)
		}
	}
}

func TestResponsesEnd(t *testing.T) {
	const (
		text = "output_item.added content_part.added output_text.delta output_text.done content_part.done output_item.done "
		call = "output_item.added function_call_arguments.delta function_call_arguments.done output_item.done "
	)
	varying := regexp.MustCompile(`"(id|call_id|created_at)":[^,]*`)
	for fields, want := range map[string]struct{ status, items, text, arguments string }{
		`"max_output_tokens": 2`:                       {"incomplete", text, "So", ""},
		`"tools": [{"type": "function", "name": "f"}]`: {"completed", text + call, "So.", `{\"a\": 1}`},
	} {
		handler, _ := parrot{script: callScript}.serve(t)
		whole := post(handler, ResponsesPath, `{"input": "Hi", `+fields+"}").Body.String()
		names, last := eventsOf(t, post(handler, ResponsesPath, `{"stream": true, "input": "Hi", `+fields+"}").Body.String())
		if diff := cmp.Diff(
			[]string{want.status, want.text, want.arguments, "created in_progress " + want.items + want.status, varying.ReplaceAllString(whole, "")},
			[]string{
				valueAt(whole, "status"), valueAt(whole, "output", "[0]", "content", "[0]", "text"), valueAt(whole, "output", "[1]", "arguments"),
				names, varying.ReplaceAllString(valueAt(last[want.status], "response")+"\n", ""),
			},
		); diff != "" {
			t.Errorf("%s: %s", fields, diff)
		}
	}
}

// recorder is a template that keeps the messages that it is given.
type recorder struct {
	parrot
	messages, kwargs *string
}

func (r recorder) Chat(messages, _, kwargs json.RawMessage) (string, error) {
	*r.messages, *r.kwargs = string(messages), string(kwargs)
	return ">", nil
}

func TestReasoningReachesTheTemplate(t *testing.T) {
	var got string
	_, s := parrot{}.serve(t)
	handler := Handler(Model{Context: 99, Tokenizer: tokenizer.Pretrained(recorder{messages: &got, kwargs: new(string)}), Scheduler: s}, "")
	const user = `{"role":"user","content":"Hi"}`
	for path, body := range map[string]string{
		MessagesPath: `{"max_tokens": 1, "messages": [` + user + `, {"role": "assistant", "content": [{"type": "redacted_thinking", "data": "x"},
			{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": "So."}]}, ` + user + `]}`,
		ResponsesPath: `{"input": [` + user + `, {"type": "reasoning", "summary": [{"text": "In short."}], "content": [{"type": "reasoning_text", "text": "Hm."}]},
			{"role": "assistant", "content": "So."}, ` + user + `]}`,
	} {
		got = ""
		post(handler, path, body)
		if want := `[` + user + `,{"role":"assistant","content":"So.","reasoning_content":"Hm."},` + user + `]`; got != want {
			t.Errorf("%s: the template got %s", path, got)
		}
	}
}

func TestKwargsReachTheTemplateOnEveryRoute(t *testing.T) {
	var got string
	_, s := parrot{}.serve(t)
	handler := Handler(Model{Context: 99, Tokenizer: tokenizer.Pretrained(recorder{messages: new(string), kwargs: &got}), Scheduler: s}, "")
	for _, path := range []string{"/v1/chat/completions", "/tokenize", ResponsesPath, MessagesPath, MessagesPath + "/count_tokens"} {
		want := `{"route": "` + path + `"}`
		post(handler, path, `{"max_tokens": 1, "input": "Hi", "messages": [{"role": "user"}], "chat_template_kwargs": `+want+"}")
		if got != want {
			t.Errorf("the template got %s, want %s", got, want)
		}
	}
}

func TestRefusalsNameTheirCauseInEachAPIsForm(t *testing.T) {
	handler, _ := parrot{}.serve(t)
	const hi = `"messages": [{"role": "user", "content": "Hi"}]`
	for _, c := range []struct{ path, body, want string }{
		{MessagesPath, hi, "invalid_request_error: max_tokens is required"},
		{MessagesPath, hi + `, "model": "x"`, "not_found_error: the model"},
		{MessagesPath, hi + `, "max_tokens": 9999`, "maximum context length"},
		{MessagesPath, hi + `, "max_tokens": "1"`, ": max_tokens cannot be a JSON string"},
		{MessagesPath, hi + `, "tool_choice": {"type": "any"}`, "but tools has no function"},
		{MessagesPath, hi + `, "tool_choice": {"type": "tool"}`, "value of tool_choice"},
		{MessagesPath, hi + `, "tools": [{"name": "f"}], "tool_choice": {"type": "tool", "name": "g"}`, "which is not in tools"},
		{MessagesPath, hi + `, "output_config": {"format": {}}`, "value of output_config.format"},
		{MessagesPath, hi + `, "tools": [{"type": "web_search_20250305", "name": "web_search"}]`, "tools[0]"},
		{MessagesPath, `"messages": [{"role": "user", "content": [{"type": "tool_result", "content": [{"type": "image"}]}]}]`, "messages[0]: the model reads only text"},
		{MessagesPath, `"messages": [{"role": "assistant", "content": "So"}]`, "continuing one is not supported"},
		{MessagesPath + "/count_tokens", `"messages": [{"role": "tool"}]`, "is not user, assistant or system"},
		{ResponsesPath, hi, "invalid_request_error: input must"},
		{ResponsesPath, `"input": 1`, ": input cannot be a JSON number"},
		{ResponsesPath, `"input": "a", "max_output_tokens": 0`, "max_output_tokens must"},
		{ResponsesPath, `"input": "a", "text": {"format": {"type": "json_schema"}}`, "value of text.format"},
		{ResponsesPath, `"input": "a", "tool_choice": "required"`, "but tools has no function"},
		{ResponsesPath, `"input": "a", "tool_choice": {"type": "web_search"}`, "value of tool_choice"},
		{ResponsesPath, `"input": "a", "prompt": {"id": "p"}`, "value of prompt"},
		{ResponsesPath, `"input": "a", "chat_template_kwargs": "x"`, "chat_template_kwargs must be an object"},
		{ResponsesPath, `"input": [{"type": "item_reference"}]`, "input[0]: the type"},
		{ResponsesPath, `"input": [{"role": "user", "content": [{"type": "input_image"}]}]`, "input[0]: the model reads only text"},
	} {
		w := post(handler, c.path, "{"+c.body+"}")
		body := w.Body.String()
		got, anthropic := valueAt(body, "error", "type")+": "+valueAt(body, "error", "message"), valueAt(body, "type") == "error"
		if w.Code/100 != 4 || !strings.Contains(got, c.want) || anthropic != (c.path != ResponsesPath) {
			t.Errorf("%s {%s}: %d %s", c.path, c.body, w.Code, body)
		}
	}
}

func TestAKeyMayComeInEitherHeader(t *testing.T) {
	for header, want := range map[[2]string]bool{
		{"X-Api-Key", "sesame"}: true, {"Authorization", "Bearer sesame"}: true, {"X-Api-Key", "guess"}: false, {"Authorization", "sesame"}: false,
	} {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, MessagesPath, nil)
		r.Header.Set(header[0], header[1])
		if got := (Front{"sesame"}).Admit(w, r); got != want || !got && valueAt(w.Body.String(), "error", "type") != "authentication_error" {
			t.Errorf("%v: admitted %t: %s", header, got, w.Body)
		}
	}
}

func TestABrokenStreamEndsInItsAPIsError(t *testing.T) {
	for path, want := range map[string]string{MessagesPath: `"type":"api_error"`, ResponsesPath: `"sequence_number":7`} {
		w := httptest.NewRecorder()
		Front{}.FailStream(w, httptest.NewRequest(http.MethodPost, path, nil), 7, errors.New("it died"))
		if _, last := eventsOf(t, w.Body.String()); valueAt(last["error"], "error", "message") != "it died" || !strings.Contains(last["error"], want) {
			t.Errorf("%s: %s", path, w.Body)
		}
	}
}

func FuzzResponsesAndMessages(f *testing.F) {
	for _, body := range []string{
		`{"input": "é", "instructions": "a", "tools": [{"type": "function", "name": "f", "parameters": null}], "stream": true}`,
		`{"input": [null, {"type": "reasoning", "summary": "a"}, {"type": "function_call"}, {"role": "assistant", "content": "b"}], "tool_choice": {}}`,
		`{"input": [{"type": "function_call_output", "output": [{"type": "input_text"}]}], "previous_response_id": "", "max_output_tokens": 9}`,
		`{"max_tokens": 40, "system": "a", "messages": [{"role": "user", "content": null}], "tools": [{"name": "f"}], "stream": true}`,
		`{"max_tokens": 40, "messages": [{"role": "assistant", "content": [{"type": "tool_use", "input": [1]}, {"type": "thinking"}]},
			{"role": "user", "content": [{"type": "tool_result", "content": "a"}]}], "stop_sequences": ["<"], "tools": [{"name": "f"}]}`,
		`{"messages": [{"role": "user", "content": [{"type": "tool_result", "content": 1}]}], "input": {}}`, `null`, `{"input":`,
	} {
		f.Add(body)
	}
	handler, s := parrot{script: `a<tool_call>{"name": "f"}b`}.serve(f)
	ends := regexp.MustCompile(`(message_stop|completed|incomplete)$`)
	f.Fuzz(func(t *testing.T, body string) {
		for _, path := range []string{ResponsesPath, MessagesPath, MessagesPath + "/count_tokens"} {
			w := post(handler, path, body)
			refused := valueAt(w.Body.String(), "error", "message") != ""
			valid := json.Valid(w.Body.Bytes()) && refused == (w.Code/100 == 4) && w.Code < 500
			if w.Header().Get("Content-Type") == "text/event-stream" {
				names, _ := eventsOf(t, w.Body.String())
				valid = ends.MatchString(names)
			}
			if held := s.Stats().HeldBlocks; !valid || held > 0 {
				t.Errorf("%s answered %d %s, and holds %d blocks", path, w.Code, w.Body, held)
			}
		}
	})
}
