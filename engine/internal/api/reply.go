package api

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"

	openai "github.com/sashabaranov/go-openai"

	"github.com/tmbench/tmbench/engine/internal/backend"
	"github.com/tmbench/tmbench/engine/internal/scheduler"
)

// reply writes one sequence to its client.
type reply struct {
	dialect
	w        http.ResponseWriter
	sequence *scheduler.Sequence
	text     func(backend.Token) string
	envelope response
	prompt   int // tokens
}

// generate runs a prompt. net/http cancels the request's context when the client
// leaves or the handler returns, and that ends the sequence.
func (s *server) generate(w http.ResponseWriter, r *http.Request, req *request, prompt []backend.Token, d dialect) *apiError {
	limit, failed := s.replyLimit(req, len(prompt), d.defaultMaxTokens)
	if failed != nil {
		return failed
	}
	sequence, err := s.Scheduler.Submit(r.Context(), scheduler.Request{Prompt: prompt, MaxTokens: limit, Sampling: req.sampling()})
	if err != nil {
		return unavailable(err)
	}
	out := reply{
		dialect: d, w: w, sequence: sequence, text: s.Tokenizer.Text, prompt: len(prompt),
		envelope: response{ID: d.idPrefix + rand.Text(), Created: time.Now().Unix(), Model: s.Name},
	}
	if !req.Stream {
		return out.writeWhole()
	}
	out.stream(req.StreamOptions.IncludeUsage)
	return nil
}

func (r *reply) writeWhole() *apiError {
	var text strings.Builder
	generated := 0
	for token := range r.sequence.Tokens() {
		text.WriteString(r.text(token))
		generated++
	}
	if err := r.sequence.Result().Err; err != nil {
		return unavailable(err)
	}
	body := r.envelope
	body.Object, body.Choices, body.Usage = r.object, []choice{r.finished(r.whole(text.String()))}, r.usage(generated)
	writeJSON(r.w, http.StatusOK, body)
	return nil
}

// stream leaves write errors unchecked: one cancels the request's context, which
// closes the channel of tokens.
func (r *reply) stream(includeUsage bool) {
	r.w.Header().Set("Content-Type", "text/event-stream")
	r.w.Header().Set("Cache-Control", "no-cache")
	if r.opening != nil {
		r.sendChunk(nil, choice{Delta: r.opening})
	}
	control, tokens := http.NewResponseController(r.w), r.sequence.Tokens()
	_ = control.Flush()
	generated := 0
	for token := range tokens {
		r.sendChunk(nil, r.chunk(r.text(token)))
		generated++
		if len(tokens) == 0 { // tokens that waited together leave together
			_ = control.Flush()
		}
	}
	if err := r.sequence.Result().Err; err != nil {
		r.send(errorBody{unavailable(err)})
		return
	}
	r.sendChunk(nil, r.finished(r.chunk("")))
	if includeUsage {
		r.sendChunk(r.usage(generated))
	}
	fmt.Fprint(r.w, "data: [DONE]\n\n")
}

func (r *reply) sendChunk(u *usage, choices ...choice) {
	chunk := r.envelope
	chunk.Object, chunk.Choices, chunk.Usage = r.chunkObject, append([]choice{}, choices...), u
	r.send(&chunk)
}

func (r *reply) send(event any) {
	data, _ := json.Marshal(event) // only strings and integers
	fmt.Fprintf(r.w, "data: %s\n\n", data)
}

func (r *reply) finished(c choice) choice {
	c.FinishReason = openai.FinishReasonLength
	if r.sequence.Result().Stopped {
		c.FinishReason = openai.FinishReasonStop
	}
	return c
}

func (r *reply) usage(generated int) *usage {
	return &usage{
		PromptTokens:     r.prompt,
		CompletionTokens: generated,
		TotalTokens:      r.prompt + generated,
		Details:          openai.PromptTokensDetails{CachedTokens: r.sequence.Result().Cached},
	}
}
