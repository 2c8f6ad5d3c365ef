package cpu

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/tmbench/tmbench/engine/internal/backend"
	"github.com/tmbench/tmbench/engine/internal/kernels"
	"github.com/tmbench/tmbench/engine/internal/kvformat"
	"github.com/tmbench/tmbench/engine/internal/model"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func tiny(heads, kvHeads, headDim int) *model.Model {
	return model.Random(model.Config{
		Layers: 2, Hidden: 50, Intermediate: 70, Heads: heads, KVHeads: kvHeads, HeadDim: headDim,
		Vocab: 67, RopeTheta: 10000, NormEpsilon: 1e-5,
	}, 7)
}

func open(t testing.TB, m *model.Model, s Settings) *Backend {
	t.Helper()
	b, err := New(m, s)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := b.Close(); err != nil {
			t.Error(err)
		}
	})
	return b
}

func randomTokens(r *rand.Rand, n int) []backend.Token {
	tokens := make([]backend.Token, n)
	for i := range tokens {
		tokens[i] = backend.Token(r.IntN(128)) // some are past a tiny vocabulary
	}
	return tokens
}

// scattered returns every block of the pool, in random order.
func scattered(r *rand.Rand, pool backend.Pool) []backend.Block {
	var table []backend.Block
	for _, b := range r.Perm(pool.Blocks) {
		table = append(table, backend.Block(b))
	}
	return table
}

func TestForwardMatchesReference(t *testing.T) {
	for name, m := range map[string]*model.Model{
		"builtin": model.Builtin(), "MHA": tiny(2, 2, 32), "GQA": tiny(6, 2, 64), "MQA": tiny(9, 1, 32), "padded heads": tiny(3, 1, 40),
	} {
		r := rand.New(rand.NewPCG(1, 2))
		tokens := randomTokens(r, 37)
		want := reference(m, tokens)
		for _, set := range kernels.Available() {
			t.Run(name+"/"+set.Name(), func(t *testing.T) {
				pool := backend.Pool{Blocks: 5, BlockTokens: 16}
				b, table := open(t, m, Settings{Pool: pool, Threads: 2, Kernels: set}), scattered(r, pool)
				for _, chunk := range [][2]int{{0, 1}, {1, 21}, {21, 36}, {36, 37}} {
					b.forward([]backend.Segment{{Tokens: tokens[chunk[0]:chunk[1]], Position: chunk[0], Table: table, Sampling: &backend.Sampling{}}})
					var worst float64
					for i, got := range b.logits.Row(0) {
						worst = max(worst, math.Abs(float64(got)-want[chunk[1]-1][i]))
					}
					// Logits are about 1. Nearly all of the error comes from the few keys
					// that float32 and float64 round to different bf16 neighbours.
					if !(worst < 0.02) {
						t.Errorf("after %d tokens a logit is off by %g", chunk[1], worst)
					}
				}
			})
		}
	}
}

func TestLogitsAreTheSameBitsHoweverComputed(t *testing.T) {
	plain := tiny(4, 2, 32)
	full := plain.Config
	full.Tied, full.QKNorm, full.QKVBias, full.OutputBias, full.MLPBias = true, true, true, true, true
	full.Hidden, full.HeadDim, full.Windows = 200, 24, map[int]int{0: 19}
	t.Run("plain", func(t *testing.T) { checkSameBits(t, plain, kvformat.BF16) })
	for _, precision := range []model.Precision{model.Int8, model.Int4} {
		t.Run(precision.String(), func(t *testing.T) { checkSameBits(t, model.RandomAs(full, 7, precision), kvformat.BF16) })
	}
	for _, kind := range kvTypes {
		t.Run("every feature/"+kind.String(), func(t *testing.T) { checkSameBits(t, model.Random(full, 7), kind) })
	}
}

