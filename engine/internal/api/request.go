package api

import (
	"cmp"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"

	"github.com/buger/jsonparser"
	openai "github.com/sashabaranov/go-openai"

	"github.com/tmbench/tmbench/engine/internal/backend"
	"github.com/tmbench/tmbench/engine/internal/conversation"
	"github.com/tmbench/tmbench/engine/internal/scheduler"
)

const (
	maxStops     = 32
	maxWordBytes = 1024 // of a stop string or a salt

	// The limits of a reply whose request names none.
	completionMaxTokens = 16
	randomMaxTokens     = 256

	// randomCallTokens end a forced call by random weights, which would never close it.
	randomCallTokens = 32
)

// request is the body of chat or completions, into which the other APIs are
// translated. go-openai's request types cannot tell a zero
// from a field left out, and have no ignore_eos.
type request struct {
	Model             string                         `json:"model"`
	Messages          []openai.ChatCompletionMessage `json:"messages"`
	Tools             []json.RawMessage              `json:"tools"`
	ParallelToolCalls *bool                          `json:"parallel_tool_calls"`
	ToolChoice        any                            `json:"tool_choice"`
	TemplateKwargs    json.RawMessage                `json:"chat_template_kwargs"`
	Prompt            *prompt                        `json:"prompt"`
	AddSpecialTokens  *bool                          `json:"add_special_tokens"`
	CacheSalt         string                         `json:"cache_salt"`
	PromptCacheKey    string                         `json:"prompt_cache_key"`

	MinTokens           int                  `json:"min_tokens"`
	MaxTokens           *int                 `json:"max_tokens"`
	MaxCompletionTokens *int                 `json:"max_completion_tokens"`
	Temperature         float64              `json:"temperature"`
	TopK                int                  `json:"top_k"`
	TopP                *float64             `json:"top_p"`
	MinP                float64              `json:"min_p"`
	Seed                *int64               `json:"seed"`
	Stop                stops                `json:"stop"`
	IgnoreEOS           bool                 `json:"ignore_eos"`
	Stream              bool                 `json:"stream"`
	StreamOptions       openai.StreamOptions `json:"stream_options"`

	unsupported

	defaultMaxTokens int                     // of a route that has its own
	choice           conversation.ToolChoice // set by check
	countOnly        bool                    // the prompt will not run, so it need not fit
}

// stops is a string or a list of them, less the empty ones.
type stops []string

func (s *stops) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		data = slices.Concat([]byte("["), data, []byte("]"))
	}
	err := json.Unmarshal(data, (*[]string)(s))
	*s = slices.DeleteFunc(*s, func(stop string) bool { return stop == "" })
	return err
}

func readJSON(w http.ResponseWriter, r *http.Request, into any) *apiError {
	body, failed := readBody(w, r)
	if failed != nil {
		return failed
	}
	err := json.Unmarshal(body, into)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return invalid("%s cannot be a JSON %s", fieldName(wrong), wrong.Value)
	}
	if err != nil {
		return failure(http.StatusBadRequest, "invalid_json", "the body is not valid JSON: %v", err)
	}
	return nil
}

func (s *server) readRequest(w http.ResponseWriter, r *http.Request) (*request, *apiError) {
	var req request
	if failed := readJSON(w, r, &req); failed != nil {
		return nil, failed
	}
	return &req, req.check(s.Name)
}

// fieldName names the place of a wrong value as the client knows it, without
// the Go names of embedded structs.
func fieldName(err *json.UnmarshalTypeError) string {
	return cmp.Or(strings.TrimPrefix(strings.TrimPrefix(err.Field, "request."), "unsupported."), "the body")
}

