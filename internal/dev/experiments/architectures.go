package main

// Each folder of models has only a config.json, for dummy weights.
const (
	models = "internal/dev/experiments/models"
	dummy  = "--backend cpu --load-format dummy"
)

// expertsByBatch keeps the prompts short, so that the time between tokens is that of a
// decoding step, and nearly all of it is the weights'.
var expertsByBatch = comparison{
	engine: dummy,
	load:   "--workload random --input-tokens 4 --output-tokens 32",
	cases: []setting{
		{"A batch of 1", "--concurrency 1 --requests 3"},
		{"A batch of 4", "--concurrency 4 --requests 8"},
		{"A batch of 16", "--concurrency 16 --requests 16"},
		{"A batch of 64", "--concurrency 64 --requests 64"},
	},
	variants: []setting{{"Dense", "--model " + models + "/dense"}, {"2 of 16 experts", "--model " + models + "/moe"}},
	columns:  []column{itl50, throughput},
	judged:   []column{itl50},
	brief:    "--requests 1 --output-tokens 4",
}

var latentsInEqualBytes = comparison{
	engine:   dummy + " --cache-bytes 28MB",
	load:     "--prefix-tokens 0 --input-tokens 150 --output-tokens 8 --turns 4 --concurrency 1 --sessions 8 --requests 32 --salt mla",
	variants: []setting{{"GQA", "--model " + models + "/gqa"}, {"MLA", "--model " + models + "/mla"}},
	columns:  []column{hitRate, ttftMean, tpot50},
	judged:   []column{hitRate, ttftMean, tpot50},
	brief:    "--requests 1",
}

var itl50 = figure("ITL p50, ms", "itl.p50")