func checkSameBits(t *testing.T, m *model.Model, kind kvformat.Type) {
	const length, sequences = 70, 3
	format := fitted(t, m, kind, 1)
	for _, set := range kernels.Available() {
		r := rand.New(rand.NewPCG(3, 4))
		plain := backend.Pool{Blocks: 1, BlockTokens: length}
		alone := open(t, m, Settings{Pool: plain, Threads: 1, Kernels: set, Format: format})
		var prompts [][]backend.Token
		var want [][]float32
		for i := range sequences {
			prompts = append(prompts, randomTokens(r, length))
			alone.forward([]backend.Segment{{Tokens: prompts[i], Table: scattered(r, plain), Sampling: &backend.Sampling{}}})
			want = append(want, slices.Clone(alone.logits.Row(0)))
		}

		for _, c := range []struct{ blockTokens, threads, chunk int }{{1, 1, 9}, {5, 2, 1}, {16, 3, 70}, {24, 4, 40}} {
			t.Run(fmt.Sprintf("%s/%+v", set.Name(), c), func(t *testing.T) {
				each := ceilDiv(length, c.blockTokens)
				pool := backend.Pool{Blocks: sequences * each, BlockTokens: c.blockTokens}
				b, blocks := open(t, m, Settings{Pool: pool, Threads: c.threads, Kernels: set, Format: format}), scattered(r, pool)
				for done := make([]int, sequences); slices.Min(done) < length; {
					var batch []backend.Segment
					var ending []int
					for i, at := range done {
						if at == length {
							continue
						}
						done[i] = min(length, at+1+r.IntN(c.chunk))
						s := backend.Segment{Tokens: prompts[i][at:done[i]], Position: at, Table: blocks[i*each:][:each]}
						if done[i] == length {
							s.Sampling, ending = &backend.Sampling{}, append(ending, i)
						}
						batch = append(batch, s)
					}
					b.forward(batch)
					for row, i := range ending {
						if !slices.Equal(b.logits.Row(row), want[i]) {
							t.Errorf("the logits of sequence %d differ", i)
						}
					}
				}
			})
		}
	}
}

func BenchmarkStep(b *testing.B) {
	const streams, context = 6, 3000
	r := rand.New(rand.NewPCG(1, 2))
	pool := backend.Pool{Blocks: streams * 200, BlockTokens: 16}
	blocks, tokens := scattered(r, pool), randomTokens(r, context)
	for _, set := range kernels.Available() {
		cpu := open(b, model.Builtin(), Settings{Pool: pool, Threads: 2, Kernels: set})
		fillPool(r, cpu)
		var decode []backend.Segment
		for i := range streams {
			decode = append(decode, backend.Segment{Tokens: tokens[:1], Position: context, Table: blocks[i*200:], Sampling: &backend.Sampling{}})
		}
		prefill := []backend.Segment{{Tokens: tokens[:256], Position: 2000, Table: blocks}}
		for name, batch := range map[string][]backend.Segment{"decode": decode, "prefill": prefill} {
			b.Run(set.Name()+"/"+name, func(b *testing.B) {
				for b.Loop() {
					cpu.forward(batch)
				}
			})
		}
	}
}

// BenchmarkSmolLM2 has that model's shape, whose weights no cache holds.
func BenchmarkSmolLM2(b *testing.B) {
	dir := b.TempDir()
	config := `{"model_type": "llama", "num_hidden_layers": 30, "hidden_size": 576, "intermediate_size": 1536,
		"num_attention_heads": 9, "num_key_value_heads": 3, "vocab_size": 49152, "tie_word_embeddings": true}`
	if err := os.WriteFile(filepath.Join(dir, "config.json"), []byte(config), 0o600); err != nil {
		b.Fatal(err)
	}
	for _, precision := range []model.Precision{model.AsStored, model.Int8, model.Int4} {
		b.Run(precision.String(), func(b *testing.B) {
			m, err := model.LoadAs(dir, true, precision)
			if err != nil {
				b.Fatal(err)
			}
			benchmarkSteps(b, m)
		})
	}
}

func benchmarkSteps(b *testing.B, m *model.Model) {
	const streams, blocksEach = 16, 88
	r := rand.New(rand.NewPCG(1, 2))
	pool := backend.Pool{Blocks: streams * blocksEach, BlockTokens: 16}
	cpu, blocks, tokens := open(b, m, Settings{Pool: pool, Threads: 2, Kernels: kernels.Available()[0]}), scattered(r, pool), randomTokens(r, 256)
	fillPool(r, cpu)
	var decode []backend.Segment
	for i := range streams {
		decode = append(decode, backend.Segment{Tokens: tokens[:1], Position: 1400, Table: blocks[i*blocksEach:], Sampling: &backend.Sampling{}})
	}
	for name, batch := range map[string][]backend.Segment{
		"decode one":     {{Tokens: tokens[:1], Position: 100, Table: blocks, Sampling: &backend.Sampling{}}},
		"decode sixteen": decode,
		"prefill":        {{Tokens: tokens, Position: 872, Table: blocks}}, // the middle of 2,000 tokens
	} {
		b.Run(name, func(b *testing.B) {
			fastest := time.Duration(math.MaxInt64)
			for b.Loop() {
				start := time.Now()
				cpu.forward(batch)
				fastest = min(fastest, time.Since(start))
			}
			b.ReportMetric(fastest.Seconds()*1000, "fastest-ms")
		})
	}
}

// fillPool writes the KV, since untouched pages would all be one page of zeros.
func fillPool(r *rand.Rand, b *Backend) {
	for i := range b.pool.words {
		b.pool.words[i] = r.Uint32()&0x807f807f | 0x3f003f00
	}
}
