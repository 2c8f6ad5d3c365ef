package tokenizer

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	openai "github.com/sashabaranov/go-openai"

	"github.com/tmbench/tmbench/engine/internal/backend"
)

// The markers lie past the vocabulary, so the model never generates one.
const (
	markText backend.Token = Vocabulary + iota
	markSystem
	markDeveloper
	markUser
	markAssistant
	markTool
	markDefinition
	markCall
	markField
)

var roleMarks = map[string]backend.Token{
	openai.ChatMessageRoleSystem:    markSystem,
	openai.ChatMessageRoleDeveloper: markDeveloper,
	openai.ChatMessageRoleUser:      markUser,
	openai.ChatMessageRoleAssistant: markAssistant,
	openai.ChatMessageRoleTool:      markTool,
}

// Completion returns the prompt for continuing plain text. It is never empty.
func (t *Tokenizer) Completion(text string) []backend.Token {
	return t.Append([]backend.Token{markText}, text)
}

// Chat returns the prompt for the assistant's next message. The tools follow an
// opening system message, or else come first.
//
// A message is its role's marker, its content, everything else, then EOS, and a
// prompt ends on the assistant's marker. Content comes first so that a prompt
// and its reply are a prefix of the next turn, even if a tool call was added.
func (t *Tokenizer) Chat(messages []openai.ChatCompletionMessage, tools []json.RawMessage) ([]backend.Token, error) {
	if len(messages) == 0 {
		return nil, errors.New("messages must hold at least one message")
	}
	toolsAt := 0
	if mark := roleMarks[messages[0].Role]; mark == markSystem || mark == markDeveloper {
		toolsAt = 1
	}
	var tokens []backend.Token
	for i := 0; ; i++ {
		var err error
		if i == toolsAt {
			if tokens, err = t.appendTools(tokens, tools); err != nil {
				return nil, err
			}
		}
		if i == len(messages) {
			return append(tokens, markAssistant), nil
		}
		if tokens, err = t.appendMessage(tokens, messages[i]); err != nil {
			return nil, fmt.Errorf("messages[%d]: %w", i, err)
		}
	}
}

func (t *Tokenizer) appendTools(tokens []backend.Token, tools []json.RawMessage) ([]backend.Token, error) {
	for i, tool := range tools {
		var compact bytes.Buffer
		if json.Compact(&compact, tool) != nil || compact.Bytes()[0] != '{' {
			return nil, fmt.Errorf("tools[%d] must be an object", i)
		}
		tokens = t.Append(append(tokens, markDefinition), compact.String())
	}
	return tokens, nil
}

func (t *Tokenizer) appendMessage(tokens []backend.Token, m openai.ChatCompletionMessage) ([]backend.Token, error) {
	mark, ok := roleMarks[m.Role]
	if !ok {
		return nil, fmt.Errorf("the role %q is not system, developer, user, assistant or tool", m.Role)
	}
	tokens = t.Append(append(tokens, mark), m.Content)
	for _, part := range m.MultiContent {
		if part.Type != openai.ChatMessagePartTypeText {
			return nil, fmt.Errorf("the model reads only text, not content of type %q", part.Type)
		}
		tokens = t.Append(tokens, part.Text)
	}
	if m.Name != "" || m.ToolCallID != "" {
		tokens = t.appendFields(tokens, m.Name, m.ToolCallID)
	}
	for _, call := range m.ToolCalls {
		tokens = t.appendFields(append(tokens, markCall), call.ID, call.Function.Name, call.Function.Arguments)
	}
	return append(tokens, EOS), nil
}

func (t *Tokenizer) appendFields(tokens []backend.Token, fields ...string) []backend.Token {
	for _, field := range fields {
		tokens = t.Append(append(tokens, markField), field)
	}
	return tokens
}
