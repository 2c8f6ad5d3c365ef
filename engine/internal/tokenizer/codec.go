package tokenizer

import (
	"encoding/json"

	openai "github.com/sashabaranov/go-openai"

	"github.com/tmbench/tmbench/engine/internal/backend"
)

// Codec is what the API needs of any model's tokenizer. It is safe for
// concurrent use.
type Codec interface {
	// Append appends the tokens of text, and no others.
	Append(tokens []backend.Token, text string) []backend.Token
	// Completion returns the prompt for continuing plain text.
	Completion(text string) []backend.Token
	// Chat returns the prompt for the assistant's next message.
	Chat(Chat) ([]backend.Token, error)
	// Spelled reports whether the tokenizer makes this id whatever the size of the model's vocabulary.
	Spelled(token backend.Token) bool
	// Text returns what a token adds to a reply, which may be part of a character.
	Text(token backend.Token) string
	// UpTo returns a codec that stops early on a prompt of over so many tokens. What it then
	// returns is still over that many, so it is refused as the whole prompt would be.
	UpTo(most int) Codec
}

// Chat is what a request gives to the chat template.
type Chat struct {
	Messages []openai.ChatCompletionMessage
	Tools    []json.RawMessage
	Kwargs   json.RawMessage // chat_template_kwargs, or nil

	Call *Call // if not nil, the prompt goes on into this call
}

// Call is the start of a tool call, which the model is to finish. The zero value ends before the
// name, which only a real model can write.
type Call struct {
	Name      string
	Arguments string // as much of them as the prompt holds
}

// StandIn returns the built-in tokenizer for a model with random weights and no
// tokenizer of its own. Every id of any vocabulary reads as some word.
func StandIn() Codec { return standIn{New()} }

type standIn struct{ *Tokenizer }

func (s standIn) UpTo(most int) Codec { return standIn{s.upTo(most)} }

func (s standIn) Text(token backend.Token) string {
	return s.Tokenizer.Text(1 + (token-1)%(Vocabulary-1))
}
