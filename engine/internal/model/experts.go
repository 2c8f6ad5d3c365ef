package model

import (
	"fmt"
	"slices"
)

// MoE is the shape of a mixture of experts: in place of one MLP a layer has many,
// and a router that sends each token to a few.
type MoE struct {
	Layers  []int // those that have experts; the others are dense
	Experts int
	Active  int // the experts that a token goes to
	Width   int // an expert's intermediate size
	Shared  int // further experts, which every token goes to

	// The experts are in equal Groups, and a token's come from its best ActiveGroups.
	// Both are 1 where there is no such limit.
	Groups, ActiveGroups int
	// Sigmoid is DeepSeek V3's router. It scores by a sigmoid and not a softmax, adds
	// a bias to choose, and ranks a group by its two best experts and not its best.
	Sigmoid bool
	// A token's weights are its experts' scores, made to sum to 1 if Normalise, times Scale.
	Normalise bool
	Scale     float64

	mixtralNames bool // of the tensors
}

// Experts is the feed-forward block of a layer with a mixture of experts.
type Experts struct {
	Router     Matrix
	ChoiceBias []float32 // nil without MoE.Sigmoid
	Routed     []MLP
	Shared     *MLP // the shared experts side by side, or nil
}

// moe returns nil for a model whose layers are all dense.
func (f configFile) moe(layers int) *MoE {
	m := &MoE{Groups: 1, ActiveGroups: 1, Scale: 1}
	sparse, width := func(int) bool { return true }, "moe_intermediate_size"
	switch f.family {
	case "mixtral":
		m.Normalise, m.mixtralNames, width = true, true, "intermediate_size"
	case "qwen3_moe":
		var dense []int
		f.Decode("mlp_only_layers", &dense)
		step := f.Size(maxLayers, "decoder_sparse_step")
		sparse = func(layer int) bool { return (layer+1)%step == 0 && !slices.Contains(dense, layer) }
		m.Normalise = f.Flag("norm_topk_prob")
	case "deepseek_v2", "deepseek_v3":
		first := f.Number("first_k_dense_replace")
		sparse = func(layer int) bool { return layer >= first }
	default:
		return nil
	}
	for layer := range min(layers, maxLayers) {
		if sparse(layer) {
			m.Layers = append(m.Layers, layer)
		}
	}
	if m.Layers == nil {
		return nil
	}
	// transformers 5 renames the count of some families as it saves them.
	counts := []string{"num_experts", "num_local_experts"}
	if f.deepSeek() {
		counts = slices.Insert(counts, 0, "n_routed_experts")
	}
	m.Experts = f.Size(maxRepeats/len(m.Layers), counts...)
	m.Active, m.Width = f.Size(m.Experts, "num_experts_per_tok"), f.evenSize(maxIntermediate, width)
	if f.deepSeek() {
		f.deepSeekRouting(m)
	}
	return m
}

// deepSeekRouting refuses what no published model has, and transformers would ignore.
func (f configFile) deepSeekRouting(m *MoE) {
	m.Shared, m.Normalise, m.Sigmoid = f.Number("n_shared_experts"), f.Flag("norm_topk_prob"), f.family == "deepseek_v3"
	f.Decode("routed_scaling_factor", &m.Scale)
	method := f.Text("topk_method")
	if m.Sigmoid || method == "group_limited_greedy" {
		m.Groups = f.Size(m.Experts, "n_group")
		m.ActiveGroups = f.Size(m.Groups, "topk_group")
	}
	scoring, methods := "softmax", []string{"greedy", "group_limited_greedy"}
	if m.Sigmoid {
		scoring, methods = "sigmoid", []string{"noaux_tc"}
	}
	switch groupSize := m.Experts / m.Groups; {
	case !slices.Contains(methods, method):
		f.Fail("topk_method %s is not supported with model_type %s, only %q", f.Show("topk_method"), f.family, methods)
	case f.Has("scoring_func") && f.Text("scoring_func") != scoring:
		f.Fail("scoring_func %s is not supported with model_type %s, only %s", f.Show("scoring_func"), f.family, scoring)
	case m.Normalise && !m.Sigmoid:
		f.Fail("norm_topk_prob is not supported with model_type %s", f.family)
	case f.Has("moe_layer_freq") && f.Show("moe_layer_freq") != "1":
		f.Fail("a moe_layer_freq other than 1 is not supported")
	case m.Shared > maxIntermediate/m.Width:
		f.Fail("n_shared_experts must be from 0 to %d, not %d", maxIntermediate/m.Width, m.Shared)
	case m.Scale <= 0 || m.Scale > 1e6:
		f.Fail("routed_scaling_factor must be over 0 and at most 1e6, not %g", m.Scale)
	case m.Experts%m.Groups != 0:
		f.Fail("n_group %d does not divide n_routed_experts %d", m.Groups, m.Experts)
	case m.Sigmoid && groupSize < 2:
		f.Fail("n_group %d leaves a group fewer than the two experts that it is ranked by", m.Groups)
	case m.Active > m.ActiveGroups*groupSize:
		f.Fail("num_experts_per_tok %d is more than the %d experts in topk_group groups", m.Active, m.ActiveGroups*groupSize)
	}
}

// experts lists a layer's router and experts. Published checkpoints have tensors for each
// expert. transformers 5 holds a layer's stacked, and saves them so under save_original_format=False.
func (ps *partList) experts(layer string, c *Config) *Experts {
	moe := c.MoE
	e := &Experts{Routed: make([]MLP, moe.Experts)}
	block, gate, up, down := layer+"mlp.", "gate_proj", "up_proj", "down_proj"
	if moe.mixtralNames {
		block, gate, up, down = layer+"block_sparse_moe.", "w1", "w3", "w2"
	}
	router := ps.matrix(block+"gate.weight", &e.Router, moe.Experts, c.Hidden, 1)
	router.exact, router.stacked = true, &location{layer + "mlp.gate.weight", router.shape, 0}
	if moe.Sigmoid {
		ps.vector(block+"gate.e_score_correction_bias", &e.ChoiceBias, moe.Experts, 0)
	}
	gatesAndUps, downs := layer+"mlp.experts.gate_up_proj", layer+"mlp.experts.down_proj"
	wide, narrow, size := []int{moe.Experts, 2 * moe.Width, c.Hidden}, []int{moe.Experts, c.Hidden, moe.Width}, int64(moe.Width)*int64(c.Hidden)
	for i := range e.Routed {
		expert, n := &e.Routed[i], int64(i)
		name := func(matrix string) string { return fmt.Sprintf("%sexperts.%d.%s.weight", block, i, matrix) }
		ps.matrix(name(gate), &expert.Gate, moe.Width, c.Hidden, 1).stacked = &location{gatesAndUps, wide, 2 * n * size}
		ps.matrix(name(up), &expert.Up, moe.Width, c.Hidden, 1).stacked = &location{gatesAndUps, wide, (2*n + 1) * size}
		ps.matrix(name(down), &expert.Down, c.Hidden, moe.Width, 1).stacked = &location{downs, narrow, n * size}
	}
	if moe.Shared > 0 {
		e.Shared = new(MLP)
		ps.mlp(block+"shared_experts.", e.Shared, c, moe.Shared*moe.Width)
	}
	return e
}
