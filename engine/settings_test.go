package engine

import "testing"

func TestDefaultSizesSuitTheModel(t *testing.T) {
	const small, large = 512, 128 << 10 // bytes a token; the second is Llama 3 8B's
	for name, c := range map[string]struct {
		context, cache, modelContext int
		tokenBytes                   int64
		want                         [2]int
	}{
		"small model":     {0, 0, 8192, small, [2]int{8192, 262144}},
		"large model":     {0, 0, 131072, large, [2]int{32768, 32768}},
		"a given context": {100001, 0, 131072, large, [2]int{100001, 100016}},
		"a given cache":   {0, 1000, 131072, large, [2]int{992, 992}},
	} {
		s := Settings{Context: c.context, CacheTokens: c.cache, BlockTokens: 16}
		s.fit(c.modelContext, c.tokenBytes)
		if got := [2]int{s.Context, s.CacheTokens}; got != c.want {
			t.Errorf("%s: context and cache are %v, want %v", name, got, c.want)
		}
	}
}
