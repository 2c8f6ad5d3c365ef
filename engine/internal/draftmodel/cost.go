package draftmodel

import "github.com/tmbench/tmbench/engine/internal/model"

// RelativeCost estimates what a step of the draft model costs, where the same step of the
// target costs 1. It goes by the bytes of weights that a token passes through, and not by
// a clock, so that the same requests get the same drafts on any machine.
func RelativeCost(target, draft *model.Model) float64 {
	return float64(activeBytes(draft)) / float64(activeBytes(target))
}

func activeBytes(m *model.Model) int64 {
	active := m.Bytes()
	if !m.Tied { // a token reads only one row of it
		active -= size(&m.Embedding)
	}
	for i := range m.Decoder {
		if e := m.Decoder[i].Experts; e != nil {
			each := &e.Routed[0]
			active -= int64(m.MoE.Experts-m.MoE.Active) * (size(&each.Gate) + size(&each.Up) + size(&each.Down))
		}
	}
	return active
}

func size(m *model.Matrix) int64 { return 4 * int64(len(m.Words)) }
