package cpu

import (
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tmbench/tmbench/engine/internal/backend"
	"github.com/tmbench/tmbench/engine/internal/kernels"
	"github.com/tmbench/tmbench/engine/internal/kvformat"
	"github.com/tmbench/tmbench/engine/internal/model"
	"github.com/tmbench/tmbench/engine/sizing"
)

// withExperts has a dense layer between two with experts, and is wide enough for threads to share.
func withExperts() *model.Model {
	c := tiny(4, 2, 32).Config
	c.Layers, c.Hidden = 3, 120
	c.MoE = &model.MoE{Layers: []int{0, 2}, Experts: 12, Active: 3, Width: 70, Shared: 1, Groups: 3, ActiveGroups: 2, Sigmoid: true, Normalise: true, Scale: 2}
	return model.Random(c, 7)
}

func withLatents(heads, queryRank int) *model.Model {
	c := tiny(heads, 1, 8).Config
	c.MLA = &model.MLA{Rank: 38, QueryRank: queryRank, KeyDim: 10, ValueDim: 18, Interleaved: true}
	return model.Random(c, 7)
}

func TestExpertsAndLatentsGiveTheSameBitsHoweverComputed(t *testing.T) {
	t.Run("experts", func(t *testing.T) { checkSameBits(t, withExperts(), kvformat.BF16) })
	t.Run("experts with fp8 KV", func(t *testing.T) { checkSameBits(t, withExperts(), kvformat.FP8) })
	t.Run("latents", func(t *testing.T) { checkSameBits(t, withLatents(5, 22), kvformat.BF16) })
	both := withLatents(5, 22).Config
	both.Layers, both.MoE = 3, withExperts().MoE
	t.Run("both in int4", func(t *testing.T) { checkSameBits(t, model.RandomAs(both, 7, model.Int4), kvformat.BF16) })
	t.Run("more heads than a task takes", func(t *testing.T) { checkSameBits(t, withLatents(latentQueries+3, 0), kvformat.BF16) })
}

func TestRestoredLatentsGiveTheSameLogits(t *testing.T) {
	checkRestored(t, withLatents(5, 22), kvformat.BF16)
}

func TestAnExpertThatNoTokenChoseIsNotRead(t *testing.T) {
	m, pool := withExperts(), backend.Pool{Blocks: 1, BlockTokens: 16}
	b := open(t, m, Settings{Pool: pool, Threads: 1, Kernels: kernels.Available()[0]})
	batch := []backend.Segment{{Tokens: randomTokens(rand.New(rand.NewPCG(1, 2)), 5), Table: []backend.Block{0}, Sampling: &backend.Sampling{}}}
	b.forward(batch)
	want, experts, used := slices.Clone(b.Logits(0)), m.Decoder[2].Experts.Routed, 0
	for i, queue := range b.mixture.queues { // of the last layer, which has only the sampled token
		if used += len(queue); len(queue) == 0 {
			experts[i].Gate.Words, experts[i].Up.Words, experts[i].Down.Words = nil, nil, nil
		}
	}
	b.forward(batch)
	if used != m.MoE.Active || !slices.Equal(b.Logits(0), want) {
		t.Errorf("the token went to %d experts, or its logits hang on others", used)
	}
}

// Damaged weights can overflow, and must give nonsense but no panic.
func TestRoutingSurvivesScoresThatAreNotNumbers(t *testing.T) {
	moe, nan := withExperts().MoE, float32(math.NaN())
	ranks, choices := slices.Repeat([]float32{nan}, moe.Experts), make([]choice, moe.Active)
	limitGroups(ranks, make([]float32, moe.Groups), moe)
	chooseExperts(choices, 0, make([]float32, moe.Experts), ranks, moe)
	if slices.ContainsFunc(choices, func(c choice) bool { return c.expert < 0 || c.expert >= moe.Experts || c.weight != 0 }) {
		t.Errorf("got %v", choices)
	}
}

func TestALatentCacheIsTheSizeThatSizingSays(t *testing.T) {
	dir := t.TempDir()
	// DeepSeek-V2-Lite's attention.
	config := `{"model_type": "deepseek_v2", "num_hidden_layers": 27, "hidden_size": 16, "intermediate_size": 16, "vocab_size": 16,
		"num_attention_heads": 16, "num_key_value_heads": 16, "q_lora_rank": null, "kv_lora_rank": 512, "qk_rope_head_dim": 64,
		"qk_nope_head_dim": 2, "v_head_dim": 2, "first_k_dense_replace": 27}`
	if err := os.WriteFile(filepath.Join(dir, "config.json"), []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	sized, err := sizing.FindModel(t.Context(), dir, io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	m, err := model.Load(dir, true)
	if err != nil {
		t.Fatal(err)
	}
	const want = 27 * (512 + 64) * 2
	pool := backend.Pool{Blocks: 8, BlockTokens: 16}
	b := open(t, m, Settings{Pool: pool, Threads: 1, Kernels: kernels.Available()[0]})
	block, saved := b.BlockBytes()
	if TokenBytes(m.Config, kvformat.BF16) != want || sized.BytesPerToken("bf16") != want || block != 16*want || saved != block ||
		4*len(b.pool.words)/pool.Tokens()/27 != want/27 {
		t.Errorf("a token takes %d bytes here and %d by sizing, a block %d, and the pool %d",
			TokenBytes(m.Config, kvformat.BF16), sized.BytesPerToken("bf16"), block, 4*len(b.pool.words))
	}
}

func TestLatentsAreRefusedANarrowerType(t *testing.T) {
	for _, kind := range []kvformat.Type{kvformat.FP8, kvformat.FP4} {
		_, err := New(withLatents(2, 0), Settings{Pool: backend.Pool{Blocks: 1, BlockTokens: 1}, Threads: 1, Format: kvformat.Format{Type: kind}})
		if err == nil || !strings.Contains(err.Error(), "(MLA)") {
			t.Errorf("%v: got %v", kind, err)
		}
	}
}
