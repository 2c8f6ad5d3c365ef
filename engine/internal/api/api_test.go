package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	openai "github.com/sashabaranov/go-openai"

	"github.com/tmbench/tmbench/engine/eviction"
	"github.com/tmbench/tmbench/engine/internal/backend"
	"github.com/tmbench/tmbench/engine/internal/scheduler"
	"github.com/tmbench/tmbench/engine/internal/tokenizer"
)

const eos = 256

// parrot is a tokenizer with a token for each byte, whose every chat is one
// token, and a back end that answers such a prompt with its script.
type parrot struct {
	script string
	pace   time.Duration
}

func (parrot) Encode(text string, _ bool) (ids []int) {
	for _, b := range []byte(text) {
		ids = append(ids, int(b))
	}
	return ids
}

func (parrot) Bytes(id int) []byte                          { return []byte{byte(id)} }
func (parrot) Chat(_, _, _ json.RawMessage) (string, error) { return ">", nil }
func (parrot) Close() error                                 { return nil }

func (p parrot) Step(batch []backend.Segment) (next []backend.Token, _ error) {
	time.Sleep(p.pace)
	for _, s := range batch {
		switch at := s.Position + len(s.Tokens) - 1; {
		case s.Sampling == nil:
		case at < len(p.script):
			next = append(next, backend.Token(p.script[at]))
		case s.Sampling.IgnoreEOS:
			next = append(next, '.')
		default:
			next = append(next, eos)
		}
	}
	return next, nil
}

