package model

import (
	"encoding/binary"
	"encoding/json"
	"maps"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
)

// config returns a small config.json. Keys in extra override the others.
func config(extra string) []byte {
	return []byte(`{"model_type": "llama", "num_hidden_layers": 2, "hidden_size": 8, "intermediate_size": 6,
		"num_attention_heads": 2, "num_key_value_heads": 1, "vocab_size": 5, "eos_token_id": 3` + extra + `}`)
}

var refused = map[string]string{
	`,`:                     "this is not JSON",
	`,"model_type": "gpt2"`: `model_type "gpt2" is not supported`,
	`,"architectures": ["LlamaForSequenceClassification"]`: "only LlamaForCausalLM",

	`,"quantization_config": {}`:    "quantization_config",
	`,"hidden_act": "gelu"`:         "only silu",
	`,"hidden_size": "8"`:           `hidden_size is "8", not a whole number`,
	`,"hidden_size": 9`:             "hidden_size must be even",
	`,"num_attention_heads": 0`:     "num_attention_heads must be from 1",
	`,"num_key_value_heads": 3`:     "does not divide",
	`,"rms_norm_eps": 0`:            "rms_norm_eps",
	`,"eos_token_id": [1, 5]`:       "eos_token_id 5 is outside",
	`,"eos_token_id": "</s>"`:       "eos_token_id must be",
	`,"partial_rotary_factor": 0.5`: "partial_rotary_factor",
	`,"rope_interleaved": true`:     "rope_interleaved",
	`,"rope_theta": 0`:              "rope_theta",
	`,"sliding_window": 4`:          "sliding_window is not supported",

	`,"rope_scaling": {"type": "longrope"}`:                              `"longrope" is not supported`,
	`,"rope_scaling": {"factor": 2}`:                                     `type "" is not supported`,
	`,"rope_scaling": {"type": "linear"}`:                                "at least 1",
	`,"rope_parameters": {"rope_type": "llama3", "factor": 8}`:           "low_freq_factor",
	`,"rope_scaling": {"type": "yarn", "factor": 2, "beta_fast": -1}`:    "out of range",
	`,"model_type": "mistral", "sliding_window": 0`:                      "sliding_window must be",
	`,"model_type": "qwen3", "layer_types": ["linear_attention"]`:        "linear_attention",
	`,"model_type": "qwen2", "use_sliding_window":true,"layer_types":[]`: "0 entries for 2 layers",
}

func TestConfigIsRefusedWithTheReason(t *testing.T) {
	for _, cases := range []map[string]string{refused, refusedArchitectures} {
		for extra, want := range cases {
			if _, err := parseConfig(config(extra)); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%s: got %v, want %q", extra, err, want)
			}
		}
	}
}

func TestWindows(t *testing.T) {
	const qwen = `,"model_type": "qwen2", "sliding_window": 9, "max_window_layers": 1`
	for extra, want := range map[string]map[int]int{
		`,"model_type": "mistral"`:                         {0: 4096, 1: 4096},
		`,"model_type": "mistral", "sliding_window": null`: nil,
		qwen:                                 nil,
		qwen + `,"use_sliding_window": true`: {1: 9},
		qwen + `,"use_sliding_window": true, "layer_types": ["sliding_attention", "full_attention"]`: {0: 9},
	} {
		if c, err := parseConfig(config(extra)); err != nil || !maps.Equal(c.Windows, want) {
			t.Errorf("%s: got %v, %v; want %v", extra, c.Windows, err, want)
		}
	}
}

func TestRopeKeysOfTransformers4And5Agree(t *testing.T) {
	const keys = `"factor": 4, "original_max_position_embeddings": 1024`
	v4, err4 := parseConfig(config(`,"rope_theta": 500, "rope_scaling": {"type": "yarn", ` + keys + `}`))
	v5, err5 := parseConfig(config(`,"rope_parameters": {"rope_theta": 500, "rope_type": "yarn", ` + keys + `}`))
	if err4 != nil || err5 != nil || !reflect.DeepEqual(v4, v5) || v4.RopeTheta != 500 || v4.Context != 4096 {
		t.Errorf("got\n%+v, %v\n%+v, %v", v4, err4, v5, err5)
	}
}

func FuzzConfig(f *testing.F) {
	f.Add(config(`,"model_type": "qwen3", "rope_scaling": {"type": "yarn", "factor": 4}`))
	for _, extra := range slices.AppendSeq([]string{mixtral, deepSeekV2, deepSeekV3}, maps.Keys(refused)) {
		f.Add(config(extra))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		c, err := parseConfig(data)
		if err != nil {
			return
		}
		frequencies, gain := c.Rope()
		if slices.ContainsFunc(append(frequencies, gain), math.IsNaN) {
			t.Errorf("RoPE has %v and %v", frequencies, gain)
		}
		if _, parts := outline(c); arenaWords(parts) < 1<<16 {
			Random(c, 1).Embed(make([]float32, c.Hidden), 0)
		}
	})
}

