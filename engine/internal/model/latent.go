package model

import "math"

// LatentNormEpsilon is that of MLA's own two norms, whatever rms_norm_eps says.
const LatentNormEpsilon = 1e-6

// MLA is the shape of multi-head latent attention, in which every head's key and value
// are products of one short vector, the latent. Positions cannot go through those
// products, so each query and key has a further, rotary part of Config.HeadDim, and
// all heads share the key's.
type MLA struct {
	Rank      int // of the latent
	QueryRank int // of the queries' own latent, or 0 if they have none
	KeyDim    int // of a head's query and key, less the rotary part
	ValueDim  int
	// Interleaved means that RoPE pairs neighbours, and not the two halves.
	Interleaved bool
}

// Latent is what a layer with MLA has in place of Key and Value.
type Latent struct {
	QueryDown Matrix    // makes the input of Layer.Query, with MLA.QueryRank
	QueryNorm []float32 // nil without
	Down      Matrix    // makes the latent, followed by the rotary key
	Norm      []float32

	// For each head, Absorb takes a query to the vector whose product with a latent is the
	// query's with that latent's key. Expand takes a latent, or a mix of them, to a value.
	Absorb, Expand []Matrix
}

func (f configFile) mla(layers, heads int) *MLA {
	if !f.deepSeek() {
		return nil
	}
	m := &MLA{
		Rank: f.evenSize(maxHidden, "kv_lora_rank"), KeyDim: f.evenSize(maxHeadDim, "qk_nope_head_dim"), ValueDim: f.evenSize(maxHeadDim, "v_head_dim"),
		Interleaved: f.family == "deepseek_v2" || f.Flag("rope_interleave"),
	}
	if f.Has("q_lora_rank") {
		m.QueryRank = f.evenSize(maxHidden, "q_lora_rank")
	}
	if heads > maxRepeats/max(1, layers) {
		f.Fail("num_hidden_layers times num_attention_heads must be at most %d", maxRepeats)
	}
	return m
}

// LatentGain returns the factor of MLA's attention scores. YaRN's correction is in it
// twice, for the query and the key, since it applies to more than their rotary parts.
func (c *Config) LatentGain() float32 {
	gain := 1 / math.Sqrt(float64(c.MLA.KeyDim+c.HeadDim))
	if s := c.RopeScaling; s.Type != "default" && s.Factor > 1 {
		gain *= s.lengthen(s.MScaleAllDim) * s.lengthen(s.MScaleAllDim)
	}
	return float32(gain)
}

func (ps *partList) latentAttention(block string, l *Layer, c *Config) {
	mla := c.MLA
	w := &Latent{Absorb: make([]Matrix, c.Heads), Expand: make([]Matrix, c.Heads)}
	l.Latent = w
	if queries := c.Heads * (mla.KeyDim + c.HeadDim); mla.QueryRank == 0 {
		ps.linear(block+"q_proj", &l.Query, queries, c.Hidden, queryGain, false)
	} else {
		ps.linear(block+"q_a_proj", &w.QueryDown, mla.QueryRank, c.Hidden, 1, c.QKVBias)
		ps.norm(block+"q_a_layernorm", &w.QueryNorm, mla.QueryRank)
		ps.linear(block+"q_b_proj", &l.Query, queries, mla.QueryRank, queryGain, false)
	}
	ps.linear(block+"kv_a_proj_with_mqa", &w.Down, mla.Rank+c.HeadDim, c.Hidden, 1, c.QKVBias)
	ps.norm(block+"kv_a_layernorm", &w.Norm, mla.Rank)

	// One tensor has the rows of each head's key, and then of its value.
	name, headRows := block+"kv_b_proj.weight", mla.KeyDim+mla.ValueDim
	shape := []int{c.Heads * headRows, mla.Rank}
	for h := range c.Heads {
		absorb := ps.matrix(name, &w.Absorb[h], mla.Rank, mla.KeyDim, math.Sqrt(float64(mla.KeyDim)/float64(mla.Rank)))
		absorb.shape, absorb.skip, absorb.exact = shape, int64(h*headRows)*int64(mla.Rank), true
		absorb.transposed = true
		expand := ps.matrix(name, &w.Expand[h], mla.ValueDim, mla.Rank, 1)
		expand.shape, expand.skip, expand.exact = shape, int64(h*headRows+mla.KeyDim)*int64(mla.Rank), true
	}
	ps.linear(block+"o_proj", &l.Output, c.Hidden, c.Heads*mla.ValueDim, 1, c.OutputBias)
}
