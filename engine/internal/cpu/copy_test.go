package cpu

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tmbench/tmbench/engine/internal/backend"
	"github.com/tmbench/tmbench/engine/internal/kernels"
	"github.com/tmbench/tmbench/engine/internal/kvformat"
	"github.com/tmbench/tmbench/engine/internal/model"
)

func TestRestoredBlocksGiveTheSameLogits(t *testing.T) {
	for _, kind := range kvTypes {
		t.Run(kind.String(), func(t *testing.T) { checkRestored(t, tiny(6, 2, 40), kind) })
	}
}

func checkRestored(t *testing.T, m *model.Model, kind kvformat.Type) {
	for _, blockTokens := range []int{1, 5, 16, 40} {
		r := rand.New(rand.NewPCG(1, 2))
		small, large := backend.Pool{Blocks: 4, BlockTokens: blockTokens}, backend.Pool{Blocks: 9, BlockTokens: blockTokens}
		first := open(t, m, Settings{Pool: small, Threads: 1, Kernels: kernels.Available()[0], Format: fitted(t, m, kind, 1)})
		second := open(t, m, Settings{Pool: large, Threads: 2, Kernels: kernels.Available()[0], Format: fitted(t, m, kind, 2)})
		prompt, here, there := randomTokens(r, 3*blockTokens), scattered(r, small), scattered(r, large)
		logits := func(b *Backend, table []backend.Block) []float32 {
			b.forward([]backend.Segment{{Tokens: []backend.Token{7}, Position: len(prompt), Table: table, Sampling: &backend.Sampling{}}})
			return slices.Clone(b.Logits(0))
		}
		first.forward([]backend.Segment{{Tokens: prompt, Table: here}})
		want := logits(first, here)
		if slices.Equal(logits(second, there), want) {
			t.Fatal("the logits do not depend on the blocks")
		}

		_, size := first.BlockBytes()
		saved := slices.Collect(slices.Chunk(make([]byte, 3*size), size))
		if err := first.Save(here[:3], saved); err != nil {
			t.Fatal(err)
		}
		if err := second.Restore(there[:3], saved); err != nil {
			t.Fatal(err)
		}
		if !slices.Equal(logits(second, there), want) || first.Layout() != second.Layout() {
			t.Errorf("blocks of %d tokens changed on their way from %q to %q", blockTokens, first.Layout(), second.Layout())
		}
	}
}