// A tensor has one 16-bit value throughout.
type tensor struct {
	dtype string
	shape []int
	fill  uint16
}

const bf16One = 0x3f80

func write(t *testing.T, dir, name string, data []byte) {
	t.Helper()
	if err := os.WriteFile(filepath.Join(dir, name), data, 0o600); err != nil {
		t.Fatal(err)
	}
}

// folder writes a tied model of ones, with some tensors added, replaced or, if
// they have no type, left out.
func folder(t *testing.T, changes map[string]tensor) string {
	t.Helper()
	dir, text := t.TempDir(), config(`,"tie_word_embeddings": true`)
	write(t, dir, "config.json", text)
	c, err := parseConfig(text)
	if err != nil {
		t.Fatal(err)
	}
	_, parts := outline(c)
	tensors := map[string]tensor{}
	for _, p := range parts {
		tensors[p.name] = tensor{"BF16", p.shape, bf16One}
	}
	maps.Copy(tensors, changes)
	entries, data := map[string]any{}, []byte{}
	for name, x := range tensors {
		if x.dtype == "" {
			continue
		}
		start, count := len(data), 1
		for _, n := range x.shape {
			count *= n
		}
		if x.dtype == "F32" {
			count *= 2
		}
		data = append(data, slices.Repeat(binary.LittleEndian.AppendUint16(nil, x.fill), count)...)
		entries[name] = map[string]any{"dtype": x.dtype, "shape": x.shape, "data_offsets": []int{start, len(data)}}
	}
	header, _ := json.Marshal(entries)
	write(t, dir, "model.safetensors", slices.Concat(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header, data))
	return dir
}

func TestLoadHoldsATiedHeadOnce(t *testing.T) {
	dir := folder(t, map[string]tensor{
		headName: {"BF16", []int{5, 8}, bf16One}, "model.layers.0.self_attn.rotary_emb.inv_freq": {"F32", []int{2}, 0},
	})
	write(t, dir, "generation_config.json", []byte(`{"eos_token_id": [4, 3]}`))
	m, err := Load(dir, false)
	if err != nil {
		t.Fatal(err)
	}
	if &m.Head.Words[0] != &m.Embedding.Words[0] || !slices.Equal(m.EOS, []int{3, 4}) {
		t.Errorf("the head is at %p, the embedding at %p, and EOS is %v", m.Head.Words, m.Embedding.Words, m.EOS)
	}
}

func TestLoadNamesTheTensorAndTheReason(t *testing.T) {
	const norm = "model.norm.weight"
	for _, c := range []struct {
		name   string
		tensor tensor
		want   string
	}{
		{norm, tensor{}, "lack"},
		{norm, tensor{"I16", []int{8}, 0}, "only BF16, F16 and F32"},
		{norm, tensor{"F16", []int{8}, 0x7c00}, "infinity"},
		{norm, tensor{"F32", []int{8}, 0xffc0}, "NaN"},
		{embeddingName, tensor{"BF16", []int{5, 8}, 0x7fc0}, "NaN"},
		{embeddingName, tensor{"BF16", []int{8, 5}, 0}, "calls for [5 8]"},
		{headName, tensor{"BF16", []int{5, 8}, 0}, "differs from the embedding"},
		{"model.layers.0.self_attn.q_proj.bias", tensor{"BF16", []int{8}, 0}, "has no place"},
	} {
		dir := folder(t, map[string]tensor{c.name: c.tensor})
		_, err := Load(dir, false)
		for _, want := range []string{dir, c.name, c.want} {
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
	}
}

func TestDummyNeedsOnlyTheConfig(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, "config.json", config(`,"model_type": "qwen2"`))
	m, err := Load(dir, true)
	if err != nil {
		t.Fatal(err)
	}
	if want := Random(m.Config, 1); !reflect.DeepEqual(m, want) || m.Head.Words[0] == 0 {
		t.Error("the weights are not those of the seed")
	}

	write(t, dir, "config.json", config(`,"hidden_size": 131072, "head_dim": 8, "intermediate_size": 1048576, "num_hidden_layers": 1024`))
	if _, err := Load(dir, true); err == nil || !strings.Contains(err.Error(), "MiB") {
		t.Errorf("a model of petabytes gave %v", err)
	}
}

func TestConfigMayStartWithAByteOrderMark(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, "config.json", append([]byte("\ufeff"), config("")...))
	if c, err := ReadConfig(dir); err != nil || c.Layers != 2 {
		t.Errorf("got %+v, %v", c, err)
	}
}
