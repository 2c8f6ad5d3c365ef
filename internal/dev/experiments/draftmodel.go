package main

import "github.com/tmbench/tmbench/metrics/result"

var acceptanceLength = ofServer("Acceptance length", false, func(s *result.Server) *float64 {
	if s.Speculation == nil {
		return nil
	}
	return s.Speculation.AcceptanceLength
})

// draftModel sets a draft model beside n-gram lookup, on a model large enough to gain by one.
var draftModel = comparison{
	// The short context also shortens the prompts with which a run first probes the cache.
	engine: "--backend cpu --model HuggingFaceTB/SmolLM2-1.7B-Instruct --context 256",
	load:   "--dataset " + prompts + "/free.jsonl --verbatim --output-tokens 32 --concurrency 1 --requests 4",
	variants: []setting{
		{"No speculation", ""},
		{"", "--speculate 4"},
		{"", "--draft-model HuggingFaceTB/SmolLM2-135M-Instruct"},
	},
	columns:     []column{acceptance, acceptanceLength, tpotMean},
	judged:      []column{tpotMean},
	brief:       "--requests 1",
	briefEngine: "--model HuggingFaceTB/SmolLM2-360M-Instruct",
}
