package engine_test

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	openai "github.com/sashabaranov/go-openai"

	"github.com/tmbench/tmbench/engine"
)

func TestHealthAndModels(t *testing.T) {
	s := start(t, nil)
	if status, _ := s.fetch(http.MethodGet, "/health", ""); status != http.StatusOK {
		t.Errorf("/health answered %d", status)
	}
	list, err := s.ListModels(t.Context())
	if err != nil || len(list.Models) != 1 || list.Models[0].ID != "builtin" || list.Models[0].OwnedBy != "tmbench" {
		t.Errorf("got %+v and error %v", list.Models, err)
	}
	_, body := s.fetch(http.MethodGet, "/v1/models", "")
	for _, want := range []string{`"max_model_len":32768`, "seeded random weights"} {
		if !strings.Contains(body, want) {
			t.Errorf("%s lacks %s", body, want)
		}
	}
}

func TestStreamedChatEqualsWhole(t *testing.T) {
	s := start(t, nil)
	req := openai.ChatCompletionRequest{Model: "builtin", Messages: []openai.ChatCompletionMessage{user(words(1, 20))}, MaxCompletionTokens: 9}
	whole, err := s.CreateChatCompletion(t.Context(), req)
	if err != nil {
		t.Fatal(err)
	}
	req.StreamOptions = &openai.StreamOptions{IncludeUsage: true}
	stream, err := s.CreateChatCompletionStream(t.Context(), req)
	if err != nil {
		t.Fatal(err)
	}
	defer stream.Close()
	var got openai.ChatCompletionChoice
	var usage *openai.Usage
	for {
		chunk, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			t.Fatal(err)
		}
		usage = chunk.Usage
		for _, c := range chunk.Choices {
			got.Message.Role += c.Delta.Role
			got.Message.Content += c.Delta.Content
			got.FinishReason += c.FinishReason
		}
	}
	if diff := cmp.Diff(whole.Choices[0], got); diff != "" {
		t.Error(diff)
	}
	want := &openai.Usage{PromptTokens: 23, CompletionTokens: 9, TotalTokens: 32, PromptTokensDetails: &openai.PromptTokensDetails{CachedTokens: 16}}
	if diff := cmp.Diff(want, usage); diff != "" {
		t.Error(diff)
	}
}

func TestStreamFormat(t *testing.T) {
	s := start(t, nil)
	const options = `"max_tokens": 2, "ignore_eos": true, "stream": true`
	varying := regexp.MustCompile(`"id":"[^"]+",|"created":\d+,"model":"builtin",`)
	word := regexp.MustCompile(`" [a-z]+"`)
	for _, c := range []struct{ path, body, want string }{
		{"/v1/chat/completions", `{"messages": [{"role": "user", "content": "Hi"}], "stream_options": {"include_usage": true}, ` + options + `}`, `
data: {"object":"chat.completion.chunk","choices":[{"index":0,"delta":{"role":"assistant","content":""},"finish_reason":null}]}
data: {"object":"chat.completion.chunk","choices":[{"index":0,"delta":{"content":WORD},"finish_reason":null}]}
data: {"object":"chat.completion.chunk","choices":[{"index":0,"delta":{"content":WORD},"finish_reason":null}]}
data: {"object":"chat.completion.chunk","choices":[{"index":0,"delta":{"content":""},"finish_reason":"length"}]}
data: {"object":"chat.completion.chunk","choices":[],"usage":{"prompt_tokens":4,"completion_tokens":2,"total_tokens":6,"prompt_tokens_details":{"audio_tokens":0,"cached_tokens":0}}}
data: [DONE]
`},
		{"/v1/completions", `{"prompt": [""], "n": 1, "stop": [], "top_p": 0.9, "logprobs": null, ` + options + `}`, `
data: {"object":"text_completion","choices":[{"index":0,"text":WORD,"finish_reason":null}]}
data: {"object":"text_completion","choices":[{"index":0,"text":WORD,"finish_reason":null}]}
data: {"object":"text_completion","choices":[{"index":0,"text":"","finish_reason":"length"}]}
data: [DONE]
`},
	} {
		_, got := s.fetch(http.MethodPost, c.path, c.body)
		got = word.ReplaceAllString(varying.ReplaceAllString(got, ""), "WORD")
		if diff := cmp.Diff(strings.ReplaceAll(c.want[1:], "\n", "\n\n"), got); diff != "" {
			t.Errorf("%s: %s", c.path, diff)
		}
	}
}

