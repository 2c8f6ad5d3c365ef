package engine_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	openai "github.com/sashabaranov/go-openai"

	"github.com/tmbench/tmbench/engine"
)

// completeWith runs a completion with more fields than go-openai has.
func (s server) completeWith(prompt, fields string) (resp openai.CompletionResponse) {
	s.t.Helper()
	status, body := s.fetch(http.MethodPost, "/v1/completions", fmt.Sprintf(`{"prompt": %q, %s}`, prompt, fields))
	if err := json.Unmarshal([]byte(body), &resp); err != nil || status != http.StatusOK {
		s.t.Fatalf("got %d %s", status, body)
	}
	return resp
}

// metric sums the series of a name.
func (s server) metric(name string) (sum float64) {
	s.t.Helper()
	_, page := s.fetch(http.MethodGet, "/metrics", "")
	series := regexp.MustCompile(`(?m)^`+name+`\{.*model_name="builtin".*\} (\S+)$`).FindAllStringSubmatch(page, -1)
	if series == nil {
		s.t.Fatalf("no %s in\n%s", name, page)
	}
	for _, match := range series {
		value, _ := strconv.ParseFloat(match[1], 64)
		sum += value
	}
	return sum
}

func TestEachCutOffCanMakeSamplingGreedy(t *testing.T) {
	s := start(t, nil)
	text := func(fields string) string { return s.completeWith("Once", fields).Choices[0].Text }
	greedy := text(`"temperature": 0`)
	for _, cut := range []string{`"top_k": 1`, `"top_p": 0.0001`, `"top_p": 0`, `"min_p": 1`, `"top_k": -1`} {
		if got := text(`"temperature": 2, "seed": 1, ` + cut); (got == greedy) == (cut == `"top_k": -1`) {
			t.Errorf("%s gave %q, and greedy %q", cut, got, greedy)
		}
	}
}

func TestSaltsAndResetKeepAPromptCold(t *testing.T) {
	s := start(t, nil)
	for i, step := range []struct {
		salt   string
		reset  bool
		cached int
	}{{"", false, 0}, {"a", false, 0}, {"b", false, 0}, {"a", false, 32}, {"", false, 32}, {"a", true, 0}, {"", false, 0}} {
		if step.reset {
			if _, body := s.fetch(http.MethodPost, "/reset_prefix_cache", ""); body != `{"success":true}`+"\n" {
				t.Errorf("the reset answered %s", body)
			}
		}
		if got := s.completeWith(words(1, 40), `"cache_salt": "`+step.salt+`"`).Usage.PromptTokensDetails.CachedTokens; got != step.cached {
			t.Errorf("request %d: %d tokens cached, want %d", i, got, step.cached)
		}
	}
}

func TestTokenizeCountsAsUsageDoes(t *testing.T) {
	s := start(t, nil)
	for path, body := range map[string]string{
		"/v1/completions":      `{"prompt": "Count these, please", "max_tokens": 1}`,
		"/v1/chat/completions": `{"messages": [{"role": "user", "content": "Hi"}], "tools": [{"a": 1}], "max_tokens": 1}`,
	} {
		var got struct {
			Count  int
			Tokens []uint64
			Usage  openai.Usage
		}
		for _, route := range []string{"/tokenize", path} {
			_, answer := s.fetch(http.MethodPost, route, body)
			if err := json.Unmarshal([]byte(answer), &got); err != nil {
				t.Fatal(err)
			}
		}
		if got.Count == 0 || got.Count != len(got.Tokens) || got.Count != got.Usage.PromptTokens {
			t.Errorf("%s: %+v", path, got)
		}
	}
}

func TestMetricsCountWhatWasServed(t *testing.T) {
	s := start(t, func(s *engine.Settings) { s.CacheTokens = 64 })
	for _, seed := range []uint64{1, 1, 2} { // the last needs one of the first's two full blocks
		s.completeWith(words(seed, 39), `"max_tokens": 3, "ignore_eos": true`)
	}
	for name, want := range map[string]float64{
		"vllm:prefix_cache_queries_total": 120, "vllm:prefix_cache_hits_total": 32,
		"vllm:prompt_tokens_total": 120, "vllm:generation_tokens_total": 9, "vllm:request_success_total": 3,
		"vllm:num_requests_running": 0, "vllm:num_requests_waiting": 0, "vllm:kv_cache_usage_perc": 0,
		"vllm:num_preemptions_total": 0, "tmbench:kv_evicted_blocks_total": 1,
		"vllm:request_queue_time_seconds_count": 3, "vllm:time_to_first_token_seconds_count": 3,
		"vllm:inter_token_latency_seconds_count": 6, "vllm:request_prompt_tokens_sum": 120,
	} {
		if got := s.metric(name); got != want {
			t.Errorf("%s is %v, want %v", name, got, want)
		}
	}
}

