package api

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"

	"github.com/buger/jsonparser"

	"github.com/tmbench/tmbench/engine/internal/backend"
	"github.com/tmbench/tmbench/engine/internal/output"
	"github.com/tmbench/tmbench/engine/internal/tokenizer"
)

// prompt is the field of completions: text or token ids, alone or as a batch of one. Both are nil
// for any other value, which is an error only on a route that reads the field.
type prompt struct {
	text *string
	ids  []backend.Token
}

func (p *prompt) UnmarshalJSON(data []byte) error {
	var batch [2]json.RawMessage // a second prompt is enough to refuse it
	_, first, _, _ := jsonparser.Get(data, "[0]")
	if data[0] == '[' && (first == jsonparser.String || first == jsonparser.Array) {
		if err := json.Unmarshal(data, &batch); err != nil || batch[1] != nil {
			return err
		}
		data = batch[0]
	}
	switch data[0] {
	case '"':
		return json.Unmarshal(data, &p.text)
	case '[':
		p.ids = readIDs(data)
	}
	return nil
}

// readIDs returns nil unless a list has only ids. Package json would read a null as id 0.
func readIDs(list []byte) []backend.Token {
	ids, valid := make([]backend.Token, 0, 1+bytes.Count(list, []byte(","))), true
	_, _ = jsonparser.ArrayEach(list, func(value []byte, kind jsonparser.ValueType, _ int, _ error) {
		id, err := strconv.ParseUint(string(value), 10, 64)
		ids, valid = append(ids, backend.Token(id)), valid && err == nil && kind == jsonparser.Number
	})
	if !valid {
		return nil
	}
	return ids
}

// mostCounted bounds the memory of counting tokens. The largest body of English has about 2 million.
const mostCounted = 3 << 20

// mostTokenized is where tokenizing a prompt stops. It is well past what fits, so that
// a client who misses by a little is told by how much.
func (s *server) mostTokenized(r *request) int {
	capacity, _ := s.capacity()
	if r.countOnly {
		return max(mostCounted, capacity)
	}
	return 4 * capacity
}

func (s *server) encoder(r *request) tokenizer.Codec { return s.Tokenizer.UpTo(s.mostTokenized(r)) }

// whole refuses a prompt whose tokenizing may have stopped early, so that its length is not known.
func (s *server) whole(r *request, prompt []backend.Token) ([]backend.Token, *apiError) {
	most := s.mostTokenized(r)
	switch {
	case len(prompt) <= most:
		return prompt, nil
	case r.countOnly:
		return nil, failure(http.StatusRequestEntityTooLarge, "request_too_large", "the prompt has over %d tokens, which is the most that are counted; send it in parts", most)
	}
	capacity, bound := s.capacity()
	return nil, failure(http.StatusBadRequest, "context_length_exceeded", "%s %d tokens, but the prompt has over %d", bound, capacity, most)
}

// writeTokens answers /tokenize. Package json would hold all of the answer, which can be
// twenty times as long as the text.
func (s *server) writeTokens(w http.ResponseWriter, tokens []backend.Token) {
	w.Header().Set("Content-Type", "application/json")
	limitWait(w)
	out := bufio.NewWriter(w) // a write fails only when no one is left to tell
	fmt.Fprintf(out, `{"count":%d,"max_model_len":%d,"tokens":[`, len(tokens), s.Context)
	for i, token := range tokens {
		if i > 0 {
			_ = out.WriteByte(',')
		}
		_, _ = out.Write(strconv.AppendUint(out.AvailableBuffer(), uint64(token), 10))
	}
	fmt.Fprintln(out, "]}")
	_ = out.Flush()
}

// textPrompt returns the prompt of completions. Ids run as they are, with no start token added.
func (s *server) textPrompt(r *request) ([]backend.Token, *apiError) {
	switch p := r.Prompt; {
	case p == nil || p.text == nil && p.ids == nil:
		return nil, invalid("prompt must be a string, a list of token ids (whole numbers from 0), or a list that holds one of those")
	case p.ids != nil:
		return p.ids, s.checkIDs(p.ids)
	case isFalse(r.AddSpecialTokens):
		return s.whole(r, s.encoder(r).Append(nil, *p.text))
	default:
		return s.whole(r, s.encoder(r).Completion(*p.text))
	}
}

func (s *server) checkIDs(ids []backend.Token) *apiError {
	for i, id := range ids {
		if s.Vocabulary > 0 && id >= backend.Token(s.Vocabulary) && !s.Tokenizer.Spelled(id) {
			return invalid("prompt[%d] is %d, but the model's token ids end at %d; use this model's tokenizer", i, id, s.Vocabulary-1)
		}
	}
	return nil
}

// chatPrompt returns the prompt of a conversation. That of a forced call ends inside the call.
func (s *server) chatPrompt(r *request) ([]backend.Token, *apiError) {
	chat := tokenizer.Chat{Messages: r.Messages, Tools: r.Tools, Kwargs: r.TemplateKwargs}
	switch {
	case !r.choice.Forced:
	case len(r.toolNames()) > 0:
		chat.Call = new(s.startOfCall(r))
	case r.choice.Name != "":
		return nil, invalid("tool_choice names %.80q, which is not in tools", r.choice.Name)
	default:
		return nil, invalid("tool_choice forces a call, but tools has no function")
	}
	prompt, err := s.encoder(r).Chat(chat)
	if err != nil {
		return nil, invalid("%v", err)
	}
	return s.whole(r, prompt)
}

// startOfCall returns as much of a forced call as is not left to the model.
func (s *server) startOfCall(r *request) tokenizer.Call {
	names := r.toolNames()
	switch {
	case s.Random: // it can neither choose nor write JSON
		return tokenizer.Call{Name: names[0], Arguments: output.ProseOpening}
	case len(names) > 1:
		return tokenizer.Call{}
	case r.requiresArgument(names[0]):
		// Most vocabularies have one token for these two characters. The next turn's prompt will
		// have that token, and would miss the cache from a lone brace on.
		return tokenizer.Call{Name: names[0], Arguments: `{"`}
	}
	return tokenizer.Call{Name: names[0], Arguments: "{"}
}

func (r *request) requiresArgument(name string) bool {
	return slices.ContainsFunc(r.Tools, func(tool json.RawMessage) bool {
		own, _ := jsonparser.GetString(tool, "function", "name")
		first, _ := jsonparser.GetString(tool, "function", "parameters", "required", "[0]")
		return own == name && first != ""
	})
}
