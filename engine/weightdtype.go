package engine

import (
	"fmt"

	"github.com/tmbench/tmbench/engine/internal/model"
)

// precisions are the types that a real back end takes. The simulator takes any of sizing's.
var precisions = map[string]model.Precision{"": model.AsStored, "int8": model.Int8, "int4": model.Int4}

func (s Settings) precision() model.Precision { return precisions[s.WeightDtype] }

func (s Settings) validateWeightDtype() error {
	if _, known := precisions[s.WeightDtype]; !known && s.Backend != simBackend {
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
