package api

import "net/http"

// unsupported holds the fields that would change a reply and are not
// implemented. A benchmark that set one would measure something else than it
// says, so each is refused unless it has the value that changes nothing.
type unsupported struct {
	N                 *int           `json:"n"`
	BestOf            *int           `json:"best_of"`
	PresencePenalty   float64        `json:"presence_penalty"`
	FrequencyPenalty  float64        `json:"frequency_penalty"`
	RepetitionPenalty *float64       `json:"repetition_penalty"`
	LogitBias         map[string]any `json:"logit_bias"`
	Logprobs          any            `json:"logprobs"`
	Echo              bool           `json:"echo"`
	Suffix            string         `json:"suffix"`
	StopTokenIDs      []int          `json:"stop_token_ids"`
	GenerationPrompt  *bool          `json:"add_generation_prompt"`
	ContinueFinal     bool           `json:"continue_final_message"`
	ResponseFormat    struct {
		Type string `json:"type"`
	} `json:"response_format"`
}

func unsupportedField(name string) *apiError {
	return failure(http.StatusBadRequest, "unsupported_parameter", "this value of %s is not supported; leave the field out", name)
}

// firstUsed returns the name of a field that would have had an effect, if any.
func (r *request) firstUsed() string {
	for _, field := range []struct {
		name string
		used bool
	}{
		{"n", r.N != nil && *r.N != 1},
		{"best_of", r.BestOf != nil && *r.BestOf != 1},
		{"presence_penalty", r.PresencePenalty != 0},
		{"frequency_penalty", r.FrequencyPenalty != 0},
		{"repetition_penalty", r.RepetitionPenalty != nil && *r.RepetitionPenalty != 1},
		{"logit_bias", len(r.LogitBias) > 0},
		{"logprobs", r.Logprobs != nil && r.Logprobs != false},
		{"echo", r.Echo},
		{"suffix", r.Suffix != ""},
		{"stop_token_ids", len(r.StopTokenIDs) > 0},
		{"add_generation_prompt", isFalse(r.GenerationPrompt)},
		{"continue_final_message", r.ContinueFinal},
		{"response_format", r.ResponseFormat.Type != "" && r.ResponseFormat.Type != "text"},
	} {
		if field.used {
			return field.name
		}
	}
	return ""
}
