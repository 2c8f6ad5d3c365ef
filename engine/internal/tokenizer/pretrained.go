package tokenizer

import (
	"encoding/json"
	"fmt"
	"strings"

	openai "github.com/sashabaranov/go-openai"

	"github.com/tmbench/tmbench/engine/internal/backend"
)

// Source is a model's own tokenizer and chat template, as package hf reads them.
type Source interface {
	Encode(text string, addSpecial bool) []int
	Bytes(id int) []byte
	Chat(messages, tools, kwargs json.RawMessage) (string, error)
}

// mistralCalls opens Mistral's tool calls. It is a special token, which has no
// text, and yet the parser of tool calls must see it.
const mistralCalls = "[TOOL_CALLS]"

type pretrained struct {
	source  Source
	spelled map[backend.Token]string
}

// Pretrained returns the codec of a real model.
func Pretrained(source Source) Codec {
	p := pretrained{source, map[backend.Token]string{}}
	if ids := source.Encode(mistralCalls, false); len(ids) == 1 {
		p.spelled[backend.Token(ids[0])] = mistralCalls
	}
	return p
}

// An earlyStopper is a Source that can give up on a long text, as that of package hf can.
type earlyStopper interface {
	Source
	EncodeUpTo(text string, addSpecial bool, most int) []int
}

type limitedSource struct {
	earlyStopper
	most int
}

func (s limitedSource) Encode(text string, addSpecial bool) []int {
	return s.EncodeUpTo(text, addSpecial, s.most)
}

func (p pretrained) UpTo(most int) Codec {
	if source, ok := p.source.(earlyStopper); ok {
		p.source = limitedSource{source, most}
	}
	return p
}

func appendIDs(tokens []backend.Token, ids []int) []backend.Token {
	for _, id := range ids {
		tokens = append(tokens, backend.Token(id))
	}
	return tokens
}

func (p pretrained) Append(tokens []backend.Token, text string) []backend.Token {
	return appendIDs(tokens, p.source.Encode(text, false))
}

func (p pretrained) Completion(text string) []backend.Token {
	return appendIDs(nil, p.source.Encode(text, true))
}

func (p pretrained) Text(token backend.Token) string {
	if text, ok := p.spelled[token]; ok {
		return text
	}
	return string(p.source.Bytes(int(token)))
}

func (pretrained) Spelled(backend.Token) bool { return false }

// turn is a message as chat templates expect it: the content is one string, and
// a call's arguments are an object where the API has a string of JSON.
type turn struct {
	Role       string     `json:"role"`
	Content    string     `json:"content"`
	Reasoning  string     `json:"reasoning_content,omitempty"`
	Name       string     `json:"name,omitempty"`
	ToolCallID string     `json:"tool_call_id,omitempty"`
	ToolCalls  []toolCall `json:"tool_calls,omitempty"`
}

type toolCall struct {
	ID       string `json:"id"`
	Type     string `json:"type"`
	Function struct {
		Name      string `json:"name"`
		Arguments any    `json:"arguments"`
	} `json:"function"`
}

// Chat adds no special token, since a template writes its own.
func (p pretrained) Chat(c Chat) ([]backend.Token, error) {
	if err := checkChat(c.Messages, c.Tools); err != nil {
		return nil, err
	}
	text, err := p.render(c)
	if err != nil {
		return nil, err
	}
	if c.Call != nil {
		text += p.callOpening(c)
	}
	return p.Append(nil, text), nil
}

func (p pretrained) render(c Chat) (string, error) {
	turns := make([]turn, len(c.Messages))
	for i, m := range c.Messages {
		turns[i] = newTurn(m)
	}
	conversation, err := json.Marshal(turns)
	var definitions json.RawMessage
	if err == nil && len(c.Tools) > 0 {
		definitions, err = json.Marshal(c.Tools)
	}
	if err != nil {
		return "", fmt.Errorf("messages or tools: %w", err)
	}
	return p.source.Chat(conversation, definitions, c.Kwargs)
}

func newTurn(m openai.ChatCompletionMessage) turn {
	t := turn{Role: m.Role, Reasoning: m.ReasoningContent, Name: m.Name, ToolCallID: m.ToolCallID}
	if t.Role == openai.ChatMessageRoleDeveloper {
		t.Role = openai.ChatMessageRoleSystem
	}
	var parts []string
	for _, part := range m.MultiContent {
		parts = append(parts, part.Text)
	}
	t.Content = m.Content + strings.Join(parts, "\n")
	for _, c := range m.ToolCalls {
		call := toolCall{ID: c.ID, Type: string(openai.ToolTypeFunction)}
		call.Function.Name, call.Function.Arguments = c.Function.Name, c.Function.Arguments
		if arguments := json.RawMessage(c.Function.Arguments); json.Valid(arguments) {
			call.Function.Arguments = arguments
		}
		t.ToolCalls = append(t.ToolCalls, call)
	}
	return t
}