func TestFullQueueAnswers429(t *testing.T) {
	s := start(t, func(s *engine.Settings) { s.MaxBatch, s.MaxQueue = 1, 0 })
	defer s.endless().Close()
	if status, body := s.fetch(http.MethodPost, "/v1/completions", `{"prompt": "a", "stream": true}`); status != http.StatusTooManyRequests || !strings.Contains(body, `"code":"queue_full"`) {
		t.Errorf("got %d %s", status, body)
	}
	if running, used := s.metric("vllm:num_requests_running"), s.metric("vllm:kv_cache_usage_perc"); running != 1 || used <= 0 {
		t.Errorf("%v running in %v of the cache", running, used)
	}
}

func TestKeyGuardsAllButHealthAndMetrics(t *testing.T) {
	s := start(t, func(s *engine.Settings) { s.APIKey = "sesame" })
	for route, want := range map[string]int{
		"GET /health": 200, "GET /metrics": 200, "GET /v1/models": 401, "POST /v1/completions": 401,
		"POST /v1/chat/completions": 401, "POST /tokenize": 401, "POST /reset_prefix_cache": 401,
	} {
		method, path, _ := strings.Cut(route, " ")
		if status, _ := s.fetch(method, path, ""); status != want {
			t.Errorf("%s answered %d, want %d", route, status, want)
		}
	}
	for _, key := range []string{"sesame", "sesam", "sesame2"} {
		config := openai.DefaultConfig(key)
		config.BaseURL, config.HTTPClient = s.url+"/v1", s.http
		if _, err := openai.NewClientWithConfig(config).ListModels(t.Context()); (err == nil) != (key == "sesame") {
			t.Errorf("%s: got %v", key, err)
		}
	}
}

// The endless stream holds the only place in the batch, so the other request is
// still waiting when the drain begins.
func TestDrainAnswersWhatWasAccepted(t *testing.T) {
	s := start(t, func(s *engine.Settings) { s.MaxBatch = 1 })
	first := s.endless()
	_, second := s.send(http.MethodPost, "/v1/completions", `{"prompt": "a", "stream": true}`)
	defer second.Close()
	var draining sync.WaitGroup
	draining.Go(func() {
		s.drain(t.Context())
		s.stop()
	})
	for ; ; time.Sleep(time.Millisecond) {
		conn, err := net.Dial("tcp", strings.TrimPrefix(s.url, "http://"))
		if err != nil {
			break
		}
		conn.Close()
	}
	first.Close()
	if rest, err := io.ReadAll(second); !strings.HasSuffix(string(rest), "data: [DONE]\n\n") {
		t.Errorf("the stream ended on %q with error %v", rest, err)
	}
	draining.Wait()
}

func TestAConfigAloneIsServedWithDummyWeights(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "config.json"), []byte(`{
		"model_type": "llama", "architectures": ["LlamaForCausalLM"], "num_hidden_layers": 2, "hidden_size": 64, "intermediate_size": 128,
		"num_attention_heads": 2, "num_key_value_heads": 1, "vocab_size": 1024, "max_position_embeddings": 200, "eos_token_id": [1, 2]}`), 0o600); err != nil {
		t.Fatal(err)
	}
	settings := engine.DefaultSettings()
	settings.Model = dir
	if _, err := engine.New(t.Context(), settings, io.Discard); err == nil || !strings.HasPrefix(err.Error(), "--model "+dir) {
		t.Errorf("without weights or a tokenizer: got %v", err)
	}

	s := start(t, func(s *engine.Settings) { s.Model, s.LoadFormat = dir, "dummy" })
	if _, list := s.fetch(http.MethodGet, "/v1/models", ""); !strings.Contains(list, "2-layer model of width 64 with seeded random weights") || !strings.Contains(list, ":200") {
		t.Errorf("the list is %s", list)
	}
	if text := s.completeWith("Any words at all", `"max_tokens": 9, "ignore_eos": true`).Choices[0].Text; len(strings.Fields(text)) != 9 {
		t.Errorf("the reply is %q", text)
	}
}
