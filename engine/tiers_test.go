package engine_test

import (
	"flag"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/tmbench/tmbench/engine"
	"github.com/tmbench/tmbench/engine/internal/offheap"
)

var writeDiskCache = flag.String("write-disk-cache", "", "add to this folder the disk cache that a new format's test data needs")

// onDisk forces swaps, since the cheaper way depends on the machine.
func onDisk(dir string, more ...func(*engine.Settings)) func(*engine.Settings) {
	return func(s *engine.Settings) {
		s.DiskCache, s.Restore = dir, "swap"
		for _, change := range more {
			change(s)
		}
	}
}

// once gives one prompt to an engine that stops afterwards.
func once(t *testing.T, name, prompt string, change func(*engine.Settings)) (text string, cached int) {
	t.Helper()
	t.Run(name, func(t *testing.T) {
		s := start(t, change)
		status, body := s.fetch(http.MethodPost, "/v1/completions", `{"max_tokens": 4, "ignore_eos": true, "prompt": "`+prompt+`"}`)
		found := regexp.MustCompile(`"text":("[^"]*").*"cached_tokens":(\d+)`).FindStringSubmatch(body)
		if status != http.StatusOK || found == nil {
			t.Fatal(status, body)
		}
		text = found[1]
		cached, _ = strconv.Atoi(found[2])
	})
	return text, cached
}

// series returns the value of the first series whose name and labels have these parts.
func (s server) series(name, label string) float64 {
	s.t.Helper()
	_, page := s.fetch(http.MethodGet, "/metrics", "")
	found := regexp.MustCompile(`(?m)^` + name + `\{.*` + label + `.*\} (.*)$`).FindStringSubmatch(page)
	if found == nil {
		s.t.Fatalf("no %s with %s in\n%s", name, label, page)
	}
	value, _ := strconv.ParseFloat(found[1], 64)
	return value
}

func TestBothBackEndsAnswerAlikeFromEveryTier(t *testing.T) {
	// The device holds one prompt, and the host one more.
	small := func(s *engine.Settings) { s.CacheTokens, s.Context, s.HostCache = 48, 48, 4*8192 }
	for name, open := range map[string]func(*testing.T) server{
		"cpu": func(t *testing.T) server { return start(t, onDisk(t.TempDir(), small)) },
		"cuda": func(t *testing.T) server {
			e, _, err := startOn(t, interpreter(300), nil, onDisk(t.TempDir(), small, func(s *engine.Settings) { s.Backend = "cuda" }))
			if err != nil {
				t.Fatal(err)
			}
			return serve(t, e)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, first := open(t), map[uint64]string{}
			for _, seed := range []uint64{0, 1, 2, 3, 3, 2, 0} {
				text, cached := s.complete(words(seed, 34), 2)
				if want, seen := first[seed]; seen && (text != want || cached != 32) {
					t.Errorf("prompt %d gave %q with %d tokens cached, want %q with 32", seed, text, cached, want)
				}
				first[seed] = text
			}
			for _, tier := range []string{`"device"`, `"host"`, `"disk"`} {
				hits, waited := s.series("tmbench:cache_hit_tokens_total", tier), s.series("tmbench:cache_restore_seconds_total", tier)
				used, size := s.series("tmbench:cache_used_bytes", tier), s.series("tmbench:cache_size_bytes", tier)
				if hits != 32 || tier == `"device"` && waited > 0 || used == 0 || used > size {
					t.Errorf("%s: %g tokens in %g s, and %g of %g bytes", tier, hits, waited, used, size)
				}
			}
			source := func(name string) float64 { return s.series("vllm:prompt_tokens_by_source_total", name) }
			if all := s.series("vllm:prompt_tokens_total", ""); source("local_cache_hit") != 32 || source("external_kv_transfer") != 64 ||
				source("local_compute") != all-96 || s.series("tmbench:cache_access_tokens_total", "") != all ||
				s.series("tmbench:cache_decisions_total", "swap") != 2 || s.series("tmbench:cache_amat_seconds", "") <= 0 {
				_, page := s.fetch(http.MethodGet, "/metrics", "")
				t.Errorf("the counts do not add up:\n%s", page)
			}
		})
	}
}

