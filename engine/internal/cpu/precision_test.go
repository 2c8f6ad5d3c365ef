package cpu

import (
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"

	"github.com/tmbench/tmbench/engine/internal/backend"
	"github.com/tmbench/tmbench/engine/internal/kernels"
	"github.com/tmbench/tmbench/engine/internal/model"
)

// Random weights magnify any rounding, so the bounds are wide. Logits that had nothing
// to do with the model's would be off by 141%.
func TestQuantisedCheckpointsStayCloseToTheirOwnWeights(t *testing.T) {
	configs, _ := filepath.Glob(filepath.Join("testdata", "*", "config.json"))
	if len(configs) == 0 {
		t.Fatal("testdata has no checkpoints")
	}
	for _, config := range configs {
		t.Run(filepath.Base(filepath.Dir(config)), func(t *testing.T) {
			exact, want := firstLogits(t, filepath.Dir(config), model.AsStored)
			seen := map[[32]byte]bool{exact.Identity(): true}
			for precision, most := range map[model.Precision]float64{model.Int8: 0.06, model.Int4: 0.35} {
				m, got := firstLogits(t, filepath.Dir(config), precision)
				if off := medianError(got, want); !(off > 0 && off < most) {
					t.Errorf("in %s the logits are off by %.1f%%", precision, 100*off)
				}
				if seen[m.Identity()] {
					t.Errorf("in %s the model could take another precision's KV from a disk cache", precision)
				}
				seen[m.Identity()] = true
			}
		})
	}
}

// medianError compares each prompt's logits. The median passes over the few prompts
// that rounding sends to another expert.
func medianError(got, want [][]float32) float64 {
	var shares []float64
	for prompt := range want {
		var difference, length float64
		for i, w := range want[prompt] {
			difference += math.Pow(float64(got[prompt][i]-w), 2)
			length += float64(w * w)
		}
		shares = append(shares, math.Sqrt(difference/length))
	}
	slices.Sort(shares)
	return shares[len(shares)/2]
}

// firstLogits returns the logits after each of several prompts of two tokens.
func firstLogits(t *testing.T, dir string, precision model.Precision) (*model.Model, [][]float32) {
	m, err := model.LoadAs(dir, false, precision)
	if err != nil {
		t.Fatal(err)
	}
	r, pool := rand.New(rand.NewPCG(1, 2)), backend.Pool{Blocks: 40, BlockTokens: 2}
	var batch []backend.Segment
	for _, block := range scattered(r, pool) {
		tokens := []backend.Token{backend.Token(r.IntN(m.Vocab)), backend.Token(r.IntN(m.Vocab))}
		batch = append(batch, backend.Segment{Tokens: tokens, Table: []backend.Block{block}, Sampling: &backend.Sampling{}})
	}
	b := open(t, m, Settings{Pool: pool, Threads: 2, Kernels: kernels.Available()[0]})
	b.forward(batch)
	var logits [][]float32
	for i := range batch {
		logits = append(logits, b.Logits(i))
	}
	return m, logits
}
