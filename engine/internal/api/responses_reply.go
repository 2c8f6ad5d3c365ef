package api

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"

	openai "github.com/sashabaranov/go-openai"

	"github.com/tmbench/tmbench/engine/internal/conversation"
)

// responsesReply is the format of Responses.
type responsesReply struct {
	id       string
	request  *responsesRequest
	stored   *conversation.Store
	response object // as it stands before any output

	items []object // that are done
	text  strings.Builder
	rest  part // the calls so far

	out *events
	// Of the message that is being streamed.
	messageID string
	textFrom  int    // where its text starts in text
	textDelta []byte // what comes before a delta's sequence number
}

func (s *server) newResponsesReply(id string, r *responsesRequest) *responsesReply {
	return &responsesReply{id: id, request: r, stored: s.stored, items: []object{}, response: object{
		"id": id, "object": "response", "created_at": time.Now().Unix(), "model": s.Name,
		"status": "in_progress", "output": []object{}, "usage": nil, "error": nil, "incomplete_details": nil,

		"instructions": r.Instructions, "previous_response_id": r.Previous, "store": !isFalse(r.Store),
		"max_output_tokens": r.MaxOutputTokens, "temperature": r.Temperature, "top_p": r.TopP,
		"tools": append([]conversation.Tool{}, r.Definitions...), "tool_choice": cmp.Or[any](r.ToolChoice, "auto"),
		"parallel_tool_calls": !isFalse(r.ParallelToolCalls),
	}}
}

func statusOf(end ending) string {
	if end.reason == openai.FinishReasonLength {
		return "incomplete"
	}
	return "completed"
}

func outputText(text string) object {
	return object{"type": "output_text", "text": text, "annotations": []object{}, "logprobs": []object{}}
}

func messageItem(id, status string, content ...object) object {
	return object{"type": "message", "id": id, "role": "assistant", "status": status, "content": append([]object{}, content...)}
}

func callItemID(call openai.ToolCall) string { return "fc_" + call.ID }

func callItem(call openai.ToolCall, status, arguments string) object {
	return object{"type": "function_call", "id": callItemID(call), "call_id": call.ID, "name": call.Function.Name, "arguments": arguments, "status": status}
}

// finish returns the final response. It stores the conversation first, since the client may
// continue it as soon as it has that.
func (r *responsesReply) finish(all part, end ending) object {
	if !isFalse(r.request.Store) {
		reply := conversation.Message{Role: openai.ChatMessageRoleAssistant, Content: all.text, ToolCalls: all.everyCall()}
		r.stored.Put(r.id, r.request.previous(), append(r.request.history, reply))
	}
	final := maps.Clone(r.response)
	final["status"], final["output"] = statusOf(end), r.items
	final["usage"] = object{
		"input_tokens": end.prompt, "input_tokens_details": object{"cached_tokens": end.cached, "cache_write_tokens": 0},
		"output_tokens": end.output, "output_tokens_details": object{"reasoning_tokens": 0},
		"total_tokens": end.prompt + end.output,
	}
	if end.reason == openai.FinishReasonLength {
		final["incomplete_details"] = object{"reason": "max_output_tokens"}
	}
	return final
}

func (r *responsesReply) whole(all part, end ending) any {
	if all.text != "" {
		r.items = append(r.items, messageItem("msg_"+rand.Text(), statusOf(end), outputText(all.text)))
	}
	for _, call := range all.calls {
		r.items = append(r.items, callItem(call, "completed", call.Function.Arguments))
	}
	if all.hasForced() {
		r.items = append(r.items, callItem(all.forced, statusOf(end), all.forced.Function.Arguments))
	}
	return r.finish(all, end)
}

func (r *responsesReply) send(name string, data object) {
	data["sequence_number"] = r.out.sent
	r.out.sendTyped("response."+name, data)
}

// sendOfItem sends an event about the item that follows those that are done.
func (r *responsesReply) sendOfItem(name string, data object) {
	data["output_index"] = len(r.items)
	r.send(name, data)
}

func (r *responsesReply) finishItem(item object) {
	r.sendOfItem("output_item.done", object{"item": item})
	r.items = append(r.items, item)
}

func (r *responsesReply) open(out *events) {
	r.out = out
	r.send("created", object{"response": r.response})
	r.send("in_progress", object{"response": r.response})
}

func (r *responsesReply) add(p part) {
	if p.text != "" {
		r.startMessage()
		r.text.WriteString(p.text)
		r.out.send("response.output_text.delta", r.textDelta, strconv.AppendInt(nil, int64(r.out.sent), 10), []byte(`,"delta":`), encode(p.text), []byte("}"))
	}
	for _, call := range p.calls {
		r.finishMessage("completed")
		r.startCall(call)
		r.addArguments(call)
		r.finishCall(call, "completed")
	}
	if p.hasForced() {
		if !r.rest.hasForced() {
			r.startCall(p.forced)
		}
		r.addArguments(p.forced)
	}
	r.rest = r.rest.then(part{calls: p.calls, forced: p.forced})
}

func (r *responsesReply) startCall(call openai.ToolCall) {
	r.sendOfItem("output_item.added", object{"item": callItem(call, "in_progress", "")})
}

func (r *responsesReply) addArguments(call openai.ToolCall) {
	r.sendOfItem("function_call_arguments.delta", object{"item_id": callItemID(call), "delta": call.Function.Arguments})
}

func (r *responsesReply) finishCall(call openai.ToolCall, status string) {
	r.sendOfItem("function_call_arguments.done", object{"item_id": callItemID(call), "name": call.Function.Name, "arguments": call.Function.Arguments})
	r.finishItem(callItem(call, status, call.Function.Arguments))
}

// startMessage does nothing if one is being streamed.
func (r *responsesReply) startMessage() {
	if r.messageID != "" {
		return
	}
	r.messageID, r.textFrom = "msg_"+rand.Text(), r.text.Len()
	r.textDelta = fmt.Appendf(nil, `{"type":"response.output_text.delta","item_id":%q,"output_index":%d,"content_index":0,"logprobs":[],"sequence_number":`,
		r.messageID, len(r.items))
	r.sendOfItem("output_item.added", object{"item": messageItem(r.messageID, "in_progress")})
	r.sendOfItem("content_part.added", object{"item_id": r.messageID, "content_index": 0, "part": outputText("")})
}

// finishMessage does nothing unless one is being streamed.
func (r *responsesReply) finishMessage(status string) {
	if r.messageID == "" {
		return
	}
	text := r.text.String()[r.textFrom:]
	r.sendOfItem("output_text.done", object{"item_id": r.messageID, "content_index": 0, "text": text, "logprobs": []object{}})
	r.sendOfItem("content_part.done", object{"item_id": r.messageID, "content_index": 0, "part": outputText(text)})
	r.finishItem(messageItem(r.messageID, status, outputText(text)))
	r.messageID = ""
}

func (r *responsesReply) close(end ending) {
	r.finishMessage(statusOf(end))
	if r.rest.hasForced() {
		r.finishCall(r.rest.forced, statusOf(end))
	}
	r.send(statusOf(end), object{"response": r.finish(part{text: r.text.String()}.then(r.rest), end)})
}
