package workloads

import (
	"encoding/json"
	"fmt"
	"strings"

	openai "github.com/sashabaranov/go-openai"

	"github.com/tmbench/tmbench/workloads/internal/draw"
	"github.com/tmbench/tmbench/workloads/internal/text"
)

// toolbox is a coding agent's tools. Their calls all have the same form, so one
// measured overhead serves every turn.
var toolbox = []struct{ name, description string }{
	{"read_file", "Read a file and return its text."},
	{"search_code", "Find the places that use what a file defines."},
	{"run_tests", "Run the tests in a file and return their output."},
	{"show_changes", "Show what has changed in a file since the last commit."},
	{"check_types", "Check the types in a file and list the errors."},
	{"format_file", "Format a file and return the result."},
}

var toolParameters = json.RawMessage(`{"type":"object","properties":{"path":{"type":"string","description":"The file, from the project root."}},"required":["path"]}`)

// prefixTokensPerTool keeps the tools to about a third of a small prefix.
const prefixTokensPerTool = 300

func (s Settings) toolCount() int {
	if s.Name != Agent {
		return 0
	}
	return min(len(toolbox), max(1, int(s.PrefixTokens.least())/prefixTokensPerTool))
}

// tools returns the agent's tools, as an array or, for a server that does not
// take one, described in text. The first is salted because many chat templates
// put tools before the system prompt.
func (p *Plan) tools(opening string) (tools []openai.Tool, described string) {
	for _, t := range toolbox[:p.settings.toolCount()] {
		if p.scale.TextTools {
			described += fmt.Sprintf("\n\nTool %s: %s Arguments: %s", t.name, t.description, toolParameters)
			continue
		}
		tools = append(tools, openai.Tool{
			Type:     openai.ToolTypeFunction,
			Function: &openai.FunctionDefinition{Name: t.name, Description: opening + t.description, Parameters: toolParameters},
		})
		opening = ""
	}
	return tools, described
}

// wellFormed reports whether a server would take calls back. The output cap
// often cuts a call's arguments short.
func wellFormed(calls []openai.ToolCall) bool {
	for _, c := range calls {
		if c.Function.Name == "" || !strings.HasPrefix(strings.TrimSpace(c.Function.Arguments), "{") ||
			!json.Valid([]byte(c.Function.Arguments)) {
			return false
		}
	}
	return true
}

// callTools attaches calls to the last assistant message, making one up if there
// are none, and adds a result for each. The results have units in all.
func (s *session) callTools(calls []openai.ToolCall, units int) {
	key := s.key.Named("call").With(s.turn)
	if len(calls) == 0 {
		calls = []openai.ToolCall{{Function: openai.FunctionCall{
			Name:      toolbox[(s.index+s.turn)%s.settings.toolCount()].name,
			Arguments: fmt.Sprintf(`{"path":"src/%s.py"}`, text.Noun(key)),
		}}}
	}
	assistant := len(s.messages) - 1
	for i, call := range calls {
		result := text.Code(key.Named("result").With(i), max(1, (units+i)/len(calls)))
		if s.plan.scale.TextTools {
			s.messages[assistant].Content += fmt.Sprintf("\n\nCall %s with %s", call.Function.Name, call.Function.Arguments)
			s.messages = append(s.messages, Message{Role: openai.ChatMessageRoleUser, Content: "Result:\n" + result})
			continue
		}
		if call.ID == "" {
			call.ID = callID(key.With(i))
		}
		call.Type, call.Index = openai.ToolTypeFunction, nil
		s.messages[assistant].ToolCalls = append(s.messages[assistant].ToolCalls, call)
		s.messages = append(s.messages, Message{Role: openai.ChatMessageRoleTool, Content: result, ToolCallID: call.ID})
	}
}

// callID has nine letters and digits, the only form that Mistral's templates take.
func callID(key draw.Key) string { return fmt.Sprintf("call%05d", key.Below(100_000)) }