func (p parrot) serve(t testing.TB) (http.Handler, *scheduler.Scheduler) {
	lru, _ := eviction.New[backend.Block](eviction.LRU, 0)
	s := scheduler.New(p, scheduler.Settings{
		Eviction: lru,
		Pool:     backend.Pool{Blocks: 64, BlockTokens: 16}, PrefixCache: true, MaxBatch: 4, PrefillChunk: 64, EOS: []int{eos},
	})
	ctx, stop := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- s.Run(ctx) }()
	t.Cleanup(func() { stop(); <-done })
	return Handler(Model{Name: `a "b"\`, Context: 1024, Tokenizer: tokenizer.Pretrained(p), Scheduler: s}, ""), s
}

func (p parrot) client(t *testing.T) *openai.Client {
	handler, _ := p.serve(t)
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	config := openai.DefaultConfig("")
	config.BaseURL = server.URL + "/v1"
	return openai.NewClientWithConfig(config)
}

// answer is what a client makes of a reply.
type answer struct {
	Text   string
	Calls  []openai.FunctionCall
	Reason openai.FinishReason
	Tokens int
}

func ask(t *testing.T, client *openai.Client, req openai.ChatCompletionRequest) (whole, streamed answer) {
	t.Helper()
	resp, err := client.CreateChatCompletion(t.Context(), req)
	if err != nil {
		t.Fatal(err)
	}
	whole = answer{Text: resp.Choices[0].Message.Content, Reason: resp.Choices[0].FinishReason, Tokens: resp.Usage.CompletionTokens}
	for _, call := range resp.Choices[0].Message.ToolCalls {
		whole.Calls = append(whole.Calls, call.Function)
	}

	req.StreamOptions = &openai.StreamOptions{IncludeUsage: true}
	stream, err := client.CreateChatCompletionStream(t.Context(), req)
	if err != nil {
		t.Fatal(err)
	}
	defer stream.Close()
	for {
		chunk, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return whole, streamed
		} else if err != nil {
			t.Fatal(err)
		}
		if chunk.Usage != nil {
			streamed.Tokens = chunk.Usage.CompletionTokens
		}
		for _, c := range chunk.Choices {
			streamed.Text += c.Delta.Content
			streamed.Reason += c.FinishReason
			for _, call := range c.Delta.ToolCalls {
				if last := len(streamed.Calls) - 1; call.Index != nil && *call.Index == last && call.ID+call.Function.Name == "" {
					streamed.Calls[last].Arguments += call.Function.Arguments
					continue
				}
				if call.Index == nil || *call.Index != len(streamed.Calls) || len(call.ID) != 9 {
					t.Errorf("call %d is %+v", len(streamed.Calls), call)
				}
				streamed.Calls = append(streamed.Calls, call.Function)
			}
		}
	}
}

func TestRepliesAsGoOpenAIReadsThem(t *testing.T) {
	const one = `<tool_call>{"name": "f", "arguments": {"city": "Köln"}}`
	const two = "So." + one + "</tool_call>\n" + one + "</tool_call>"
	call := openai.FunctionCall{Name: "f", Arguments: `{"city": "Köln"}`}
	tools := []openai.Tool{{Type: "function", Function: &openai.FunctionDefinition{Name: "f"}}}
	type chat = openai.ChatCompletionRequest
	for name, c := range map[string]struct {
		script  string
		request chat
		want    answer
	}{
		"characters":     {"é日🙂", chat{}, answer{"é日🙂", nil, "stop", 9}},
		"cut character":  {"a日", chat{MaxTokens: 2}, answer{"a\ufffd", nil, "length", 2}},
		"stop":           {"one, two, three", chat{Stop: []string{"thx", ", t"}}, answer{"one", nil, "stop", 6}},
		"unmet stop":     {"one, t", chat{Stop: []string{"two"}}, answer{"one, t", nil, "stop", 6}},
		"calls":          {two, chat{Tools: tools}, answer{"So.", []openai.FunctionCall{call, call}, "tool_calls", len(two)}},
		"one call":       {two, chat{Tools: tools, ParallelToolCalls: false}, answer{"So.", []openai.FunctionCall{call}, "tool_calls", 3 + len(one)}},
		"cut call":       {one, chat{Tools: tools, MaxTokens: 20}, answer{one[:20], nil, "length", 20}},
		"no tools":       {one, chat{}, answer{one, nil, "stop", len(one)}},
		"tools disabled": {one, chat{Tools: tools, ToolChoice: "none"}, answer{one, nil, "stop", len(one)}},
	} {
		t.Run(name, func(t *testing.T) {
			c.request.Messages = []openai.ChatCompletionMessage{{Role: "user", Content: "Hi"}}
			whole, streamed := ask(t, parrot{script: c.script}.client(t), c.request)
			if diff := cmp.Diff([]answer{c.want, c.want}, []answer{whole, streamed}); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func post(h http.Handler, path, body string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequest(http.MethodPost, path, strings.NewReader(body)))
	return w
}

func TestMinTokensPutsOffEveryEnd(t *testing.T) {
	handler, _ := parrot{script: "a;b;c"}.serve(t)
	for fields, want := range map[string]string{
		`"min_tokens": 7`:                     "a;b;c..",
		`"min_tokens": 20`:                    "a;b;c...............",
		`"min_tokens": 2, "stop": ";"`:        "a;b",
		`"ignore_eos": true, "max_tokens": 6`: "a;b;c.",
	} {
		if got := post(handler, "/v1/completions", `{"prompt": ">", `+fields+`}`).Body.String(); !strings.Contains(got, `"text":"`+want+`"`) {
			t.Errorf("%s: got %s, want %s", fields, got, want)
		}
	}
}

// pipeListener has no buffers, so a client that does not read blocks the next write.
type pipeListener chan net.Conn

func (l pipeListener) Close() error { close(l); return nil }
func (pipeListener) Addr() net.Addr { return &net.UnixAddr{} }
func (l pipeListener) Accept() (net.Conn, error) {
	if conn, ok := <-l; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func TestClientThatStopsReadingSlowsNoOneAndIsDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		handler, s := parrot{pace: time.Second}.serve(t)
		listener, server := make(pipeListener), &http.Server{Handler: handler}
		go func() { _ = server.Serve(listener) }()
		defer server.Close()
		client, conn := net.Pipe()
		defer client.Close()
		listener <- conn
		const body = `{"prompt": ">", "max_tokens": 1000, "ignore_eos": true, "stream": true}`
		fmt.Fprintf(client, "POST /v1/completions HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n%s", len(body), body)
		time.Sleep(1500 * time.Millisecond)

		began := time.Now()
		post(handler, "/v1/completions", `{"prompt": ">", "max_tokens": 5, "ignore_eos": true}`)
		if took, running := time.Since(began), s.Stats().Running; took > 6*time.Second || running != 1 {
			t.Errorf("five steps took %v beside %d stalled requests", took, running)
		}
		time.Sleep(clientTimeout)
		if stats := s.Stats(); stats.Running+stats.HeldBlocks > 0 {
			t.Errorf("the stalled request is still served: %+v", stats)
		}
	})
}

func FuzzRequest(f *testing.F) {
	for _, body := range []string{
		`{"prompt": ["é"], "stop": ["", "b"], "top_p": 0, "top_k": -1, "seed": -1, "min_tokens": 3, "cache_salt": "s"}`,
		`{"prompt": "", "stop": null, "add_special_tokens": false, "logprobs": {}, "tool_choice": []}`,
		`{"messages": [{"role": "user", "content": [{"type": "text"}]}], "tools": [{"function": {"name": "f"}}], "stream": true}`,
		`{"messages": [{"role": "assistant", "tool_calls": [{"function": {"arguments": "{"}}]}, null], "max_tokens": 1e3}`,
		`{"prompt": "a", "min_tokens": 9223372036854775807, "stop": 1}`, `null`, `{"n":`,
		`{"prompt": [[1, 2e3, null]]}`, `{"prompt": [[], "a"]}`, `{"prompt": [18446744073709551615]}`, `{"prompt": []}`,
		`{"messages": [{"role": "user"}], "tools": [{"function": {"name": "f"}}, {"function": {"name": "g"}}], "tool_choice": "required", "chat_template_kwargs": {}}`,
	} {
		f.Add(body)
	}
	handler, s := parrot{script: `a<tool_call>{"name": "f"}`}.serve(f)
	f.Fuzz(func(t *testing.T, body string) {
		for _, path := range []string{"/v1/chat/completions", "/v1/completions", "/tokenize"} {
			w := post(handler, path, body)
			var refusal openai.ErrorResponse
			valid := json.Unmarshal(w.Body.Bytes(), &refusal) == nil
			if w.Code == http.StatusOK {
				valid = valid && refusal.Error == nil || strings.HasSuffix(w.Body.String(), "data: [DONE]\n\n")
			} else {
				valid = valid && w.Code/100 == 4 && refusal.Error != nil && refusal.Error.Message != ""
			}
			if held := s.Stats().HeldBlocks; !valid || held > 0 {
				t.Errorf("%s answered %d %s, and holds %d blocks", path, w.Code, w.Body, held)
			}
		}
	})
}
