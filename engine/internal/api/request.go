package api

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"

	openai "github.com/sashabaranov/go-openai"

	"github.com/tmbench/tmbench/engine/internal/backend"
)

const maxBodyBytes = 8 << 20

// request is the body of either route. go-openai's request types cannot tell a
// zero from a field left out, and have no ignore_eos.
type request struct {
	Model    string                         `json:"model"`
	Messages []openai.ChatCompletionMessage `json:"messages"`
	Tools    []json.RawMessage              `json:"tools"`
	Prompt   any                            `json:"prompt"`

	MaxTokens           *int                 `json:"max_tokens"`
	MaxCompletionTokens *int                 `json:"max_completion_tokens"`
	Temperature         float64              `json:"temperature"`
	Seed                *int64               `json:"seed"`
	IgnoreEOS           bool                 `json:"ignore_eos"`
	Stream              bool                 `json:"stream"`
	StreamOptions       openai.StreamOptions `json:"stream_options"`

	unsupported
}

func (s *server) readRequest(w http.ResponseWriter, r *http.Request) (*request, *apiError) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBodyBytes))
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return nil, failure(http.StatusRequestEntityTooLarge, "request_too_large", "the body is over the limit of %d MiB", maxBodyBytes>>20)
	}
	var req request
	if err == nil {
		err = json.Unmarshal(body, &req)
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return nil, invalid("%s cannot be a JSON %s", fieldName(wrong), wrong.Value)
	}
	if err != nil {
		return nil, failure(http.StatusBadRequest, "invalid_json", "the body is not valid JSON: %v", err)
	}
	if req.Model != "" && req.Model != s.Name {
		return nil, failure(http.StatusNotFound, "model_not_found", "the model %q does not exist; this server has %q", req.Model, s.Name)
	}
	if req.Temperature < 0 || req.Temperature > 2 {
		return nil, invalid("temperature must be from 0 to 2, not %g", req.Temperature)
	}
	if field := req.firstUsed(); field != "" {
		return nil, failure(http.StatusBadRequest, "unsupported_parameter", "this value of %s is not supported; leave the field out", field)
	}
	return &req, nil
}

// fieldName names the place of a wrong value as the client knows it, without
// the Go name of the embedded struct.
func fieldName(err *json.UnmarshalTypeError) string {
	return cmp.Or(strings.TrimPrefix(err.Field, "unsupported."), "the body")
}

func (r *request) promptText() (string, *apiError) {
	prompt := r.Prompt
	if list, ok := prompt.([]any); ok && len(list) == 1 {
		prompt = list[0]
	}
	text, ok := prompt.(string)
	if !ok {
		return "", invalid("prompt must be a string, or a list of one string")
	}
	return text, nil
}

func (r *request) sampling() backend.Sampling {
	seed := rand.Uint64()
	if r.Seed != nil {
		seed = uint64(*r.Seed)
	}
	return backend.Sampling{Temperature: r.Temperature, Seed: seed, IgnoreEOS: r.IgnoreEOS}
}

// replyLimit returns the most tokens to generate, once it is known that they
// fit. Only the fallback, for a request that names no limit, is cut to fit.
func (s *server) replyLimit(r *request, prompt, fallback int) (int, *apiError) {
	room, bound := s.Context, "the model's maximum context length is"
	if cache := s.Scheduler.Pool.Tokens(); cache < room {
		room, bound = cache, "the whole KV cache (--cache-tokens) holds"
	}
	limit := max(1, min(fallback, room-prompt))
	if asked := cmp.Or(r.MaxCompletionTokens, r.MaxTokens); asked != nil {
		limit = *asked
	}
	if limit < 1 {
		return 0, invalid("max_tokens and max_completion_tokens must be at least 1, not %d", limit)
	}
	if limit > room-prompt {
		return 0, failure(http.StatusBadRequest, "context_length_exceeded",
			"%s %d tokens, but the request needs %d: %d in the prompt and %d for the reply",
			bound, room, uint64(prompt)+uint64(limit), prompt, limit)
	}
	return limit, nil
}
