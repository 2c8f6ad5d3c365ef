package engine_test

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	openai "github.com/sashabaranov/go-openai"

	"github.com/tmbench/tmbench/engine"
)

func TestRepliesAreTheSameColdCachedBatchedAndPreempted(t *testing.T) {
	const replyTokens = 24
	plain := start(t, func(s *engine.Settings) { s.NoPrefixCache, s.Threads = true, 1 })
	want := map[string]string{}
	for seed := range uint64(4) {
		prompt := words(9, 35) + words(seed, 10)
		reply, cached := plain.complete(prompt, replyTokens)
		if cached != 0 {
			t.Errorf("%d tokens cached with no prefix cache", cached)
		}
		want[prompt] = reply
	}
	for name, change := range map[string]func(*engine.Settings){
		"default":     nil,
		"chunked":     func(s *engine.Settings) { s.PrefillChunk, s.BlockTokens, s.Threads = 7, 5, 3 },
		"small cache": func(s *engine.Settings) { s.CacheTokens = 96 },
	} {
		t.Run(name, func(t *testing.T) {
			s := start(t, change)
			var clients sync.WaitGroup
			for prompt, reply := range want {
				clients.Go(func() {
					for range 2 {
						if got, _ := s.complete(prompt, replyTokens); got != reply {
							t.Errorf("got %q, want %q", got, reply)
						}
					}
				})
			}
			clients.Wait()
		})
	}
}

func TestRepliesAreVariedAndDependOnThePrompt(t *testing.T) {
	s := start(t, nil)
	one, _ := s.complete("Red"+words(1, 30), 60)
	other, _ := s.complete("Blue"+words(1, 30), 60)
	reply := strings.Fields(one)
	if distinct := slices.Compact(slices.Sorted(slices.Values(reply))); one == other || 2*len(distinct) <= len(reply) {
		t.Errorf("the replies are %q and %q", one, other)
	}
}

func TestNextTurnHitsThePromptAndTheReply(t *testing.T) {
	s := start(t, func(s *engine.Settings) { s.BlockTokens = 1 })
	req := openai.ChatCompletionRequest{
		Messages:  []openai.ChatCompletionMessage{{Role: "system", Content: words(1, 10)}, user(words(2, 10))},
		Tools:     []openai.Tool{{Type: "function", Function: &openai.FunctionDefinition{Name: "read", Description: words(3, 10)}}},
		MaxTokens: 12,
	}
	want := 0
	for turn := range 3 {
		resp, err := s.CreateChatCompletion(t.Context(), req)
		if err != nil {
			t.Fatal(err)
		}
		if got := resp.Usage.PromptTokensDetails.CachedTokens; got != want {
			t.Errorf("turn %d: %d tokens cached, want %d", turn, got, want)
		}
		want = resp.Usage.TotalTokens
		if resp.Choices[0].FinishReason == openai.FinishReasonLength {
			want-- // the last token was never fed back
		}
		reply := resp.Choices[0].Message
		reply.ToolCalls = []openai.ToolCall{{ID: "call_1", Type: "function", Function: openai.FunctionCall{Name: "read", Arguments: "{}"}}}
		req.Messages = append(req.Messages, reply, openai.ChatCompletionMessage{Role: "tool", ToolCallID: "call_1", Content: words(4, 5)})
	}
}

// The slot is given up with the blocks; package scheduler tests the blocks.
func TestDisconnectEndsTheSequence(t *testing.T) {
	s := start(t, func(s *engine.Settings) { s.MaxBatch, s.BlockTokens, s.CacheTokens = 1, 1, 32768 })
	const prompt = "An old prompt stays cached"
	s.complete(prompt, 1)
	s.endless().Close()
	// Had the stream run to its end, it would have evicted the whole cache.
	if _, cached := s.complete(prompt, 1); cached != 5 {
		t.Errorf("%d tokens cached, want 5", cached)
	}
}

func TestStopFailsStreamsInFlight(t *testing.T) {
	s := start(t, nil)
	body := s.endless()
	defer body.Close()
	s.complete("This is served while the stream goes unread", 3)
	s.stop()
	rest, err := io.ReadAll(body)
	if !strings.HasSuffix(string(rest), `"type":"server_error","code":"engine_unavailable"}}`+"\n\n") {
		t.Errorf("the stream ended on %q with error %v", rest[max(0, len(rest)-200):], err)
	}
}

func TestBadSettingsNameTheirFlag(t *testing.T) {
	for flag, change := range map[string]func(*engine.Settings){
		"--model":         func(s *engine.Settings) { s.Model = "llama" },
		"--backend":       func(s *engine.Settings) { s.Backend = "tpu" },
		"--load-format":   func(s *engine.Settings) { s.LoadFormat = "gguf" },
		"--max-queue":     func(s *engine.Settings) { s.MaxQueue = -1 },
		"--context":       func(s *engine.Settings) { s.Context = 1 },
		"--cache-tokens":  func(s *engine.Settings) { s.CacheTokens = s.BlockTokens - 1 },
		"--block-tokens":  func(s *engine.Settings) { s.BlockTokens = 0 },
		"--max-batch":     func(s *engine.Settings) { s.MaxBatch = 0 },
		"--prefill-chunk": func(s *engine.Settings) { s.PrefillChunk = -1 },
		"--threads":       func(s *engine.Settings) { s.Threads = 0 },
	} {
		settings := engine.DefaultSettings()
		change(&settings)
		if _, err := engine.New(t.Context(), settings, io.Discard); err == nil || !strings.HasPrefix(err.Error(), flag+" ") {
			t.Errorf("%s: got %v", flag, err)
		}
	}
}

// BenchmarkCachedTTFT sends each 2,000-token prompt twice, and reports the median
// time to the first token of each sending.
func BenchmarkCachedTTFT(b *testing.B) {
	s := start(b, nil)
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(engine.DefaultSettings().Threads + 2)) // as `tmbench serve` does
	ttft := func(request string) float64 {
		sent := time.Now()
		status, body := s.send(http.MethodPost, "/v1/completions", request)
		defer body.Close()
		_, err := bufio.NewReader(body).ReadString('\n')
		took := time.Since(sent)
		if err != nil || status != http.StatusOK {
			b.Fatalf("status %d, error %v", status, err)
		}
		_, _ = io.Copy(io.Discard, body) // so that the connection is used again
		return took.Seconds() * 1000
	}
	var cold, cached []float64
	for b.Loop() {
		request := fmt.Sprintf(`{"prompt": %q, "max_tokens": 1, "ignore_eos": true, "stream": true}`, words(uint64(len(cold)), 1999))
		cold = append(cold, ttft(request))
		cached = append(cached, ttft(request))
	}
	slices.Sort(cold)
	slices.Sort(cached)
	median := len(cold) / 2
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(cold[median], "cold-ms")
	b.ReportMetric(cached[median], "cached-ms")
	b.ReportMetric(cached[median]/cold[median], "cached/cold")
}
