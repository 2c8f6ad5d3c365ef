package engine_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"strings"
	"testing"

	openai "github.com/sashabaranov/go-openai"
	"go.uber.org/goleak"

	"github.com/tmbench/tmbench/engine"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// server is an engine on loopback, which ends with its test.
type server struct {
	*openai.Client
	t     testing.TB
	url   string
	http  *http.Client
	stop  context.CancelFunc
	drain func(context.Context)
}

func start(t testing.TB, change func(*engine.Settings)) server {
	t.Helper()
	settings := engine.DefaultSettings()
	settings.Backend = "cpu" // whose replies are the same bits in any batch
	if change != nil {
		change(&settings)
	}
	e, err := engine.New(t.Context(), settings, io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	return serve(t, e)
}

func serve(t testing.TB, e *engine.Engine) server {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(context.Background())
	served := make(chan error)
	go func() { served <- e.Serve(ctx, listener) }()

	s := server{t: t, url: "http://" + listener.Addr().String(), http: &http.Client{Transport: &http.Transport{}}, stop: stop, drain: e.Drain}
	config := openai.DefaultConfig("")
	config.BaseURL, config.HTTPClient = s.url+"/v1", s.http
	s.Client = openai.NewClientWithConfig(config)
	t.Cleanup(func() {
		s.http.CloseIdleConnections()
		stop()
		if err := errors.Join(<-served, e.Close()); err != nil {
			t.Error(err)
		}
	})
	return s
}

// send returns as soon as the headers have come.
func (s server) send(method, path, body string) (int, io.ReadCloser) {
	s.t.Helper()
	req, err := http.NewRequestWithContext(s.t.Context(), method, s.url+path, strings.NewReader(body))
	if err != nil {
		s.t.Fatal(err)
	}
	resp, err := s.http.Do(req)
	if err != nil {
		s.t.Fatal(err)
	}
	return resp.StatusCode, resp.Body
}

func (s server) fetch(method, path, body string) (int, string) {
	s.t.Helper()
	status, reply := s.send(method, path, body)
	defer reply.Close()
	text, err := io.ReadAll(reply)
	if err != nil {
		s.t.Fatal(err)
	}
	return status, string(text)
}

// complete may be called from any goroutine.
func (s server) complete(prompt string, maxTokens int) (text string, cached int) {
	s.t.Helper()
	resp, err := s.CreateCompletion(s.t.Context(), openai.CompletionRequest{Model: "builtin", Prompt: prompt, MaxTokens: maxTokens})
	if err != nil {
		s.t.Error(err)
		return "", 0
	}
	return resp.Choices[0].Text, resp.Usage.PromptTokensDetails.CachedTokens
}

// endless starts a stream that would fill the default context.
func (s server) endless() io.ReadCloser {
	_, body := s.send(http.MethodPost, "/v1/completions", `{"prompt": "go", "max_tokens": 32766, "ignore_eos": true, "stream": true}`)
	if _, err := body.Read(make([]byte, 1)); err != nil {
		s.t.Fatal(err)
	}
	return body
}

// words returns text of n tokens.
func words(seed uint64, n int) string {
	r := rand.New(rand.NewPCG(seed, 0))
	var text strings.Builder
	for range n {
		fmt.Fprintf(&text, " %c%c%c%c", 'a'+r.IntN(26), 'a'+r.IntN(26), 'a'+r.IntN(26), 'a'+r.IntN(26))
	}
	return text.String()
}

func user(text string) openai.ChatCompletionMessage {
	return openai.ChatCompletionMessage{Role: openai.ChatMessageRoleUser, Content: text}
}

func TestLongHeadersAreRefused(t *testing.T) {
	s := start(t, nil)
	for size, want := range map[int]int{7 << 10: http.StatusOK, 16 << 10: http.StatusRequestHeaderFieldsTooLarge} {
		if got, _ := s.fetch(http.MethodGet, "/health?"+strings.Repeat("a", size), ""); got != want {
			t.Errorf("%d bytes got %d, want %d", size, got, want)
		}
	}
}
