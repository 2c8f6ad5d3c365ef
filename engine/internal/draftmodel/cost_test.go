package draftmodel_test

import (
	"testing"

	"github.com/tmbench/tmbench/engine/internal/draftmodel"
	"github.com/tmbench/tmbench/engine/internal/model"
)

func TestTheCostIsThatOfTheWeightsThatATokenUses(t *testing.T) {
	dense := model.Config{Layers: 4, Hidden: 128, Intermediate: 256, Heads: 4, KVHeads: 4, HeadDim: 32, Vocab: 640}
	shallow, tied, sparse := dense, dense, dense
	shallow.Layers, tied.Tied = 1, true
	sparse.MoE = &model.MoE{Layers: []int{0, 1, 2, 3}, Experts: 16, Active: 2, Width: 128, Groups: 1, ActiveGroups: 1}
	// In matrices of 128 x 128, a layer is 10 and the head 5. A router is an eighth.
	for name, c := range map[string]struct {
		draft       *model.Model
		least, most float64
	}{
		"one layer":       {model.Random(shallow, 1), 15.0 / 45, 15.0 / 45},
		"a tied head":     {model.Random(tied, 1), 1, 1},
		"2 of 16 experts": {model.Random(sparse, 1), 45.5 / 45, 45.5 / 45},
		"int8":            {model.RandomAs(dense, 1, model.Int8), 0.5, 0.6},
	} {
		if got := draftmodel.RelativeCost(model.Random(dense, 1), c.draft); got < c.least || got > c.most {
			t.Errorf("%s costs %g, want %g to %g", name, got, c.least, c.most)
		}
	}
}
