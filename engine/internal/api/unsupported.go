package api

// unsupported holds the fields that would change a reply and are not
// implemented. A benchmark that set one would measure something else than it
// says, so each is refused unless it has the value that changes nothing.
type unsupported struct {
	N                 *int           `json:"n"`
	BestOf            *int           `json:"best_of"`
	TopP              *float64       `json:"top_p"`
	TopK              int            `json:"top_k"`
	MinP              float64        `json:"min_p"`
	MinTokens         int            `json:"min_tokens"`
	PresencePenalty   float64        `json:"presence_penalty"`
	FrequencyPenalty  float64        `json:"frequency_penalty"`
	RepetitionPenalty *float64       `json:"repetition_penalty"`
	LogitBias         map[string]any `json:"logit_bias"`
	Logprobs          any            `json:"logprobs"`
	Stop              any            `json:"stop"`
	Echo              bool           `json:"echo"`
	Suffix            string         `json:"suffix"`
	CacheSalt         string         `json:"cache_salt"`
	ToolChoice        any            `json:"tool_choice"`
	ResponseFormat    struct {
		Type string `json:"type"`
	} `json:"response_format"`
}

// firstUsed returns the name of a field that would have had an effect, if any.
func (r *request) firstUsed() string {
	sampled := r.Temperature > 0 // no cut-off changes the likeliest token
	stops, isList := r.Stop.([]any)
	for _, field := range []struct {
		name string
		used bool
	}{
		{"n", r.N != nil && *r.N != 1},
		{"best_of", r.BestOf != nil && *r.BestOf != 1},
		{"top_p", sampled && r.TopP != nil && *r.TopP != 1},
		{"top_k", sampled && r.TopK > 0},
		{"min_p", sampled && r.MinP != 0},
		{"min_tokens", r.MinTokens > 0 && !r.IgnoreEOS},
		{"presence_penalty", r.PresencePenalty != 0},
		{"frequency_penalty", r.FrequencyPenalty != 0},
		{"repetition_penalty", r.RepetitionPenalty != nil && *r.RepetitionPenalty != 1},
		{"logit_bias", len(r.LogitBias) > 0},
		{"logprobs", r.Logprobs != nil && r.Logprobs != false},
		{"stop", len(stops) > 0 || !isList && r.Stop != nil && r.Stop != ""},
		{"echo", r.Echo},
		{"suffix", r.Suffix != ""},
		{"cache_salt", r.CacheSalt != ""},
		{"tool_choice", r.ToolChoice != nil && r.ToolChoice != "auto" && r.ToolChoice != "none"},
		{"response_format", r.ResponseFormat.Type != "" && r.ResponseFormat.Type != "text"},
	} {
		if field.used {
			return field.name
		}
	}
	return ""
}
