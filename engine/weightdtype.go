package engine

import (
	"fmt"

	"github.com/tmbench/tmbench/engine/internal/model"
)

func (s Settings) precision() model.Precision { return model.Precisions[s.WeightDtype] }

// validateWeightDtype leaves the simulator's types to sizing.
func (s Settings) validateWeightDtype() error {
	if _, known := model.Precisions[s.WeightDtype]; !known && s.Backend != simBackend {
		return fmt.Errorf("--weight-dtype must be int8 or int4, not %q; leave it out for the checkpoint's own type, or simulate another with --backend sim", s.WeightDtype)
	}
	return nil
}

// quantised ends a model's description.
func quantised(p model.Precision) string {
	if p == model.AsStored {
		return ""
	}
	return ", quantised to " + p.String()
}
