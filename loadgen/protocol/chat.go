package protocol

import (
	"encoding/json"
	"slices"

	openai "github.com/sashabaranov/go-openai"

	"github.com/tmbench/tmbench/internal/hf"
	"github.com/tmbench/tmbench/workloads"
)

// Chat is OpenAI's chat completions API, and the default.
var Chat API = chat{}

type chat struct{ openAI }

func (chat) Name() string  { return "chat" }
func (chat) Route() string { return "/chat/completions" }

func (chat) Features() Features {
	features := openAIFeatures
	features.Messages = true
	return features
}

func (chat) encode(fields map[string]any, d Dialect, t workloads.Turn) {
	fields["messages"] = onWire(d.messagesOf(t), d.StandIn)
	addTools(fields, d, t)
}

// addTools adds a turn's tools in the chat API's form, unless its own fields say otherwise.
func addTools(fields map[string]any, d Dialect, t workloads.Turn) {
	if len(t.Tools) > 0 && fields["tools"] == nil {
		fields["tools"] = t.Tools
	}
	if len(t.Tools) > 0 && d.ToolChoiceNone && fields["tool_choice"] == nil {
		fields["tool_choice"] = "none"
	}
}

func (chat) countPrompt(tokenizer *hf.Tokenizer, d Dialect, t workloads.Turn) (int, error) {
	// Going through the body counts what is sent, with the user's own fields.
	var request struct {
		Messages, Tools json.RawMessage
		Kwargs          json.RawMessage `json:"chat_template_kwargs"`
	}
	if err := json.Unmarshal(d.Encode("", t), &request); err != nil {
		return 0, err
	}
	prompt, err := tokenizer.Chat(request.Messages, request.Tools, request.Kwargs)
	if err != nil {
		return 0, err
	}
	return len(tokenizer.Encode(prompt, false)), nil
}

// countAsChat is for the APIs that a server turns into a chat before it applies its template.
// Reasoning in the history is not counted.
func countAsChat(tokenizer *hf.Tokenizer, d Dialect, t workloads.Turn) (int, error) {
	d.API, t.Messages = Chat, slices.Clone(t.Messages)
	for i := range t.Messages {
		t.Messages[i].Carried = nil
	}
	return d.CountPrompt(tokenizer, t)
}

// onWire puts raw messages in their places, and reasoning with its calls.
func onWire(messages []workloads.Message, standIn StandIn) any {
	reasoned := func(m workloads.Message) bool { return len(m.ToolCalls) > 0 && (m.Carried != nil || standIn != "") }
	if !slices.ContainsFunc(messages, isRaw) && !slices.ContainsFunc(messages, reasoned) {
		return messages
	}
	mixed := make([]any, len(messages))
	for i, m := range messages {
		switch {
		case isRaw(m):
			mixed[i] = m.Raw
		case reasoned(m):
			mixed[i] = withReasoning(m, standIn)
		default:
			mixed[i] = m
		}
	}
	return mixed
}

func isRaw(m workloads.Message) bool { return m.Raw != nil }

func foldSystem(messages []workloads.Message) []workloads.Message {
	if len(messages) < 2 || messages[0].Role != openai.ChatMessageRoleSystem {
		return messages
	}
	// A dataset's messages may have no plain text to join, and then only change their role.
	if isRaw(messages[0]) || isRaw(messages[1]) || messages[1].Role != openai.ChatMessageRoleUser {
		folded := slices.Clone(messages)
		folded[0].Role = openai.ChatMessageRoleUser
		if isRaw(folded[0]) {
			var members map[string]json.RawMessage
			if json.Unmarshal(folded[0].Raw, &members) == nil && members != nil {
				members["role"] = json.RawMessage(`"user"`)
				folded[0].Raw, _ = json.Marshal(members) // it has been parsed
			}
		}
		return folded
	}
	folded := slices.Clone(messages[1:])
	folded[0].Content = messages[0].Content + "\n\n" + folded[0].Content
	return folded
}
