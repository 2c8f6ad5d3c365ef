//go:build e2e

package e2e

import (
	"encoding/json"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	openai "github.com/sashabaranov/go-openai"
)

func TestSpeculationOnSmolLM2(t *testing.T) {
	plain, drafting := startEngine(t, "--backend cpu --model "+servedModel), startEngine(t, "--backend cpu --speculate 4 --model "+servedModel)
	prompts := 2
	if *full {
		prompts = 8
	}
	for name, accepted := range map[string]struct{ least, most float64 }{"copy": {0.5, 0.8}, "free": {0, 0.2}} { // shares of the output
		t.Run(name, func(t *testing.T) {
			dataset, err := filepath.Abs("../experiments/prompts/" + name + ".jsonl")
			must(t, err)
			for i, line := range strings.Split(string(contents(t, dataset)), "\n")[:prompts] {
				var record struct{ Prompt string }
				must(t, json.Unmarshal([]byte(line), &record))
				temperature := 0.7 * float32(i%2)
				if got, want := chatReply(t, drafting, record.Prompt, temperature), chatReply(t, plain, record.Prompt, temperature); got != want {
					t.Errorf("at temperature %g:\ngot  %q\nwant %q", temperature, got, want)
				}
			}

			dir := run(t, "--url", drafting, "--dataset", dataset, "--verbatim", "--concurrency", "1", "--warmup", "0", "--requests", strconv.Itoa(prompts))
			s, chunks := summary(t, dir), 0
			if s.Server == nil || s.Server.Speculation == nil {
				t.Fatal("the summary has no speculation")
			}
			gained, output := s.Server.Speculation.AcceptedTokens, float64(s.Tokens.Output)
			if share := gained / output; share < accepted.least || share > accepted.most {
				t.Errorf("%g of %g tokens came from drafts, want a share of %g to %g", gained, output, accepted.least, accepted.most)
			}
			var tpot float64
			for _, r := range records(t, dir) {
				chunks += r.Chunks
				tpot += (r.E2E - r.TTFT).Seconds() * 1000 / float64(r.Output-1) / float64(prompts)
			}
			// A step is a chunk, unless all that it made was the end of the reply.
			if extra := float64(chunks) - (output - gained); extra < 0 || extra > float64(prompts) ||
				int(s.ITL.Count) != chunks-prompts || math.Abs(s.TPOT.Mean/tpot-1) > 0.001 {
				t.Errorf("%g tokens, %g accepted, gave %d chunks and %d gaps; TPOT is %g ms, want %g", output, gained, chunks, s.ITL.Count, s.TPOT.Mean, tpot)
			}
			for _, w := range s.Warnings {
				if slices.Contains([]string{"not_streamed", "usage_below_chunks", "other_traffic", "client_counts"}, w.Code) {
					t.Errorf("warned of %s: %s", w.Code, w.Message)
				}
			}
		})
	}
}

// An int4 copy drafts, so that no second model is downloaded.
func TestADraftModelOnSmolLM2(t *testing.T) {
	plain := startEngine(t, "--backend cpu --model "+servedModel)
	drafting := startEngine(t, "--model "+servedModel+" --draft-model "+servedModel+" --draft-weight-dtype int4")
	for _, temperature := range []float32{0, 0.7} {
		const prompt = "Why do leaves change colour in autumn?"
		if got, want := chatReply(t, drafting, prompt, temperature), chatReply(t, plain, prompt, temperature); got != want {
			t.Errorf("at temperature %g:\ngot  %q\nwant %q", temperature, got, want)
		}
	}
	dataset, err := filepath.Abs("../experiments/prompts/copy.jsonl")
	must(t, err)
	s := summary(t, run(t, "--url", drafting, "--dataset", dataset, "--verbatim", "--concurrency", "1", "--warmup", "0", "--requests", "1"))
	if s.Server == nil || s.Server.Speculation == nil || s.Server.Speculation.AcceptanceRate == nil {
		t.Fatal("the summary has no acceptance rate")
	}
	if rate := *s.Server.Speculation.AcceptanceRate; rate < 0.5 {
		t.Errorf("the acceptance rate is %g", rate)
	}
}

func chatReply(t *testing.T, url, prompt string, temperature float32) string {
	t.Helper()
	config := openai.DefaultConfig("")
	config.BaseURL = url + "/v1"
	response, err := openai.NewClientWithConfig(config).CreateChatCompletion(t.Context(), openai.ChatCompletionRequest{
		Model: servedModel, Messages: []openai.ChatCompletionMessage{{Role: openai.ChatMessageRoleUser, Content: prompt}},
		MaxCompletionTokens: 64, Temperature: temperature, Seed: new(1),
	})
	must(t, err)
	return response.Choices[0].Message.Content
}
