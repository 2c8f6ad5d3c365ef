package tokenizer

import (
	"regexp"
	"strings"

	openai "github.com/sashabaranov/go-openai"
)

// The name and the one argument of a made-up call, by which to find it in a prompt.
const probeName, probeKey = "tmbench_probe_name", "tmbench_probe_key"

// hermesOpening serves a template that writes no calls, or none with JSON arguments.
const hermesOpening = "<tool_call>\n" + `{"name": "` + probeName + `", "arguments": `

// probeOpening captures what comes before the made-up arguments.
var probeOpening = regexp.MustCompile(`(?s)^(.*` + probeName + `[^{]*)\{\s*"` + probeKey)

// callOpening returns the text with which the model would begin a forced call.
func (p pretrained) callOpening(c Chat) string {
	opening := p.learnOpening(c)
	if c.Call.Name != "" {
		return strings.ReplaceAll(opening, probeName, c.Call.Name) + c.Call.Arguments
	}
	opening, _, _ = strings.Cut(opening, probeName)
	return opening
}

// learnOpening asks the template how this model writes a call, up to its arguments. It renders a
// short chat with and without one, and takes what was added. The next turn's prompt, which has
// the call in its history, then has the same text and finds it in the prefix cache.
func (p pretrained) learnOpening(c Chat) string {
	c.Messages = []openai.ChatCompletionMessage{{Role: openai.ChatMessageRoleUser, Content: "Go."}}
	before, err := p.render(c)
	if err != nil {
		return hermesOpening
	}
	c.Messages = append(c.Messages, openai.ChatCompletionMessage{Role: openai.ChatMessageRoleAssistant, ToolCalls: []openai.ToolCall{{
		ID: "call00000", Function: openai.FunctionCall{Name: probeName, Arguments: `{"` + probeKey + `": 0}`},
	}}})
	after, err := p.render(c)
	added, follows := strings.CutPrefix(after, before)
	match := probeOpening.FindStringSubmatch(added)
	if err != nil || !follows || match == nil {
		return hermesOpening
	}
	return match[1]
}
