package router

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestPolicies(t *testing.T) {
	for _, c := range []struct {
		policy, why string
		all         []candidate
		want        int
	}{
		{RoundRobin, "turn beats all else", []candidate{{last: 2, owner: true, matched: 9}, {last: 1, load: 99}}, 1},
		{Session, "the owner, however busy", []candidate{{}, {owner: true, load: 99}}, 1},
		{Session, "a new session goes to the least loaded", []candidate{{load: 2}, {load: 1, last: 5}}, 1},
		{Session, "and in turn among equals", []candidate{{last: 2}, {last: 1}}, 1},
		{CacheAware, "the longest match", []candidate{{matched: 2}, {matched: 3, load: 4}, {matched: 1}}, 1},
		{CacheAware, "unless it is overloaded", []candidate{{}, {matched: 2, load: 4}, {matched: 9, load: 7}}, 1},
		{CacheAware, "which under a high load takes a factor", []candidate{{load: 50}, {matched: 1, load: 150}, {matched: 9, load: 301}}, 1},
		{CacheAware, "and up to it the match wins", []candidate{{load: 100}, {matched: 9, load: 300}}, 1},
		{CacheAware, "one idle replica takes no history from the rest", []candidate{{}, {matched: 9, load: 12}, {load: 8}, {load: 9}, {load: 7}}, 1},
		{CacheAware, "load parts equal matches", []candidate{{matched: 3, load: 2}, {matched: 3, load: 1}, {}}, 1},
		{CacheAware, "new prefixes go in turn", []candidate{{last: 3}, {last: 1}, {last: 2}}, 1},
	} {
		for i := range c.all {
			c.all[i].replica = i
		}
		for range 2 {
			if got := policies[c.policy](c.all).replica; got != c.want {
				t.Errorf("%s, %s: chose %d of %+v", c.policy, c.why, got, c.all)
			}
			slices.Reverse(c.all)
		}
	}
}

func TestARecordIsBoundedAndKeepsTheLatest(t *testing.T) {
	r := record[int]{size: 10}
	for key := range uint64(1000) {
		r.put(key, 1)
		if key%5 == 0 {
			r.put(0, 1)
		}
		_, refreshed := r.get(0)
		if _, recent := r.get(max(key, 7) - 7); !recent || !refreshed || len(r.young)+len(r.old) > 20 {
			t.Fatalf("after key %d it has %v and %v", key, r.young, r.old)
		}
	}
}

// chat returns a body whose messages alternate after a system prompt, each three pieces long.
func chat(extra string, texts ...string) []byte {
	var messages []string
	for i, text := range texts {
		role := []string{"assistant", "user"}[i%2]
		if i == 0 {
			role = "system"
		}
		messages = append(messages, fmt.Sprintf(`{"role":%q,"content":%q}`, role, text+strings.Repeat(".", 3*pieceBytes-len(text))))
	}
	return fmt.Appendf(nil, `{%s"messages":[%s]}`, extra, strings.Join(messages, ","))
}

func TestPrefixesMatchAsFarAsPromptsAgree(t *testing.T) {
	sent := record[struct{}]{size: 100}
	for _, key := range prefixes(chat("", "s", "u", "a", "v")) {
		sent.put(key, struct{}{})
	}
	for body, want := range map[string]int{
		string(chat(`"seed":7,`, "s", "u", "a", "w")):          9,
		string(chat("", "s", "other", "a", "v")):               3,
		string(chat("", "other", "u", "a", "v")):               0,
		string(chat(`"cache_salt":"x",`, "s", "u", "a")):       0,
		string(chat(`"tools":[{"name":"f"}],`, "s", "u", "a")): 0,
		`{"messages": [{"role`:                                 0,
	} {
		if got := sent.matched(prefixes([]byte(body))); got != want {
			t.Errorf("%d pieces match, want %d: %.60s", got, want, body)
		}
	}
}

func TestPrefixesOfTokenIDs(t *testing.T) {
	keys := func(format, id string) []uint64 {
		return prefixes(fmt.Appendf(nil, format, strings.Repeat(id+", ", pieceBytes)+"0"))
	}
	flat := keys(`{"prompt": [%s]}`, "1, 23")
	if len(flat) != 5 || !slices.Equal(flat, keys(`{"seed": 7, "prompt": [[%s]]}`, "1,23")) || flat[0] == keys(`{"prompt": [%s]}`, "12, 3")[0] {
		t.Errorf("the keys %x do not stand for the ids alone", flat)
	}
}

func TestMovingCacheControlChangesNoKey(t *testing.T) {
	text := strings.Repeat("a", 2*pieceBytes)
	marked := fmt.Appendf(nil, `{"messages":[{"role":"user","content":[{"cache_control":{"type":"ephemeral"},"type":"text","text":%q}]}]}`, text)
	plain := fmt.Appendf(nil, `{"messages":[{"role":"user","content":%q}]}`, text)
	if len(prefixes(plain)) != 2 || !slices.Equal(prefixes(marked), prefixes(plain)) || sessionKey("", marked) != sessionKey("", plain) {
		t.Error("it does")
	}
}

func TestSessionKeys(t *testing.T) {
	first, later, other := chat("", "s", "u"), chat("", "s", "u", "a", "v"), chat("", "s", "other")
	for why, holds := range map[string]bool{
		"turns of a chat agree":        sessionKey("", first) == sessionKey("", later) && sessionKey("", first) != 0,
		"a system prompt is no owner":  sessionKey("", first) != sessionKey("", other),
		"an id joins different bodies": sessionKey("a", first) == sessionKey("a", other),
		"ids part equal bodies":        sessionKey("a", first) != sessionKey("b", first),
		"prompt_cache_key is an id":    sessionKey("", chat(`"prompt_cache_key":"a",`, "s", "v")) == sessionKey("a", first),
		"a bare prompt has none":       sessionKey("", []byte(`{"prompt":"p"}`)) == 0,
	} {
		if !holds {
			t.Errorf("not so: %s", why)
		}
	}
}

// The choice is on the path of TTFT. This prompt is of some 100,000 tokens.
func BenchmarkCacheAwareChoice(b *testing.B) {
	r, body := New(CacheAware, make([]string, 8), "", 0), chat("", slices.Repeat([]string{"turn"}, 600)...)
	b.SetBytes(int64(len(body)))
	for b.Loop() {
		index, _ := r.Acquire(Query{Prefixes: prefixes(body)})
		r.Release(index, false)
	}
}