func (r *request) check(model string) *apiError {
	switch {
	case r.Model != "" && r.Model != model:
		return failure(http.StatusNotFound, "model_not_found", "the model %q does not exist; this server has %q", r.Model, model)
	case r.Temperature < 0 || r.Temperature > 2:
		return invalid("temperature must be from 0 to 2, not %g", r.Temperature)
	case r.TopK < -1:
		return invalid("top_k must be at least 1, or 0 or -1 for no limit, not %d", r.TopK)
	case r.TopP != nil && (*r.TopP < 0 || *r.TopP > 1):
		return invalid("top_p must be from 0 to 1, not %g", *r.TopP)
	case r.MinP < 0 || r.MinP > 1:
		return invalid("min_p must be from 0 to 1, not %g", r.MinP)
	case r.MinTokens < 0:
		return invalid("min_tokens must be at least 0, not %d", r.MinTokens)
	case len(r.Stop) > maxStops || slices.ContainsFunc(r.Stop, func(stop string) bool { return len(stop) > maxWordBytes }):
		return invalid("stop takes at most %d strings of %d bytes", maxStops, maxWordBytes)
	case len(r.TemplateKwargs) > 0 && r.TemplateKwargs[0] != '{' && string(r.TemplateKwargs) != "null":
		return invalid("chat_template_kwargs must be an object")
	case len(r.CacheSalt) > maxWordBytes:
		return invalid("cache_salt must be at most %d bytes, not %d", maxWordBytes, len(r.CacheSalt))
	}
	if field := r.firstUsed(); field != "" {
		return unsupportedField(field)
	}
	var known bool
	if r.choice, known = conversation.ReadToolChoice(r.ToolChoice); !known {
		return failure(http.StatusBadRequest, "unsupported_parameter", "this value of tool_choice is not supported; give auto, none, required (in Messages, any), or one function by its name")
	}
	return nil
}

func isFalse(b *bool) bool { return b != nil && !*b }

// toolNames returns the tools that the reply may call.
func (r *request) toolNames() (names []string) {
	for _, tool := range r.Tools {
		if name, _ := jsonparser.GetString(tool, "function", "name"); name != "" && r.choice.Allows(name) {
			names = append(names, name)
		}
	}
	return names
}

func (r *request) sampling() backend.Sampling {
	s := backend.Sampling{Temperature: r.Temperature, TopK: max(0, r.TopK), MinP: r.MinP, Seed: rand.Uint64(), IgnoreEOS: r.IgnoreEOS}
	if r.Seed != nil {
		s.Seed = uint64(*r.Seed)
	}
	if r.TopP != nil {
		s.TopP = *r.TopP
		if s.TopP == 0 {
			s.TopK = 1
		}
	}
	return s
}

// job returns the scheduler's request, once it is known to fit. Only the
// fallback, for a request that names no limit, is cut to fit.
func (s *server) job(r *request, prompt []backend.Token) (scheduler.Request, *apiError) {
	fallback := s.Context
	if s.Random {
		fallback = randomMaxTokens
	}
	fallback = cmp.Or(r.defaultMaxTokens, fallback)
	capacity, _ := s.capacity()
	limit := max(1, r.MinTokens, min(fallback, capacity-len(prompt)))
	if asked := cmp.Or(r.MaxCompletionTokens, r.MaxTokens); asked != nil {
		limit = *asked
	}
	failed := s.checkLengths(len(prompt), r.MinTokens, limit)
	return scheduler.Request{Prompt: prompt, MinTokens: r.MinTokens, MaxTokens: limit, Sampling: r.sampling(), Tenant: r.CacheSalt}, failed
}

// capacity returns the most tokens in a prompt and its reply, and what bounds them.
func (s *server) capacity() (tokens int, bound string) {
	if cache := s.Scheduler.Pool.Tokens(); cache < s.Context {
		return cache, "the whole KV cache (--cache-tokens) holds"
	}
	return s.Context, "the model's maximum context length is"
}

// checkLengths refuses a prompt of so many tokens whose reply is to have from least to limit.
func (s *server) checkLengths(prompt, least, limit int) *apiError {
	capacity, bound := s.capacity()
	switch {
	case prompt == 0:
		return invalid("the prompt has no tokens")
	case limit < 1:
		return invalid("max_tokens and max_completion_tokens must be at least 1, not %d", limit)
	case limit < least:
		return invalid("min_tokens is %d, over the reply's limit of %d", least, limit)
	case limit > capacity-prompt:
		return failure(http.StatusBadRequest, "context_length_exceeded",
			"%s %d tokens, but the request needs %d: %d in the prompt and %d for the reply",
			bound, capacity, uint64(prompt)+uint64(limit), prompt, limit)
	}
	return nil
}