// The test data is a promise: it is never written again, and every build must hit it.
func TestADiskCacheOfFormat1IsStillRead(t *testing.T) {
	prompt, dir := words(1, 34), t.TempDir()
	if *writeDiskCache != "" {
		once(t, "write", prompt, onDisk(*writeDiskCache))
	}
	if err := os.CopyFS(dir, os.DirFS("testdata/disk-cache-1")); err != nil {
		t.Fatal(err)
	}
	want, _ := once(t, "cold", prompt, nil)
	if got, cached := once(t, "warm", prompt, onDisk(dir)); got != want || cached != 32 {
		t.Errorf("got %s with %d tokens cached, want %s with 32", got, cached, want)
	}
}

func TestADiskCacheServesOnlyTheSameWeightsAndLayout(t *testing.T) {
	prompt, dir, folder := words(1, 40), t.TempDir(), t.TempDir()
	config := `{"model_type": "llama", "num_hidden_layers": 1, "hidden_size": 64, "intermediate_size": 64,
		"num_attention_heads": 2, "vocab_size": 4096, "max_position_embeddings": 512, "rope_theta": THETA}`
	dummy := func(theta string) func(*engine.Settings) {
		return func(s *engine.Settings) {
			s.Model, s.LoadFormat = folder, "dummy"
			if err := os.WriteFile(filepath.Join(folder, "config.json"), []byte(strings.Replace(config, "THETA", theta, 1)), 0o600); err != nil {
				t.Error(err)
			}
		}
	}
	simulated := func(s *engine.Settings) { s.Backend = "sim" }
	variants := []struct {
		name   string
		change func(*engine.Settings)
	}{
		{"a simulation of a folder", func(s *engine.Settings) { dummy("1000")(s); simulated(s); s.LoadFormat = "auto" }},
		{"that folder", dummy("1000")},
		{"another model in it", dummy("2000")},
		{"a simulation", simulated},
		{"builtin", func(*engine.Settings) {}},
		{"fp8", func(s *engine.Settings) { s.KVDtype = "fp8" }},
		{"fp4", func(s *engine.Settings) { s.KVDtype = "fp4" }},
		{"with a draft model", draftedBy("builtin")},
		{"other blocks", func(s *engine.Settings) { s.BlockTokens = 32 }},
	}
	for _, want := range []int{0, 32} {
		for _, v := range variants {
			if _, cached := once(t, v.name, prompt, onDisk(dir, v.change)); cached != want {
				t.Errorf("%s had %d tokens cached, want %d", v.name, cached, want)
			}
		}
	}
}

func TestTiersThatCannotWorkAreRefused(t *testing.T) {
	taken, file := t.TempDir(), filepath.Join(t.TempDir(), "file")
	start(t, onDisk(taken))
	if err := os.WriteFile(file, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	cases := map[string]engine.Tiers{
		"--restore must be auto":            {HostCache: 1e6, Restore: "maybe"},
		"must be above 0":                   {HostCache: -1},
		"--disk-cache-size needs":           {DiskCacheSize: 1e9},
		"--restore needs KV offloading":     {Restore: "swap"},
		"--migrate needs KV offloading":     {Migrate: true},
		"--restore recompute forbids":       {HostCache: 1e6, Migrate: true, Restore: "recompute"},
		"does not work with --eviction ttl": {HostCache: 1e6, Migrate: true},
		"--no-prefix-cache never":           {HostCache: 1e6},
		"a block, which takes 8192 bytes":   {HostCache: 8191},
		"holds no block":                    {DiskCache: t.TempDir(), DiskCacheSize: 8192},
		"another engine is using it":        {DiskCache: taken},
		"--disk-cache " + file:              {DiskCache: file},
	}
	if offheap.Physical() > 0 {
		cases["lower --host-cache (1014648.4 GB)"] = engine.Tiers{HostCache: 1e15}
	}
	for want, tiers := range cases {
		s := engine.DefaultSettings()
		s.Backend, s.Tiers, s.NoPrefixCache = "cpu", tiers, strings.HasPrefix(want, "--no-prefix")
		if strings.HasSuffix(want, "ttl") {
			s.Eviction = "ttl"
		}
		if _, err := engine.New(t.Context(), s, io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("the error is %v, want %q in it", err, want)
		}
	}
}
