//go:build e2e

package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	cacheprobe "github.com/tmbench/tmbench/loadgen/probe"
)

func probe(t *testing.T, args ...string) *cacheprobe.Result {
	t.Helper()
	stdout, stderr, code := tmbench(t, append([]string{"probe", "--format", "json"}, args...)...)
	r := new(cacheprobe.Result)
	if err := json.Unmarshal([]byte(stdout), r); err != nil || code != 0 {
		t.Fatalf("exit code %d, %v\n%s%s", code, err, stdout, stderr)
	}
	t.Logf("%s", stdout)
	return r
}

var (
	cachedCount = regexp.MustCompile(`"cached_tokens":`)
	promptCount = regexp.MustCompile(`"prompt_tokens":(\d+)`)
)

// A front stands before servers, deals requests to them in turn, and adds up their
// prompts. It holds a reply until its end, which for one token is no later.
type front struct {
	url    string
	tokens atomic.Int64
}

func newFront(t *testing.T, hideCached bool, servers ...string) *front {
	f := new(front)
	var requests atomic.Int64
	proxy := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			to, _ := url.Parse(servers[int(requests.Add(1))%len(servers)])
			r.SetURL(to)
		},
		ModifyResponse: func(r *http.Response) error {
			body, err := io.ReadAll(r.Body)
			r.Body.Close()
			if m := promptCount.FindSubmatch(body); m != nil {
				n, _ := strconv.ParseInt(string(m[1]), 10, 64)
				f.tokens.Add(n)
			}
			if hideCached {
				body = cachedCount.ReplaceAll(body, []byte(`"hidden_number":`))
			}
			r.Body = io.NopCloser(bytes.NewReader(body))
			return err
		},
	})
	t.Cleanup(proxy.Close)
	f.url = proxy.URL
	return f
}

// checkFigure fails a wrong value or interval. A missing value fails only if required.
func checkFigure[N int | float64](t *testing.T, name string, value, least, most *N, want, tolerance float64, required bool) {
	t.Helper()
	switch {
	case least != nil && float64(*least) > want, most != nil && float64(*most) < want:
		t.Errorf("the %s's interval leaves out %v", name, want)
	case value != nil && math.Abs(float64(*value)-want) > tolerance*want:
		t.Errorf("the %s is %v, want %v", name, *value, want)
	case value == nil && required:
		t.Errorf("the %s was not found", name)
	}
}

func TestProbeFindsTheEnginesSettings(t *testing.T) {
	// A large model's prefill stands well clear of a busy machine's noise.
	const sim, cpu = onSim + "--model llama-3.1-70b --tensor-parallel 4", "--backend cpu --threads 1"
	type settings struct {
		engine          string
		block, capacity int
		ttl             time.Duration
	}
	grid := []settings{{sim, 32, 8192, 4 * time.Second}}
	if *full {
		grid = append(grid, settings{cpu, 32, 8192, 6 * time.Second}, settings{cpu, 1, 5000, 0}, settings{cpu, 16, 2048, 2 * time.Second},
			settings{sim, 16, 4096, 2 * time.Second}, settings{sim, 16, 40000, 20 * time.Second}, settings{sim, 48, 12000, 10 * time.Second},
			settings{sim, 128, 16384, 0}, settings{sim, 256, 32768, 15 * time.Second})
	}
	for _, s := range grid {
		for _, source := range []string{"usage", "timing"} {
			args := append(strings.Fields("serve "+s.engine), "--block-tokens", strconv.Itoa(s.block), "--cache-tokens", strconv.Itoa(s.capacity))
			t.Run(fmt.Sprintf("%s-%d-%d-%v-%s", args[2], s.block, s.capacity, s.ttl, source), func(t *testing.T) {
				if s.engine == sim {
					t.Parallel() // these mostly wait, and start once the others have ended
				}
				ttl, maxWait := math.Inf(1), 3*time.Second
				if s.ttl > 0 {
					args, ttl, maxWait = append(args, "--ttl", s.ttl.String()), s.ttl.Seconds(), 2*s.ttl
				}
				engine, _ := serve(t, binary, args...)
				counted := source == "usage"
				f := newFront(t, !counted, engine)
				r := probe(t, "--url", f.url, "--max-wait", maxWait.String(), "--token-budget", "800000")
				// A wrong answer always fails. In the short form a missing one fails only where the machine's
				// speed cannot be the cause: it takes speed to time hits, or to fill a cache that expires.
				required := counted || *full
				if r.Source != source || r.Cache == "none" || required && r.Cache != "present" || len(r.Tiers) > 0 {
					t.Errorf("the cache is %s by %s, with %d slower tiers", r.Cache, r.Source, len(r.Tiers))
				}
				if r.Salt != "kept_apart" && (required || r.Salt != "unknown") {
					t.Errorf("cache_salt is %s", r.Salt)
				}
				if got := f.tokens.Load(); got != int64(r.TokensSent) {
					t.Errorf("the engine got %d tokens, and the probe owns up to %d", got, r.TokensSent)
				}
				checkFigure(t, "block", r.Block, nil, r.BlockAtMost, float64(s.block), 0, counted)
				checkFigure(t, "capacity", r.Capacity, r.CapacityAtLeast, r.CapacityAtMost, float64(s.capacity), 0.1, *full || counted && s.ttl == 0)
				checkFigure(t, "expiry", r.TTL, r.TTLAtLeast, r.TTLAtMost, ttl, 0.2, required && s.ttl > 0)
				if s.ttl == 0 && r.TTL != nil {
					t.Error("nothing expires, but an expiry was found")
				}
			})
		}
	}
}

