package model

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tmbench/tmbench/engine/internal/modelconfig"
)

// classes has the transformers class of each supported model_type.
var classes = map[string]string{
	"llama": "LlamaForCausalLM", "mistral": "MistralForCausalLM", "qwen2": "Qwen2ForCausalLM", "qwen3": "Qwen3ForCausalLM",
	"mixtral": "MixtralForCausalLM", "qwen3_moe": "Qwen3MoeForCausalLM", "deepseek_v2": "DeepseekV2ForCausalLM", "deepseek_v3": "DeepseekV3ForCausalLM",
}

// defaults are what transformers assumes for keys that a file leaves out. The main
// sizes have none here: a file without them is damaged.
var defaults = map[string]map[string]any{
	"llama":   {"max_position_embeddings": 2048.0},
	"mistral": {"max_position_embeddings": 131072.0, "num_key_value_heads": 8.0, "sliding_window": 4096.0},
	"qwen2":   {"max_position_embeddings": 32768.0, "num_key_value_heads": 32.0, "sliding_window": 4096.0, "max_window_layers": 28.0},
	"qwen3":   {"max_position_embeddings": 32768.0, "num_key_value_heads": 32.0, "sliding_window": 4096.0, "max_window_layers": 28.0, "head_dim": 128.0},

	"mixtral":   {"max_position_embeddings": 131072.0, "num_key_value_heads": 8.0, "rms_norm_eps": 1e-5, "rope_theta": 1e6, "num_experts_per_tok": 2.0},
	"qwen3_moe": {"max_position_embeddings": 32768.0, "num_key_value_heads": 4.0, "sliding_window": 4096.0, "num_experts_per_tok": 8.0, "decoder_sparse_step": 1.0},

	"deepseek_v2": {"max_position_embeddings": 2048.0, "q_lora_rank": 1536.0, "n_shared_experts": 2.0, "topk_method": "greedy"},
	"deepseek_v3": {
		"max_position_embeddings": 4096.0, "q_lora_rank": 1536.0, "n_shared_experts": 1.0, "topk_method": "noaux_tc", "rope_interleave": true,
		"num_experts_per_tok": 8.0, "first_k_dense_replace": 3.0, "n_group": 8.0, "topk_group": 4.0, "norm_topk_prob": true, "routed_scaling_factor": 2.5,
	},
}

// A configFile is a config.json of a supported model_type, as transformers 4 or 5 writes it.
type configFile struct {
	*modelconfig.File
	family string
}

// number is Number with a null taken for the family's default.
func (f configFile) number(key string) int {
	if assumed, ok := defaults[f.family][key].(float64); ok && !f.Has(key) {
		return int(assumed)
	}
	return f.Number(key)
}

// evenSize is Size for a width that is a matrix's columns, which the kernels take in pairs.
func (f configFile) evenSize(limit int, key string) int {
	n := f.Size(limit, key)
	if n%2 != 0 {
		f.Fail("%s must be even, not %d", key, n)
	}
	return n
}

func (f configFile) deepSeek() bool { return strings.HasPrefix(f.family, "deepseek") }

type ropeKeys struct {
	RopeScaling
	OldType     string  `json:"type"`
	Theta       float64 `json:"rope_theta"`
	RotaryShare float64 `json:"partial_rotary_factor"`
}

// tokenIDs is written as one number or as a list.
type tokenIDs []int

func (t *tokenIDs) UnmarshalJSON(data []byte) error {
	if json.Unmarshal(data, (*[]int)(t)) == nil {
		return nil
	}
	*t = tokenIDs{0}
	if json.Unmarshal(data, &(*t)[0]) != nil {
		return fmt.Errorf("eos_token_id must be a token id or a list of them, not %.40s", data)
	}
	return nil
}

