package engine_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/buger/jsonparser"

	"github.com/tmbench/tmbench/engine"
)

const (
	smallShape = `"num_hidden_layers": 2, "hidden_size": 64, "intermediate_size": 64, "num_attention_heads": 4, "vocab_size": 512,
		"max_position_embeddings": 512, "num_experts_per_tok": 2`
	mixtral  = `{"model_type": "mixtral", "num_key_value_heads": 2, "num_local_experts": 4, ` + smallShape + `}`
	deepSeek = `{"model_type": "deepseek_v3", "kv_lora_rank": 48, "q_lora_rank": 32, "qk_nope_head_dim": 16, "qk_rope_head_dim": 16,
		"v_head_dim": 16, "n_routed_experts": 8, "n_group": 2, "topk_group": 1, "moe_intermediate_size": 16, "first_k_dense_replace": 0, ` + smallShape + `}`

	deepSeekBlockBytes = 16 * 2 * (48 + 16) * 2
)

// withConfig serves a config.json with dummy weights.
func withConfig(t *testing.T, config string, more ...func(*engine.Settings)) func(*engine.Settings) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "config.json"), []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	return func(s *engine.Settings) {
		s.Model, s.LoadFormat = dir, "dummy"
		for _, change := range more {
			change(s)
		}
	}
}

// turn sends a session's prompt, of two full blocks and a little more.
func (s server) turn(session uint64) (text string, cached int64) {
	s.t.Helper()
	status, reply := s.fetch(http.MethodPost, "/v1/completions",
		fmt.Sprintf(`{"prompt": %q, "max_tokens": 8, "ignore_eos": true, "prompt_cache_key": "%d"}`, words(session, 34), session))
	text, err := jsonparser.GetString([]byte(reply), "choices", "[0]", "text")
	if err != nil {
		s.t.Fatalf("status %d: %s", status, reply)
	}
	cached, _ = jsonparser.GetInt([]byte(reply), "usage", "prompt_tokens_details", "cached_tokens")
	return text, cached
}

func TestLatentsGiveTheColdReplyWhereverTheyHaveBeen(t *testing.T) {
	var want []string
	cold := start(t, withConfig(t, deepSeek, func(s *engine.Settings) { s.NoPrefixCache = true }))
	for session := range uint64(4) {
		text, _ := cold.turn(session)
		want = append(want, text)
	}
	if want[0] == want[1] {
		t.Fatalf("the reply is %q whatever the prompt", want[0])
	}
	converse := func(s server, sessions ...uint64) (cached int64) {
		s.t.Helper()
		for _, session := range sessions {
			text, n := s.turn(session)
			if text != want[session] {
				s.t.Errorf("session %d got %q, want %q", session, text, want[session])
			}
			cached += n
		}
		return cached
	}

	t.Run("the device, the host and the disk", func(t *testing.T) {
		// The device holds one prompt, and the host one more.
		s := start(t, withConfig(t, deepSeek, onDisk(t.TempDir()), func(s *engine.Settings) { s.CacheTokens, s.HostCache = 48, 4*deepSeekBlockBytes }))
		converse(s, 0, 1, 2, 3, 3, 2, 0)
		for _, tier := range []string{`"device"`, `"host"`, `"disk"`} {
			if hits := s.series("tmbench:cache_hit_tokens_total", tier); hits != 32 {
				t.Errorf("%g tokens came from %s, want 32", hits, tier)
			}
		}
	})
	dir := t.TempDir()
	for _, wantCached := range []int64{0, 32} {
		t.Run("a restart", func(t *testing.T) {
			if cached := converse(start(t, withConfig(t, deepSeek, onDisk(dir))), 0); cached != wantCached {
				t.Errorf("%d tokens were cached, want %d", cached, wantCached)
			}
		})
	}
	t.Run("a prefill process", func(t *testing.T) {
		s := startPair(t, withConfig(t, deepSeek))
		converse(s, 0, 1)
		if sent := s.series("tmbench:kv_transfer_bytes_total", `"decode"`); sent != 6*deepSeekBlockBytes {
			t.Errorf("%g bytes were sent for two prompts of three blocks", sent)
		}
	})
	t.Run("migration", func(t *testing.T) {
		s := start(t, withConfig(t, deepSeek, func(s *engine.Settings) { s.CacheTokens, s.HostCache, s.Migrate, s.Restore = 96, 1<<20, true, "swap" }))
		// Blocks move when a session is due, so this goes on until some have come up.
		for round := 0; s.series("tmbench:cache_migrated_blocks_total", `"up"`) == 0; round++ {
			if round == 1000 {
				t.Fatal("no block has come up")
			}
			converse(s, 0, 1, 2, 3)
			time.Sleep(20 * time.Millisecond)
		}
		if cached := converse(s, 0, 1, 2, 3); cached != 4*32 {
			t.Errorf("%d tokens were cached, want %d", cached, 4*32)
		}
	})
}

func TestExpertsAndLatentsAreRefusedOnTheGPUOrPassItOver(t *testing.T) {
	for config, want := range map[string]string{mixtral: "(MoE) has no CUDA kernels", deepSeek: "(MLA) has no CUDA kernels"} {
		_, _, err := startOn(t, interpreter(300), nil, withConfig(t, config, func(s *engine.Settings) { s.Backend = "cuda" }))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		e, said, err := startOn(t, interpreter(300), nil, withConfig(t, config))
		if err != nil {
			t.Fatal(err)
		}
		if !strings.Contains(e.String(), "on the CPU") || !strings.Contains(said, want) {
			t.Errorf("the engine is %q, and said %q", e, said)
		}
		serve(t, e).turn(0)
	}
}

func TestNarrowerKVIsRefusedForLatentsBeforeTheWeightsAreRead(t *testing.T) {
	for _, dtype := range []string{"fp8", "fp4"} {
		_, _, err := startOn(t, interpreter(300), nil, withConfig(t, deepSeek, func(s *engine.Settings) { s.KVDtype, s.LoadFormat = dtype, "auto" }))
		if err == nil || !strings.Contains(err.Error(), "(MLA) keeps its cache only in bf16; leave out --kv-dtype") {
			t.Errorf("%s: got %v", dtype, err)
		}
	}
}
