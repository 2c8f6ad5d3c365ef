package api

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"

	openai "github.com/sashabaranov/go-openai"

	"github.com/tmbench/tmbench/engine/internal/backend"
	"github.com/tmbench/tmbench/engine/internal/conversation"
)

// MessagesPath is the route of Anthropic's Messages API.
const MessagesPath = "/v1/messages"

// messagesRequest has the fields in which Messages differs from chat. They hide those of request.
type messagesRequest struct {
	request
	System        conversation.Content `json:"system"`
	Turns         []conversation.Turn  `json:"messages"`
	Definitions   []conversation.Tool  `json:"tools"`
	StopSequences stops                `json:"stop_sequences"`
	Choice        struct {
		Type       string `json:"type"`
		Name       string `json:"name"`
		NoParallel bool   `json:"disable_parallel_tool_use"`
	} `json:"tool_choice"`
	OutputFormat any `json:"output_format"`
	OutputConfig struct {
		Format any `json:"format"`
	} `json:"output_config"`
}

// readMessages returns a request of Messages as one of chat, and its prompt.
func (s *server) readMessages(w http.ResponseWriter, r *http.Request) (*request, []backend.Token, *apiError) {
	var body messagesRequest
	if failed := readJSON(w, r, &body); failed != nil {
		return nil, nil, failed
	}
	if failed := body.translate(); failed != nil {
		return nil, nil, failed
	}
	if failed := body.check(s.Name); failed != nil {
		return nil, nil, failed
	}
	body.countOnly = r.URL.Path != MessagesPath
	prompt, failed := s.chatPrompt(&body.request)
	return &body.request, prompt, failed
}

// translate fills in the hidden fields.
func (m *messagesRequest) translate() *apiError {
	switch {
	case m.OutputFormat != nil:
		return unsupportedField("output_format")
	case m.OutputConfig.Format != nil:
		return unsupportedField("output_config.format")
	}
	m.Stop, m.ParallelToolCalls, m.MaxCompletionTokens = m.StopSequences, new(!m.Choice.NoParallel), nil
	m.ToolChoice = conversation.MessagesToolChoice(m.Choice.Type, m.Choice.Name)
	var err error
	m.Messages, err = conversation.FromMessages(m.System, m.Turns)
	if err == nil {
		m.Tools, err = conversation.MessagesTools(m.Definitions)
	}
	if err != nil {
		return invalid("%v", err)
	}
	return nil
}

func (s *server) messages(w http.ResponseWriter, r *http.Request) *apiError {
	req, prompt, failed := s.readMessages(w, r)
	if failed != nil {
		return failed
	}
	if req.MaxTokens == nil || *req.MaxTokens < 1 {
		return invalid("max_tokens is required, and must be at least 1")
	}
	return s.generate(w, r, req, prompt, &messagesReply{id: "msg_" + rand.Text(), model: s.Name, prompt: len(prompt)})
}

func (s *server) countTokens(w http.ResponseWriter, r *http.Request) *apiError {
	_, prompt, failed := s.readMessages(w, r)
	if failed == nil {
		writeJSON(w, http.StatusOK, object{"input_tokens": len(prompt)})
	}
	return failed
}

// messagesReply is the format of Messages.
type messagesReply struct {
	id, model string
	prompt    int // tokens

	out       *events
	index     int    // of the open block, or the next
	textDelta []byte // what comes before a delta's text; nil unless a block of text is open
	inCall    bool   // the open block is a forced call
}

func (m *messagesReply) message(content []object, usage object) object {
	return object{
		"id": m.id, "type": "message", "role": "assistant", "model": m.model, "content": content,
		"stop_reason": nil, "stop_sequence": nil, "usage": usage,
	}
}

func textBlock(text string) object { return object{"type": "text", "text": text} }

func toolUseBlock(call openai.ToolCall, input string) object {
	return object{"type": "tool_use", "id": call.ID, "name": call.Function.Name, "input": json.RawMessage(input)}
}

// stopOf returns stop_reason and stop_sequence.
func stopOf(end ending) (reason string, sequence *string) {
	switch {
	case end.reason == openai.FinishReasonToolCalls:
		return "tool_use", nil
	case end.reason == openai.FinishReasonLength:
		return "max_tokens", nil
	case end.stop != "":
		return "stop_sequence", &end.stop
	}
	return "end_turn", nil
}

// messagesUsage leaves cached tokens out of input_tokens, as Anthropic does. The engine caches
// every prompt unasked and at no price, so it counts none as written.
func messagesUsage(end ending) object {
	return object{
		"input_tokens": end.prompt - end.cached, "output_tokens": end.output,
		"cache_read_input_tokens": end.cached, "cache_creation_input_tokens": 0,
	}
}

func (m *messagesReply) whole(all part, end ending) any {
	content := []object{}
	if all.text != "" {
		content = append(content, textBlock(all.text))
	}
	for _, call := range all.everyCall() {
		content = append(content, toolUseBlock(call, call.Function.Arguments))
	}
	body := m.message(content, messagesUsage(end))
	body["stop_reason"], body["stop_sequence"] = stopOf(end)
	return body
}

// open counts the whole prompt as input, as vLLM does: the cache has yet to be looked up.
func (m *messagesReply) open(out *events) {
	m.out = out
	out.sendTyped("message_start", object{"message": m.message([]object{}, object{"input_tokens": m.prompt, "output_tokens": 0})})
}

func (m *messagesReply) add(p part) {
	if p.text != "" {
		if m.textDelta == nil {
			m.startBlock(textBlock(""))
			m.textDelta = fmt.Appendf(nil, `{"type":"content_block_delta","index":%d,"delta":{"type":"text_delta","text":`, m.index)
		}
		m.out.send("content_block_delta", m.textDelta, encode(p.text), []byte("}}"))
	}
	for _, call := range p.calls {
		m.stopText()
		m.startBlock(toolUseBlock(call, "{}"))
		m.addInput(call.Function.Arguments)
		m.stopBlock()
	}
	if p.hasForced() {
		if !m.inCall {
			m.startBlock(toolUseBlock(p.forced, "{}"))
			m.inCall = true
		}
		m.addInput(p.forced.Function.Arguments)
	}
}

func (m *messagesReply) addInput(piece string) {
	m.out.sendTyped("content_block_delta", object{"index": m.index, "delta": object{"type": "input_json_delta", "partial_json": piece}})
}

func (m *messagesReply) startBlock(block object) {
	m.out.sendTyped("content_block_start", object{"index": m.index, "content_block": block})
}

func (m *messagesReply) stopBlock() {
	m.out.sendTyped("content_block_stop", object{"index": m.index})
	m.index++
}

func (m *messagesReply) stopText() {
	if m.textDelta != nil {
		m.stopBlock()
		m.textDelta = nil
	}
}

func (m *messagesReply) close(end ending) {
	m.stopText()
	if m.inCall {
		m.stopBlock()
	}
	reason, sequence := stopOf(end)
	m.out.sendTyped("message_delta", object{"delta": object{"stop_reason": reason, "stop_sequence": sequence}, "usage": messagesUsage(end)})
	m.out.sendTyped("message_stop", object{})
}