// ReadConfig reads the shape of the model in a Hugging Face folder.
func ReadConfig(dir string) (Config, error) {
	path := filepath.Join(dir, "config.json")
	data, err := modelconfig.ReadText(path)
	if err != nil {
		return Config{}, err
	}
	c, err := parseConfig(data)
	if err != nil {
		return Config{}, fmt.Errorf("%s: %w", path, err)
	}

	path = filepath.Join(dir, "generation_config.json")
	data, err = modelconfig.ReadText(path)
	if errors.Is(err, fs.ErrNotExist) {
		return c, nil
	} else if err != nil {
		return Config{}, err
	}
	generation, err := modelconfig.Parse(data)
	if err == nil {
		err = c.addEOS(generation)
	}
	if err != nil {
		return Config{}, fmt.Errorf("%s: %w", path, err)
	}
	return c, nil
}

func parseConfig(data []byte) (Config, error) {
	file, err := modelconfig.Parse(data)
	if err != nil {
		return Config{}, err
	}
	f := configFile{file, file.Text("model_type")}
	if classes[f.family] == "" {
		return Config{}, fmt.Errorf("model_type %q is not supported, only %s", f.family, strings.Join(slices.Sorted(maps.Keys(classes)), ", "))
	}
	f.Strict = true
	f.Assume(defaults[f.family])
	rope := ropeKeys{}
	if f.Has("rope_scaling") {
		f.Decode("rope_scaling", &rope)
	} else {
		f.Decode("rope_parameters", &rope)
	}
	f.checkFeatures(rope)
	c := f.shape(rope)
	if err := cmp.Or(f.Err(), c.checkSizes()); err != nil {
		return Config{}, err
	}
	c.Windows, err = f.windows(c.Layers)
	err = cmp.Or(f.Err(), err, c.checkRope(), c.addEOS(file))
	if s := c.RopeScaling; s.Type == "yarn" { // Qwen has users turn it on and leave max_position_embeddings as it is
		c.Context = max(c.Context, int(min(s.Factor*s.OriginalContext, maxContext)))
	}
	return c, err
}

func (f configFile) shape(rope ropeKeys) Config {
	qwen3 := strings.HasPrefix(f.family, "qwen3")
	biased := f.Flag("attention_bias") && (f.family == "llama" || qwen3 || f.deepSeek())
	c := Config{
		Layers: f.Number("num_hidden_layers"), Hidden: f.Number("hidden_size"), Intermediate: f.Number("intermediate_size"),
		Heads: f.Number("num_attention_heads"), KVHeads: f.Number("num_key_value_heads", "num_attention_heads"),
		Vocab: f.Number("vocab_size"), Context: f.number("max_position_embeddings"),
		NormEpsilon: 1e-6, RopeTheta: 10000, RopeScaling: rope.RopeScaling,
		Tied: f.Flag("tie_word_embeddings"), QKNorm: qwen3,
		QKVBias: biased || f.family == "qwen2", OutputBias: biased, MLPBias: f.Flag("mlp_bias") && (f.family == "llama" || f.family == "deepseek_v2"),
	}
	f.Decode("rms_norm_eps", &c.NormEpsilon)
	f.Decode("rope_theta", &c.RopeTheta)
	c.RopeTheta = cmp.Or(rope.Theta, c.RopeTheta)
	c.HeadDim = cmp.Or(f.number("head_dim"), c.Hidden/max(1, c.Heads))
	c.MoE, c.MLA = f.moe(c.Layers), f.mla(c.Layers, c.Heads)
	if c.MLA != nil {
		c.KVHeads, c.HeadDim = 1, f.evenSize(maxHeadDim, "qk_rope_head_dim")
	}
	s := &c.RopeScaling
	s.Type, s.OriginalContext = cmp.Or(s.Type, rope.OldType), cmp.Or(s.OriginalContext, float64(c.Context))
	return c
}

func (f configFile) checkFeatures(rope ropeKeys) {
	var architectures []string
	activation, rotaryShare := "silu", 1.0
	f.Decode("architectures", &architectures)
	f.Decode("hidden_act", &activation)
	f.Decode("partial_rotary_factor", &rotaryShare)
	switch {
	case len(architectures) > 0 && !slices.Contains(architectures, classes[f.family]):
		f.Fail("architecture %s is not supported, only %s", strings.Join(architectures, ", "), classes[f.family])
	case f.Has("quantization_config"):
		f.Fail("quantization_config is not supported; use the model's bf16, fp16 or fp32 weights")
	case activation != "silu" && activation != "swish":
		f.Fail("hidden_act %q is not supported, only silu", activation)
	case f.Flag("rope_interleaved"):
		f.Fail("rope_interleaved is not supported")
	case cmp.Or(rope.RotaryShare, rotaryShare) != 1:
		f.Fail("a partial_rotary_factor other than 1 is not supported")
	}
}

