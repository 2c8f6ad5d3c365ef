package api

import (
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	openai "github.com/sashabaranov/go-openai"
)

// The parrot's template writes no calls, so a forced one opens in Hermes's form. A script starts with that.
const (
	toName      = "<tool_call>\n" + `{"name": "`
	toArguments = toName + `g", "arguments": `
	arguments   = `{"city": "Köln"}`
)

func TestAForcedCallInChat(t *testing.T) {
	const script = toArguments + arguments + "}\n</tool_call>"
	tools := []openai.Tool{{Type: "function", Function: &openai.FunctionDefinition{Name: "f"}}, {Type: "function", Function: &openai.FunctionDefinition{Name: "g"}}}
	named := openai.ToolChoice{Type: "function", Function: openai.ToolFunction{Name: "g"}}
	call := func(arguments string) []openai.FunctionCall {
		return []openai.FunctionCall{{Name: "g", Arguments: arguments}}
	}
	type chat = openai.ChatCompletionRequest
	for name, c := range map[string]struct {
		script  string
		request chat
		want    answer
	}{
		"named":    {script, chat{ToolChoice: named}, answer{"", call(arguments), "stop", len(arguments) - len("{")}},
		"required": {script, chat{ToolChoice: "required"}, answer{"", call(arguments), "tool_calls", len(toArguments) - len(toName) + len(arguments)}},
		"limit":    {script, chat{ToolChoice: named, MaxTokens: 10}, answer{"", call(`{"city": "K"}`), "length", 10}},
		"stop":     {script, chat{ToolChoice: "required", Stop: []string{"ö"}}, answer{"", call(`{"city": "K"}`), "stop", len(toArguments) - len(toName) + 13}},
		"prose":    {toArguments + "{No.", chat{ToolChoice: named}, answer{"", call(`{}`), "stop", 1}},
		"silence":  {toArguments + "{", chat{ToolChoice: named}, answer{"", call(`{}`), "stop", 0}},
	} {
		t.Run(name, func(t *testing.T) {
			c.request.Messages, c.request.Tools = []openai.ChatCompletionMessage{{Role: "user", Content: "Hi"}}, tools
			whole, streamed := ask(t, parrot{script: c.script}.client(t), c.request)
			if diff := cmp.Diff([]answer{c.want, c.want}, []answer{whole, streamed}); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestARequiredArgumentIsOpenedInThePrompt(t *testing.T) {
	handler, _ := parrot{script: toArguments + arguments}.serve(t)
	for required, opened := range map[string]string{`[]`: `{`, `["city"]`: `{"`} {
		got := post(handler, "/v1/chat/completions", `{"messages": [{"role": "user"}], "tool_choice": "required",
			"tools": [{"function": {"name": "g", "parameters": {"required": `+required+`}}}]}`).Body.String()
		if diff := cmp.Diff(
			[]string{strconv.Itoa(len(">" + toArguments + opened)), strconv.Itoa(len(arguments) - len(opened)), `{\"city\": \"Köln\"}`},
			[]string{valueAt(got, "usage", "prompt_tokens"), valueAt(got, "usage", "completion_tokens"), valueAt(got, "choices", "[0]", "message", "tool_calls", "[0]", "function", "arguments")},
		); diff != "" {
			t.Errorf("%s: %s", required, diff)
		}
	}
}

func TestAForcedCallKeepsTheLengthThatWasAskedFor(t *testing.T) {
	handler, _ := parrot{script: toArguments + arguments + "} and more"}.serve(t)
	for fields, want := range map[string]string{`"min_tokens": 20`: "20 tool_calls", `"ignore_eos": true`: "40 length"} {
		got := post(handler, "/v1/chat/completions", `{"messages": [{"role": "user"}], "tools": [{"function": {"name": "g"}}],
			"tool_choice": "required", "max_tokens": 40, `+fields+"}").Body.String()
		if valueAt(got, "usage", "completion_tokens")+" "+valueAt(got, "choices", "[0]", "finish_reason") != want || !strings.Contains(got, `\"Köln\"}"`) {
			t.Errorf("%s: got %s, want %s", fields, got, want)
		}
	}
}

func TestAForcedCallInMessagesAndResponses(t *testing.T) {
	handler, _ := parrot{script: toArguments + arguments + "}"}.serve(t)
	const messages = `"max_tokens": 99, "messages": [{"role": "user"}], "tools": [{"name": "f"}, {"name": "g"}], "tool_choice": `
	for _, choice := range []string{`{"type": "any"}`, `{"type": "tool", "name": "g"}`} {
		whole := post(handler, MessagesPath, "{"+messages+choice+"}").Body.String()
		names, last := eventsOf(t, post(handler, MessagesPath, `{"stream": true, `+messages+choice+"}").Body.String())
		if diff := cmp.Diff(
			[]string{"g", `{"city":"Köln"}`, "tool_use", "g", "tool_use", "message_start content_block_start content_block_delta content_block_stop message_delta message_stop"},
			[]string{
				valueAt(whole, "content", "[0]", "name"), valueAt(whole, "content", "[0]", "input"), valueAt(whole, "stop_reason"),
				valueAt(last["content_block_start"], "content_block", "name"), valueAt(last["message_delta"], "delta", "stop_reason"), names,
			},
		); diff != "" {
			t.Errorf("%s: %s", choice, diff)
		}
	}

	const responses = `"input": "Hi", "tools": [{"type": "function", "name": "f"}, {"type": "function", "name": "g"}], "tool_choice": `
	const item = "output_item.added function_call_arguments.delta function_call_arguments.done output_item.done "
	for fields, want := range map[string]struct{ status, arguments string }{
		`"required"`:                        {"completed", `{\"city\": \"Köln\"}`},
		`{"type": "function", "name": "g"}`: {"completed", `{\"city\": \"Köln\"}`},
		`{"type": "function", "name": "g"}, "max_output_tokens": 3`: {"incomplete", `{}`},
	} {
		names, last := eventsOf(t, post(handler, ResponsesPath, `{"stream": true, `+responses+fields+"}").Body.String())
		for _, got := range []string{post(handler, ResponsesPath, "{"+responses+fields+"}").Body.String(), valueAt(last[want.status], "response")} {
			call := valueAt(got, "output", "[0]")
			if diff := cmp.Diff(
				[]string{want.status, want.status, "g", want.arguments, "created in_progress " + item + want.status},
				[]string{valueAt(got, "status"), valueAt(call, "status"), valueAt(call, "name"), valueAt(call, "arguments"), names},
			); diff != "" {
				t.Errorf("%s: %s", fields, diff)
			}
		}
	}
}
