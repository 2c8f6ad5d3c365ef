package model

import "testing"

func TestIdentityFollowsAnyWeightThatKVDependsOn(t *testing.T) {
	tiny := func() *Model {
		return Random(Config{Layers: 2, Hidden: 8, Intermediate: 8, Heads: 2, KVHeads: 1, HeadDim: 4, Vocab: 9, QKNorm: true, QKVBias: true}, 1)
	}
	seen := map[[32]byte]string{tiny().Identity(): "nothing"}
	for name, change := range map[string]func(*Model){
		"nothing":    func(*Model) {},
		"embedding":  func(m *Model) { m.Embedding.Words[3] ^= 1 },
		"one weight": func(m *Model) { m.Decoder[0].Down.Words[5] ^= 1 },
		"a bias":     func(m *Model) { m.Decoder[1].Key.Bias[0]++ },
		"a norm":     func(m *Model) { m.Decoder[1].KeyNorm[0]++ },
		"RoPE":       func(m *Model) { m.RopeScaling.Factor = 2 },
		"mscale":     func(m *Model) { m.RopeScaling.MScale, m.RopeScaling.MScaleAllDim = 1, 2 },
		"truncate":   func(m *Model) { m.RopeScaling.Truncate = new(false) },
		"a window":   func(m *Model) { m.Windows = map[int]int{0: 5} },
	} {
		m := tiny()
		change(m)
		other, known := seen[m.Identity()]
		if known != (name == "nothing") {
			t.Errorf("after a change of %s it is that of %q", name, other)
		}
		seen[m.Identity()] = name
	}
}
