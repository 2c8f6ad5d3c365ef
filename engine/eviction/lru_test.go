package eviction_test

import (
	"slices"
	"testing"

	"github.com/tmbench/tmbench/engine/eviction"
)

func TestLRUOrder(t *testing.T) {
	var lru eviction.LRU[string]
	lru.Release("system", "a1", "a2")
	lru.Release("other", "pinned")
	lru.Release("system", "b1")
	lru.Pin("pinned")
	lru.Pin("unknown")

	want := []string{"a2", "a1", "other", "b1", "system"}
	if lru.Len() != len(want) {
		t.Errorf("Len() = %d, want %d", lru.Len(), len(want))
	}
	var got []string
	for block, ok := lru.Evict(); ok; block, ok = lru.Evict() {
		got = append(got, block)
	}
	if !slices.Equal(got, want) {
		t.Errorf("evicted %v, want %v", got, want)
	}
}
