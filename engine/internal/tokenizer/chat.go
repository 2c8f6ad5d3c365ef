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
// For the same reason a call's id, which is made last, follows its arguments.
// There are no variables for Kwargs to set.
func (t *Tokenizer) Chat(c Chat) ([]backend.Token, error) {
	messages, tools := c.Messages, c.Tools
	if err := checkChat(messages, tools); err != nil {
		return nil, err
	}
	var tokens []backend.Token
	if mark := roleMarks[messages[0].Role]; mark == markSystem || mark == markDeveloper {
		tokens, messages = t.appendMessage(tokens, messages[0]), messages[1:]
	}
	for i, tool := range tools {
		var compact bytes.Buffer
		if err := json.Compact(&compact, tool); err != nil {
			return nil, fmt.Errorf("tools[%d]: %w", i, err)
		}
		tokens = t.Append(append(tokens, markDefinition), compact.String())
	}
	for _, m := range messages {
		tokens = t.appendMessage(tokens, m)
	}
	tokens = append(tokens, markAssistant)
	if c.Call != nil {
		tokens = t.appendFields(append(tokens, markCall), c.Call.Name, c.Call.Arguments)
	}
	return tokens, nil
}

// Spelled reports whether a token is a reply word, a marker, or has its text in its bits.
func (*Tokenizer) Spelled(token backend.Token) bool { return token <= markField || token >= bytesBit }

// checkChat refuses what no model of this engine can read.
func checkChat(messages []openai.ChatCompletionMessage, tools []json.RawMessage) error {
	if len(messages) == 0 {
		return errors.New("messages must hold at least one message")
	}
	for i, m := range messages {
		if _, ok := roleMarks[m.Role]; !ok {
			return fmt.Errorf("messages[%d]: the role %q is not system, developer, user, assistant or tool", i, m.Role)
		}
		for _, part := range m.MultiContent {
			if part.Type != openai.ChatMessagePartTypeText {
				return fmt.Errorf("messages[%d]: the model reads only text, not content of type %q", i, part.Type)
			}
		}
	}
	for i, tool := range tools {
		if !bytes.HasPrefix(bytes.TrimSpace(tool), []byte("{")) {
			return fmt.Errorf("tools[%d] must be an object", i)
		}
	}
	return nil
}

func (t *Tokenizer) appendMessage(tokens []backend.Token, m openai.ChatCompletionMessage) []backend.Token {
	tokens = t.Append(append(tokens, roleMarks[m.Role]), m.Content)
	for _, part := range m.MultiContent {
		tokens = t.Append(tokens, part.Text)
	}
	if m.Name != "" || m.ToolCallID != "" {
		tokens = t.appendFields(tokens, m.Name, m.ToolCallID)
	}
	for _, call := range m.ToolCalls {
		tokens = t.appendFields(append(tokens, markCall), call.Function.Name, compactArguments(call.Function.Arguments), call.ID)
	}
	return append(tokens, EOS)
}

// compactArguments drops the white space of JSON, as a real template does by parsing it. The
// Messages API has arguments as an object, which a client writes anew.
func compactArguments(arguments string) string {
	var compact bytes.Buffer
	if json.Compact(&compact, []byte(arguments)) != nil {
		return arguments
	}
	return compact.String()
}

func (t *Tokenizer) appendFields(tokens []backend.Token, fields ...string) []backend.Token {
	for _, field := range fields {
		tokens = t.Append(append(tokens, markField), field)
	}
	return tokens
}
