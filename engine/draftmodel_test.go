package engine_test

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/tmbench/tmbench/engine"
)

func draftedBy(model string) func(*engine.Settings) {
	return func(s *engine.Settings) { s.DraftModel, s.Speculate, s.SpeculateAlways = model, 3, true }
}

// dummyFolder returns a model for --load-format dummy, with one of package hf's tokenizers.
func dummyFolder(t *testing.T, tokenizer string, layers, vocabulary, context int) string {
	dir := t.TempDir()
	config := fmt.Sprintf(`{"model_type": "llama", "num_hidden_layers": %d, "hidden_size": 64, "intermediate_size": 64,
		"num_attention_heads": 2, "vocab_size": %d, "max_position_embeddings": %d}`, layers, vocabulary, context)
	if err := os.CopyFS(dir, os.DirFS("../internal/hf/testdata/"+tokenizer)); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(dir, "config.json"), []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	return dir
}

// A model that drafts for itself is wrong only where its KV is, or where the reply ends.
func TestADraftModelChangesNoReplyWhereverThePromptsKVCameFrom(t *testing.T) {
	const clients, turns, reply = 3, 3, 12
	for name, c := range map[string]struct {
		start  func(*testing.T, func(*engine.Settings)) server
		change func(*engine.Settings)
	}{
		"fp8":               {change: func(s *engine.Settings) { s.KVDtype = "fp8" }},
		"host memory":       {change: func(s *engine.Settings) { s.CacheTokens, s.HostCache, s.Restore = 128, 1<<20, "swap" }},
		"disk":              {change: onDisk(t.TempDir(), func(s *engine.Settings) { s.CacheTokens = 128 })},
		"a prefill process": {startPair, func(s *engine.Settings) { s.CacheTokens = 128 }},
	} {
		t.Run(name, func(t *testing.T) {
			var settings engine.Settings
			c.change(&settings)
			plain := start(t, func(s *engine.Settings) { s.KVDtype = settings.KVDtype })
			if c.start == nil {
				c.start = func(t *testing.T, change func(*engine.Settings)) server { return start(t, change) }
			}
			drafting := c.start(t, func(s *engine.Settings) {
				c.change(s)
				draftedBy("builtin")(s)
			})
			var group sync.WaitGroup
			for client := range uint64(clients) {
				group.Go(func() {
					history := ""
					for turn := range uint64(turns) {
						history += words(10*client+turn, 20)
						want, _ := plain.complete(history, reply)
						if got, _ := drafting.complete(history, reply); got != want {
							t.Errorf("got %q, want %q", got, want)
						}
						history += want
					}
				})
			}
			group.Wait()
			drafted, accepted := drafting.draftedTokens(), drafting.series("vllm:spec_decode_num_accepted_tokens_total", "")
			if drafted == 0 || accepted != drafted {
				t.Errorf("%g of %g drafted tokens were accepted", accepted, drafted)
			}
		})
	}
}

// Rounding makes a copy wrong now and then. An exact copy costs as much as it saves.
func TestAQuantisedCopyDraftsAndAnExactOneIsLeftIdle(t *testing.T) {
	const reply = 100
	plain, exact := start(t, nil), start(t, func(s *engine.Settings) { s.DraftModel, s.Speculate = "builtin", 3 })
	quantised := start(t, func(s *engine.Settings) { s.DraftModel, s.Speculate, s.DraftWeightDtype = "builtin", 3, "int4" })
	want, _ := plain.complete(words(1, 20), reply)
	for _, s := range []server{exact, quantised} {
		if got, _ := s.complete(words(1, 20), reply); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	drafted, accepted := quantised.draftedTokens(), quantised.series("vllm:spec_decode_num_accepted_tokens_total", "")
	if accepted == 0 || accepted == drafted || exact.draftedTokens() > 0 {
		t.Errorf("%g of the int4 copy's %g tokens were accepted, and the exact one drafted %g", accepted, drafted, exact.draftedTokens())
	}
}

func TestADraftModelsKVComesOutOfTheCacheAndAutoTakesTheCPU(t *testing.T) {
	target, draft := dummyFolder(t, "qwen", 3, 4096, 512), dummyFolder(t, "qwen", 1, 4100, 64)
	e, said, err := startOn(t, interpreter(300), nil, func(s *engine.Settings) {
		draftedBy(draft)(s)
		s.Model, s.LoadFormat, s.CacheBytes = target, "dummy", 1<<20
	})
	if err != nil || said != "using the CPU: --draft-model runs only on the CPU\n" {
		t.Fatal(err, said)
	}
	// A layer takes 256 bytes a token.
	for _, want := range []string{"on the CPU", "a context of 512 tokens and a cache of 1024", "1024 bytes a token", "none past its context of 64"} {
		if !strings.Contains(e.String(), want) {
			t.Errorf("%q lacks %q", e, want)
		}
	}
	if size := serve(t, e).series("tmbench:kv_cache_bytes", ""); size != 1<<20 {
		t.Errorf("the cache takes %g bytes", size)
	}
}

func TestADraftModelThatCannotWorkIsRefused(t *testing.T) {
	qwen, llama := dummyFolder(t, "qwen", 1, 4096, 512), dummyFolder(t, "llama3", 1, 4096, 512)
	for want, change := range map[string]func(*engine.Settings){
		"has another tokenizer than --model " + qwen + ": token": func(s *engine.Settings) { s.Model, s.DraftModel, s.LoadFormat = qwen, llama, "dummy" },
		"has another tokenizer than --model builtin":             func(s *engine.Settings) { s.DraftModel, s.LoadFormat = llama, "dummy" },
		"--backend cuda: --draft-model runs only on the CPU":     func(s *engine.Settings) { s.Backend = "cuda" },
		"--draft-model has no effect under --speculate 0":        func(s *engine.Settings) { s.Speculate = 0 },
		"whose place --draft-model takes":                        func(s *engine.Settings) { s.SpeculateNgram = 3 },
		`--draft-model small: "small" is neither a folder`:       func(s *engine.Settings) { s.DraftModel = "small" },
		"--draft-weight-dtype needs --draft-model":               func(s *engine.Settings) { s.DraftModel, s.DraftWeightDtype = "", "int4" },
		`--draft-weight-dtype must be int8 or int4, not "fp8"`:   func(s *engine.Settings) { s.DraftWeightDtype = "fp8" },
		"--draft-weight-dtype is not simulated":                  func(s *engine.Settings) { s.Backend, s.DraftWeightDtype = "sim", "int4" },
		"--acceptance-rate is only simulated":                    func(s *engine.Settings) { s.AcceptanceRate = 0.5 },
	} {
		s := engine.DefaultSettings()
		draftedBy("builtin")(&s)
		change(&s)
		if _, err := engine.New(t.Context(), s, io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
