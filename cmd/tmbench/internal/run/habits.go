package run

import (
	"strings"

	"github.com/spf13/pflag"

	"github.com/tmbench/tmbench/workloads"
)

// synonyms are other benchmarkers' flags that mean just what one of ours does.
var synonyms = map[string]string{
	"base-url": "url", "target": "url", "served-model-name": "model", "model-names": "model",
	"max-concurrency": "concurrency", "request-rate": "rate", "random-seed": "seed",
	"num-prompts": "requests", "request-count": "requests", "max-requests": "requests",
	"num-warmups": "warmup", "warmup-request-count": "warmup",
	"osl": "output-tokens", "random-output-len": "output-tokens", "output-tokens-mean": "output-tokens",
	"random-input-len": "isl", "synthetic-input-tokens-mean": "isl",
}

func normalize(_ *pflag.FlagSet, name string) pflag.NormalizedName {
	name = strings.ReplaceAll(name, "_", "-")
	if ours, ok := synonyms[name]; ok {
		name = ours
	}
	return pflag.NormalizedName(name)
}

// habits holds the flags of other benchmarkers that take more than a new name.
type habits struct {
	// isl is the length of a whole prompt, which --input-tokens is only under
	// the random workload.
	isl string
}

func (h *habits) register(set *pflag.FlagSet) {
	set.StringVar(&h.isl, "isl", "", "")
	set.Lookup("isl").Hidden = true
}

// implied returns our flags for those that were given.
func (h *habits) implied() map[string]string {
	if h.isl == "" {
		return nil
	}
	return map[string]string{"workload": workloads.Random, "input-tokens": h.isl}
}
