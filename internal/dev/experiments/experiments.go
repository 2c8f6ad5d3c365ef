package main

import (
	"github.com/tmbench/tmbench/internal/units"
	"github.com/tmbench/tmbench/metrics/metric"
	"github.com/tmbench/tmbench/metrics/result"
)

const (
	prompts = "internal/dev/experiments/prompts"
	h100    = "--backend sim --gpu h100 --model llama-3.1-8b"
	smolLM2 = "--backend cpu --model HuggingFaceTB/SmolLM2-135M-Instruct"
)

var experiments = []experiment{
	{"eviction-agent", evictionOnAgents},
	{"eviction-weka", evictionOnWEKA},
	{"tiers", comparison{
		engine: h100 + " --cache-tokens 120000",
		load:   "--workload longdoc --prefixes 24 --prefix-tokens 8000 --sessions 24 --concurrency 24 --turns 1000 --duration 40s",
		cases: []setting{
			{"Pauses of 4 to 6 s", "--think-time uniform(4s,6s)"},
			{"Pauses of any length, 5 s on average", "--think-time geometric(5s)"},
		},
		variants: []setting{{"Device only", ""}, {"", "--host-cache 500GB"}, {"", "--host-cache 500GB --migrate"}},
		stepwise: true,
		columns:  []column{hitRate, tier("device"), tier("host"), amat, ttft50},
		judged:   []column{ttft50},
		brief:    "--prefix-tokens 500 --duration 500ms",
	}.run},
	{"restart", comparison{
		engine:   smolLM2 + " --disk-cache kv",
		load:     "--workload longdoc --prefixes 4 --prefix-tokens 2000 --output-tokens 8 --concurrency 1 --requests 4 --salt restart",
		variants: []setting{{"First start", ""}, {"Second start", ""}},
		columns:  []column{hitRate, tier("disk"), amat, ttft50},
		judged:   []column{ttft50},
		brief:    "--prefix-tokens 100 --requests 1",
	}.run},
	{"kv-dtype", comparison{
		engine:   smolLM2 + " --cache-bytes 28MB",
		load:     "--prefix-tokens 0 --input-tokens 150 --output-tokens 8 --turns 4 --concurrency 1 --sessions 8 --requests 32 --salt kv",
		variants: []setting{{"", "--kv-dtype fp16"}, {"", "--kv-dtype fp8"}, {"", "--kv-dtype fp4"}},
		columns:  []column{hitRate, ttftMean, tpot50},
		judged:   []column{ttftMean, tpot50},
		brief:    "--requests 1",
	}.run},
	{"speculation", comparison{
		engine: smolLM2,
		load:   "--verbatim --output-tokens 48",
		cases: []setting{
			{"Copying, one at a time", "--concurrency 1 --dataset " + prompts + "/copy.jsonl"},
			{"Copying, eight at a time", "--concurrency 8 --dataset " + prompts + "/copy.jsonl"},
			{"Free text, one at a time", "--concurrency 1 --dataset " + prompts + "/free.jsonl"},
		},
		variants: []setting{{"No speculation", ""}, {"", "--speculate 4"}},
		columns:  []column{acceptance, tpotMean},
		judged:   []column{tpotMean},
		brief:    "--requests 1 --output-tokens 8",
	}.run},
	{"draft-model", draftModel.run},
	{"moe", expertsByBatch.run},
	{"mla", latentsInEqualBytes.run},
	{"routers", comparison{
		engine: h100 + " --replicas 4 --cache-tokens 40000",
		load:   "--output-tokens 32 --concurrency 16 --requests 400",
		cases: []setting{
			{"16 shared prefixes of 4,096 tokens", "--prefixes 16 --prefix-tokens 4096"},
			{"32 histories of 4,096 tokens", "--prefix-tokens 0 --history-tokens 4096 --sessions 32 --turns 6"},
		},
		variants: []setting{{"", "--router round-robin"}, {"", "--router session"}, {"", "--router cache-aware"}},
		columns:  []column{hitRate, ttftMean, throughput},
		judged:   []column{ttftMean},
		brief:    "--requests 8 --output-tokens 4",
	}.run},
	{"disaggregation", comparison{
		engine: h100,
		load:   "--workload random --output-tokens 200 --requests 120",
		cases: []setting{
			{"4 a second, of 4,000 tokens", "--rate 4 --input-tokens 4000"},
			{"10 a second, of 200 tokens", "--rate 10 --input-tokens 200"},
		},
		variants: []setting{{"", "--replicas 2"}, {"", "--disaggregate"}},
		columns:  []column{ttft50, tpot50, itl99},
		judged:   []column{ttft50, itl99},
		brief:    "--requests 2 --output-tokens 4",
	}.run},
	{"dual-path", comparison{
		engine:   h100 + " --disaggregate --cache-tokens 90000 --disk-cache-size 100GB --restore swap",
		load:     "--workload longdoc --prefixes 16 --prefix-tokens 20000 --output-tokens 8 --concurrency 4 --requests 80",
		variants: []setting{{"", "--disk-cache one"}, {"", "--disk-cache two --dual-path"}},
		columns:  []column{hitRate, ttft50},
		judged:   []column{ttft50},
		brief:    "--requests 1 --prefix-tokens 500",
	}.run},
}

var (
	hitRate    = figure("Hit rate", "hit_rate")
	ttft50     = figure("TTFT p50, ms", "ttft.p50")
	ttftMean   = figure("TTFT, mean ms", "ttft.mean")
	tpot50     = figure("TPOT p50, ms", "tpot.p50")
	tpotMean   = figure("TPOT, mean ms", "tpot.mean")
	itl99      = figure("ITL p99, ms", "itl.p99")
	throughput = figure("Tokens/s", "output_tokens_per_s")

	amat       = ofServer("AMAT, us a token", false, func(s *result.Server) *float64 { return s.AMAT })
	acceptance = ofServer("Drafts accepted", true, func(s *result.Server) *float64 {
		if s.Speculation == nil {
			return nil
		}
		return s.Speculation.AcceptanceRate
	})
)

func figure(title, name string) column {
	f, err := metric.Parse(name)
	if err != nil {
		panic(err)
	}
	return column{title, f.Unit == units.Fraction, func(s *result.Summary) *float64 {
		if v, known := f.Of(s); known {
			return &v
		}
		return nil
	}}
}

func ofServer(title string, share bool, pick func(*result.Server) *float64) column {
	return column{title, share, func(s *result.Summary) *float64 {
		if s.Server == nil {
			return nil
		}
		return pick(s.Server)
	}}
}

func tier(name string) column {
	return ofServer("From "+name, true, func(s *result.Server) *float64 {
		if rate, known := s.HitRateByTier[name]; known {
			return &rate
		}
		return nil
	})
}
