package loadgen

import (
	"testing"

	"github.com/tmbench/tmbench/internal/hf"
	"github.com/tmbench/tmbench/workloads"
)

func tokenizerOf(kind string) *hf.Tokenizer {
	return must(hf.LoadTokenizer("../internal/hf/testdata/" + kind))
}

func withoutUsage() *fake {
	return &fake{answer: func(c *call) { c.tokens(c.token); c.send(0, done) }}
}

func TestATokenizerCountsWhereTheServerDoesNot(t *testing.T) {
	tokenizer := tokenizerOf("qwen")
	for _, name := range []string{workloads.Chat, workloads.Agent} {
		onBothAPIs(t, name, func(t *testing.T, api string) {
			f := withoutUsage()
			r := inMemory(t, f)
			r.API, r.Tokenizer = api, tokenizer
			job := jobOf(name, 3, oneByOne(3))
			job.Workload.PrefixTokens, job.Workload.InputTokens = workloads.Fixed(8000), workloads.Fixed(600)
			s := r.run(job)
			equal(t, "source", s.Tokens.Source, "client")
			equal(t, "not_calibrated", s.warnings("not_calibrated"), "")
			says(t, s.warnings("tokenizer_counts"), "--tokenizer")

			records := s.records(t)
			equal(t, "records", len(records), 3)
			near(t, "the first prompt", float64(records[0].Input), 8600, 8600*0.03)
			for i, c := range f.seen("measured") {
				prompt := c.Prompt
				if c.chat {
					prompt = must(tokenizer.Chat(c.fields["messages"], c.Tools, nil))
				}
				equal(t, "input tokens", records[i].Input, len(tokenizer.Encode(prompt, false)))
				equal(t, "output tokens", records[i].Output, len(tokenizer.Encode(" w0 w1 w2", false)))
			}
		})
	}
}

func TestTheServersUsageWinsOverATokenizer(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		f := new(fake)
		r := inMemory(t, f)
		r.Tokenizer = tokenizerOf("qwen")
		s := r.run(chats(2, oneByOne(2)))
		input, _, output := f.totals()
		equal(t, "source", s.Tokens.Source, "server")
		equal(t, "tokens", []int64{s.Tokens.Input, s.Tokens.Output}, []int64{input, output})
		equal(t, "tokenizer_counts", s.warnings("tokenizer_counts"), "")
	})
}

func TestATokenizerWithNoTemplateCannotCountChats(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		r := inMemory(t, withoutUsage())
		r.Tokenizer = tokenizerOf("pattern")
		_, err := r.prepare(new(chats(2, Load{})))
		failsWith(t, err, "--tokenizer", "no chat template")
		equal(t, "a settings error", isSettingsError(err), true)
	})
}
