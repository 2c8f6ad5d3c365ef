package model

import (
	"reflect"
	"slices"
	"strings"
	"testing"
)

// These are extras for config.
const (
	mixtral = `,"model_type": "mixtral", "num_local_experts": 4`
	latent  = `,"kv_lora_rank": 6, "q_lora_rank": 4, "qk_nope_head_dim": 4, "qk_rope_head_dim": 2, "v_head_dim": 2,
		"n_routed_experts": 6, "num_experts_per_tok": 2, "moe_intermediate_size": 2, "first_k_dense_replace": 1`
	deepSeekV2 = `,"model_type": "deepseek_v2"` + latent
	deepSeekV3 = `,"model_type": "deepseek_v3", "n_group": 3, "topk_group": 2` + latent
)

var refusedArchitectures = map[string]string{
	`,"model_type": "mixtral"`:                            "num_experts is missing",
	`,"model_type": "qwen2_moe"`:                          "only deepseek_v2, deepseek_v3, llama",
	`,"model_type": "qwen3_moe", "decoder_sparse_step":0`: "decoder_sparse_step is 0",
	`,"model_type": "deepseek_v3"`:                        "kv_lora_rank is missing",

	mixtral + `,"num_experts_per_tok": 5`:   "num_experts_per_tok is 5, not from 1 to 4",
	mixtral + `,"num_local_experts": 99999`: "not from 1 to 65536",

	deepSeekV2 + `,"norm_topk_prob": true`:                "norm_topk_prob is not supported",
	deepSeekV2 + `,"topk_method": "noaux_tc"`:             `topk_method "noaux_tc" is not supported`,
	deepSeekV2 + `,"topk_method": "group_limited_greedy"`: "n_group is missing",
	deepSeekV2 + `,"scoring_func": "sigmoid"`:             "only softmax",
	deepSeekV2 + `,"moe_layer_freq": 2`:                   "moe_layer_freq",
	deepSeekV2 + `,"moe_intermediate_size": 3`:            "moe_intermediate_size must be even",
	deepSeekV2 + `,"n_shared_experts": 1000000`:           "n_shared_experts must be",
	deepSeekV2 + `,"routed_scaling_factor": 0`:            "routed_scaling_factor",
	deepSeekV2 + `,"qk_rope_head_dim": 3`:                 "qk_rope_head_dim must be even",
	deepSeekV2 + `,"sliding_window": 4`:                   "sliding_window is not supported",

	deepSeekV3 + `,"n_group": 4`:             "does not divide",
	deepSeekV3 + `,"n_group": 6`:             "fewer than the two",
	deepSeekV3 + `,"topk_group": 4`:          "topk_group is 4",
	deepSeekV3 + `,"num_experts_per_tok": 5`: "more than the 4 experts",

	deepSeekV3 + `,"rope_scaling": {"type": "yarn", "factor": 4, "mscale_all_dim": 1e30}`: "out of range",
}

func mustParse(t *testing.T, extra string) Config {
	t.Helper()
	c, err := parseConfig(config(extra))
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestKeysThatAreLeftOutMeanWhatTransformersAssumes(t *testing.T) {
	for extra, want := range map[string]MoE{
		mixtral:    {Layers: []int{0, 1}, Experts: 4, Active: 2, Width: 6, Groups: 1, ActiveGroups: 1, Normalise: true, Scale: 1, mixtralNames: true},
		deepSeekV2: {Layers: []int{1}, Experts: 6, Active: 2, Width: 2, Shared: 2, Groups: 1, ActiveGroups: 1, Scale: 1},
		deepSeekV3: {Layers: []int{1}, Experts: 6, Active: 2, Width: 2, Shared: 1, Groups: 3, ActiveGroups: 2, Sigmoid: true, Normalise: true, Scale: 2.5},
	} {
		c := mustParse(t, extra)
		if !reflect.DeepEqual(*c.MoE, want) || (c.MLA != nil && c.MLA.Interleaved) == (extra == mixtral) {
			t.Errorf("%s: got %+v and %+v", extra, c.MoE, c.MLA)
		}
	}
	if c := mustParse(t, mixtral); c.RopeTheta != 1e6 || c.NormEpsilon != 1e-5 || c.Windows != nil {
		t.Errorf("Mixtral is %+v", c)
	}
}

func TestRoutersAndTheMatricesOfOneHeadStayExact(t *testing.T) {
	_, parts := outline(mustParse(t, deepSeekV3))
	for _, p := range parts {
		if want := strings.HasSuffix(p.name, ".gate.weight") || strings.Contains(p.name, "kv_b_proj"); p.exact != want {
			t.Errorf("%s: exact is %t", p.name, p.exact)
		}
	}
}

func TestOnlyALayerForMultiTokenPredictionMayBeLeftOver(t *testing.T) {
	ones := tensor{"BF16", []int{8}, bf16One}
	extra := map[string]tensor{"model.layers.2.input_layernorm.weight": ones}
	if _, err := Load(folder(t, extra), false); err == nil || !strings.Contains(err.Error(), "has no place") {
		t.Errorf("a third layer gave %v", err)
	}
	extra["model.layers.2.eh_proj.weight"] = ones
	if _, err := Load(folder(t, extra), false); err != nil {
		t.Error(err)
	}
}

func TestIdentityFollowsEveryPartAndSettingOfExpertsAndLatents(t *testing.T) {
	const base = deepSeekV3 + `,"rope_scaling": {"type": "yarn", "factor": 4}`
	m, parts := outline(mustParse(t, base))
	m.allot(parts, &arena{make([]uint32, int(arenaWords(parts)))})
	draw(parts, 1)
	seen := [][32]byte{m.Identity()}
	check := func(change string, identity [32]byte) {
		if slices.Contains(seen, identity) {
			t.Errorf("a change of %s went unseen", change)
		}
		seen = append(seen, identity)
	}
	for _, p := range parts {
		switch {
		case !strings.HasPrefix(p.name, "model.layers."): // KV does not depend on the head
			continue
		case p.matrix != nil:
			p.matrix.Words[0] ^= 1
		default:
			(*p.vector)[0]++
		}
		check(p.name, m.Identity())
	}
	for _, change := range []string{
		`"num_experts_per_tok": 3`, `"n_group": 2`, `"topk_group": 1`, `"norm_topk_prob": false`, `"routed_scaling_factor": 2`, `"rope_interleave": false`,
		`"rope_scaling": {"type": "yarn", "factor": 4, "mscale": 2}`,
		`"rope_scaling": {"type": "yarn", "factor": 4, "mscale_all_dim": 2}`,
		`"rope_scaling": {"type": "yarn", "factor": 4, "truncate": false}`,
	} {
		check(change, Random(mustParse(t, base+","+change), 1).Identity())
	}
}