func TestProbeOnTheBundledEngine(t *testing.T) {
	r := probe(t, "--engine-args", "--block-tokens 8 --cache-tokens 3000", "--max-wait", "1s", "--token-budget", "60000", "--api", "completions")
	checkFigure(t, "block", r.Block, nil, nil, 8, 0, true)
	checkFigure(t, "capacity", r.Capacity, r.CapacityAtLeast, r.CapacityAtMost, 3000, 0.1, true)

	// This cache is smaller than the prompts that the probe would like to send.
	r = probe(t, "--engine-args", "--cache-tokens 512", "--max-wait", "1s")
	checkFigure(t, "capacity", r.Capacity, r.CapacityAtLeast, r.CapacityAtMost, 512, 0.1, true)

	r = probe(t, "--engine-args", "--no-prefix-cache --context 1024", "--token-budget", "60000")
	if r.Cache == "present" || *full && r.Cache != "none" || r.CapacityAtLeast != nil {
		t.Errorf("with no cache, the cache is %s", r.Cache)
	}
}

func TestProbeCallsReplicasInconsistent(t *testing.T) {
	a, _ := serve(t, binary, "serve", "--backend", "sim")
	b, _ := serve(t, binary, "serve", "--backend", "sim")
	if r := probe(t, "--url", newFront(t, false, a, b).url); r.Cache != "inconsistent" || r.CapacityAtLeast != nil || r.TTL != nil {
		t.Errorf("the cache is %s", r.Cache)
	}
}

func TestProbeOnLlamaServer(t *testing.T) {
	if !*full {
		t.Skip("llama-server takes a minute for this: make e2e-full")
	}
	start := func(t *testing.T, slots int, hostMiB string) string {
		url, _ := serve(t, tool(t, "llama-native/bin/llama-server"), "--model", tool(t, "model.gguf"), "--threads", "1", "--no-ui", "--offline",
			"--flash-attn", "on", "--parallel", strconv.Itoa(slots), "--ctx-size", strconv.Itoa(1024*slots), "--cache-ram", hostMiB)
		return url
	}
	check := func(t *testing.T, r *cacheprobe.Result) {
		checkFigure(t, "block", r.Block, nil, nil, 1, 0, true)
		if r.Salt != "shared" || r.TTL != nil {
			t.Errorf("cache_salt is %s, and the expiry %v", r.Salt, r.TTL)
		}
	}
	for _, slots := range []int{1, 2, 4} {
		t.Run(fmt.Sprint(slots, " slots"), func(t *testing.T) {
			// A miss counts only against a hit that was idle as long, so the wait must outlast a few prompts.
			r := probe(t, "--url", start(t, slots, "0"), "--token-budget", "15000", "--max-wait", "2m")
			check(t, r)
			checkFigure(t, "number of prompts", r.CapacityPrompts, nil, nil, float64(slots), 0, true)
			if r.CapacityAtMost != nil {
				t.Error("slots were taken for a capacity in tokens")
			}
		})
	}
	t.Run("host memory", func(t *testing.T) {
		// SmolLM2's KV is 23,040 bytes a token, and the slot holds one more prompt.
		const hostTokens = 64 << 20 / 23040
		r := probe(t, "--url", start(t, 1, "64"), "--token-budget", "30000", "--max-wait", "60s")
		check(t, r)
		checkFigure(t, "capacity", r.Capacity, nil, nil, hostTokens, 0.1, true)
	})
}
