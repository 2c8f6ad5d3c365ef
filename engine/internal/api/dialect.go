package api

import openai "github.com/sashabaranov/go-openai"

// response is a whole reply or one chunk of it, on either route. go-openai's
// response types would add Azure's content filter results to every chunk, and
// leave out an empty content.
type response struct {
	ID      string   `json:"id"`
	Object  string   `json:"object"`
	Created int64    `json:"created"`
	Model   string   `json:"model"`
	Choices []choice `json:"choices"`
	Usage   *usage   `json:"usage,omitempty"`
}

type choice struct {
	Index        int                 `json:"index"`
	Message      *message            `json:"message,omitempty"`
	Delta        *message            `json:"delta,omitempty"`
	Text         *string             `json:"text,omitempty"`
	FinishReason openai.FinishReason `json:"finish_reason"`
}

type message struct {
	Role    string `json:"role,omitempty"`
	Content string `json:"content"`
}

type usage struct {
	PromptTokens     int                        `json:"prompt_tokens"`
	CompletionTokens int                        `json:"completion_tokens"`
	TotalTokens      int                        `json:"total_tokens"`
	Details          openai.PromptTokensDetails `json:"prompt_tokens_details"`
}

// dialect is what differs between the replies of the two routes.
type dialect struct {
	idPrefix, object, chunkObject string
	defaultMaxTokens              int
	opening                       *message // streamed before the first token
	whole, chunk                  func(text string) choice
}

var chatDialect = dialect{
	idPrefix: "chatcmpl-", object: "chat.completion", chunkObject: "chat.completion.chunk",
	// Random weights may not reach EOS before the context ends.
	defaultMaxTokens: 256,
	opening:          &message{Role: openai.ChatMessageRoleAssistant},
	whole: func(text string) choice {
		return choice{Message: &message{Role: openai.ChatMessageRoleAssistant, Content: text}}
	},
	chunk: func(text string) choice { return choice{Delta: &message{Content: text}} },
}

var completionDialect = dialect{
	idPrefix: "cmpl-", object: "text_completion", chunkObject: "text_completion",
	defaultMaxTokens: 16,
	whole:            textChoice,
	chunk:            textChoice,
}

func textChoice(text string) choice { return choice{Text: &text} }