// The limits are far above any model, and keep products of sizes within an int.
const (
	maxLayers       = 1 << 10
	maxHidden       = 1 << 17
	maxIntermediate = 1 << 20
	maxHeadDim      = 1 << 12
	maxContext      = 1 << 30
	maxRepeats      = 1 << 17 // experts, or MLA's heads, in all layers: each has matrices of its own
)

func (c *Config) checkSizes() error {
	for _, size := range []struct {
		key         string
		value, most int
		even        bool
	}{
		{"num_hidden_layers", c.Layers, maxLayers, false},
		{"hidden_size", c.Hidden, maxHidden, true},
		{"intermediate_size", c.Intermediate, maxIntermediate, true},
		{"num_attention_heads", c.Heads, 1 << 10, false},
		{"num_key_value_heads", c.KVHeads, 1 << 10, false},
		{"head_dim", c.HeadDim, maxHeadDim, true},
		{"vocab_size", c.Vocab, 1 << 24, false},
		{"max_position_embeddings", c.Context, maxContext, false},
	} {
		if size.value < 1 || size.value > size.most {
			return fmt.Errorf("%s must be from 1 to %d, not %d", size.key, size.most, size.value)
		}
		if size.even && size.value%2 != 0 {
			return fmt.Errorf("%s must be even, not %d", size.key, size.value)
		}
	}
	if c.Heads%c.KVHeads != 0 {
		return fmt.Errorf("num_key_value_heads %d does not divide num_attention_heads %d", c.KVHeads, c.Heads)
	}
	if c.NormEpsilon <= 0 {
		return fmt.Errorf("rms_norm_eps must be over 0, not %g", c.NormEpsilon)
	}
	return nil
}

func (f configFile) windows(layers int) (map[int]int, error) {
	var window int
	var layerTypes []string
	f.Decode("sliding_window", &window)
	f.Decode("layer_types", &layerTypes)
	qwen, byLayer := strings.HasPrefix(f.family, "qwen"), f.family == "qwen2" || f.family == "qwen3"
	switch {
	case !f.Has("sliding_window"), qwen && !f.Flag("use_sliding_window"):
		if i := slices.IndexFunc(layerTypes, func(t string) bool { return t != "full_attention" }); i >= 0 {
			return nil, fmt.Errorf("layer_types has %q, but no sliding window is in use", layerTypes[i])
		}
		return nil, nil
	case f.family == "llama", f.deepSeek():
		return nil, fmt.Errorf("sliding_window is not supported with model_type %s", f.family)
	case window < 1:
		return nil, fmt.Errorf("sliding_window must be at least 1, not %d", window)
	case layerTypes != nil && !byLayer:
		return nil, fmt.Errorf("layer_types is not supported with model_type %s", f.family)
	case layerTypes != nil && len(layerTypes) != layers:
		return nil, fmt.Errorf("layer_types has %d entries for %d layers", len(layerTypes), layers)
	}
	windows := map[int]int{}
	for i := range layers {
		slides := !byLayer || i >= f.number("max_window_layers")
		if layerTypes != nil {
			slides = layerTypes[i] == "sliding_attention"
			if !slides && layerTypes[i] != "full_attention" {
				return nil, fmt.Errorf("layer_types has %q, which is not supported", layerTypes[i])
			}
		}
		if slides {
			windows[i] = window
		}
	}
	return windows, nil
}

func (c *Config) addEOS(f *modelconfig.File) error {
	var ids tokenIDs
	f.Decode("eos_token_id", &ids)
	for _, id := range ids {
		if id < 0 || id >= c.Vocab {
			return fmt.Errorf("eos_token_id %d is outside the vocabulary of %d", id, c.Vocab)
		}
	}
	c.EOS = slices.Compact(slices.Sorted(slices.Values(append(c.EOS, ids...))))
	return f.Err()
}