func TestSeedFixesASampledReply(t *testing.T) {
	s := start(t, nil)
	reply := func(seed int) string {
		resp, err := s.CreateCompletion(t.Context(), openai.CompletionRequest{Prompt: "Once", Temperature: 1, Seed: &seed})
		if err != nil {
			t.Fatal(err)
		}
		return resp.Choices[0].Text
	}
	if first, again, other := reply(1), reply(1), reply(2); first != again || first == other {
		t.Errorf("seeds 1, 1 and 2 gave %q, %q and %q", first, again, other)
	}
}

func TestErrors(t *testing.T) {
	const chat, completions = "POST /v1/chat/completions", "POST /v1/completions"
	s := start(t, func(s *engine.Settings) { s.Context = 100 })
	small := start(t, func(s *engine.Settings) { s.CacheTokens = 70 })
	for _, c := range []struct {
		server        server
		route, body   string
		status        int
		code, message string
	}{
		{s, "GET /v2", "", 404, "unknown_url", "/v2"},
		{s, "GET /v1/completions", "", 405, "method_not_allowed", "takes POST"},
		{s, chat, `{"model": "gpt"}`, 404, "model_not_found", `"gpt".*"builtin"`},
		{s, chat, `{"messages": [`, 400, "invalid_json", "JSON"},
		{s, chat, `[]`, 400, "invalid_value", "the body cannot be a JSON array"},
		{s, chat, strings.Repeat(" ", 8<<20+1), 413, "request_too_large", "8 MiB"},
		{s, chat, `{}`, 400, "invalid_value", "messages"},
		{s, chat, `{"messages": [{"role": "robot"}]}`, 400, "invalid_value", `messages\[0\].*robot`},
		{s, chat, `{"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}`, 400, "invalid_value", "only text"},
		{s, chat, `{"messages": [{"role": "user"}], "tools": [null]}`, 400, "invalid_value", `tools\[0\]`},
		{s, chat, `{"n": "two"}`, 400, "invalid_value", "^n cannot be a JSON string"},
		{s, chat, `{"tool_choice": {"type": "function"}}`, 400, "unsupported_parameter", "tool_choice"},
		{s, completions, `{"prompt": ["a", "b"]}`, 400, "invalid_value", "prompt"},
		{s, completions, `{"prompt": "a", "max_tokens": 0}`, 400, "invalid_value", "max_tokens"},
		{s, completions, `{"prompt": "a", "temperature": -1}`, 400, "invalid_value", "temperature"},
		{s, completions, `{"prompt": "a", "stop": [1]}`, 400, "invalid_value", "^stop cannot be a JSON number"},
		{s, completions, `{"stop": "` + words(1, 300) + `"}`, 400, "invalid_value", "^stop .*1024 bytes"},
		{s, completions, `{"cache_salt": "` + words(1, 300) + `"}`, 400, "invalid_value", "^cache_salt"},
		{s, completions, `{"prompt": "", "add_special_tokens": false}`, 400, "invalid_value", "no tokens"},
		{s, completions, `{"prompt": "a", "min_tokens": 3, "max_tokens": 2}`, 400, "invalid_value", "^min_tokens"},
		{s, completions, `{"prompt": "a", "top_k": -2}`, 400, "invalid_value", "^top_k"},
		{s, "POST /tokenize", `{}`, 400, "invalid_value", "^prompt"},
		{s, completions, `{"prompt": "a", "temperature": 1, "top_p": 1.5}`, 400, "invalid_value", "top_p"},
		{s, completions, `{"prompt": "a", "max_tokens": 99, "stream": true}`, 400, "context_length_exceeded", "100 tokens.* 101: 2 in the prompt and 99"},
		{s, completions, `{"prompt": "a", "max_tokens": 9223372036854775807}`, 400, "context_length_exceeded", "100 tokens"},
		{s, completions, `{"prompt": "` + words(1, 99) + `"}`, 400, "context_length_exceeded", "100 in the prompt"},
		{small, completions, `{"prompt": "a", "max_tokens": 63}`, 400, "context_length_exceeded", "--cache-tokens.* 64 tokens"},
	} {
		method, path, _ := strings.Cut(c.route, " ")
		status, body := c.server.fetch(method, path, c.body)
		var got openai.ErrorResponse
		if err := json.Unmarshal([]byte(body), &got); err != nil || got.Error == nil || status != c.status || got.Error.Code != c.code ||
			got.Error.Type != "invalid_request_error" || !regexp.MustCompile(c.message).MatchString(got.Error.Message) {
			t.Errorf("%s %.60s: got %d %s, want %d %s matching %s", c.route, c.body, status, body, c.status, c.code, c.message)
		}
	}
}
