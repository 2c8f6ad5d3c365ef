package api

import (
	"bytes"
	"crypto/rand"
	"time"

	openai "github.com/sashabaranov/go-openai"
)

// completion is a whole reply or one chunk of it, in chat or completions. go-openai's
// response types would add Azure's content filter results to every chunk, and
// leave out an empty content.
type completion struct {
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
	Role      string  `json:"role,omitempty"`
	Content   *string `json:"content"` // null beside tool calls, if there is no text
	ToolCalls any     `json:"tool_calls,omitempty"`
}

func newMessage(role string, p part) *message {
	m := &message{Role: role}
	if len(p.calls) > 0 {
		m.ToolCalls = p.calls
	}
	if p.text != "" || len(p.calls) == 0 {
		m.Content = &p.text
	}
	return m
}

type usage struct {
	PromptTokens     int                        `json:"prompt_tokens"`
	CompletionTokens int                        `json:"completion_tokens"`
	TotalTokens      int                        `json:"total_tokens"`
	Details          openai.PromptTokensDetails `json:"prompt_tokens_details"`
}

func newUsage(end ending) *usage {
	return &usage{end.prompt, end.output, end.prompt + end.output, openai.PromptTokensDetails{CachedTokens: end.cached}}
}

// dialect is what differs between the replies of the two routes.
type dialect struct {
	idPrefix, object, chunkObject string
	roleDelta                     *message // streamed before the first token
	whole, chunk                  func(part) choice
}

var chatDialect = dialect{
	idPrefix: "chatcmpl-", object: "chat.completion", chunkObject: "chat.completion.chunk",
	roleDelta: newMessage(openai.ChatMessageRoleAssistant, part{}),
	whole:     func(p part) choice { return choice{Message: newMessage(openai.ChatMessageRoleAssistant, p)} },
	chunk:     func(p part) choice { return choice{Delta: newMessage("", p)} },
}

var completionDialect = dialect{
	idPrefix: "cmpl-", object: "text_completion", chunkObject: "text_completion",
	whole: textChoice,
	chunk: textChoice,
}

func textChoice(p part) choice { return choice{Text: &p.text} }

// chatReply is the format of chat and completions.
type chatReply struct {
	dialect      dialect
	envelope     completion
	includeUsage bool
	namedCall    bool // tool_choice names a function

	out           *events
	calls         int
	before, after []byte // the text of any chunk
}

func (s *server) newChatReply(req *request, d dialect) *chatReply {
	return &chatReply{
		dialect: d, includeUsage: req.StreamOptions.IncludeUsage, namedCall: req.choice.Name != "",
		envelope: completion{ID: d.idPrefix + rand.Text(), Created: time.Now().Unix(), Model: s.Name},
	}
}

// finishReason is stop for the call of a function that the request named, as at OpenAI and in vLLM.
func (r *chatReply) finishReason(end ending) openai.FinishReason {
	if r.namedCall && end.reason == openai.FinishReasonToolCalls {
		return openai.FinishReasonStop
	}
	return end.reason
}

func (r *chatReply) whole(all part, end ending) any {
	body, only := r.envelope, r.dialect.whole(part{text: all.text, calls: all.everyCall()})
	only.FinishReason = r.finishReason(end)
	body.Object, body.Choices, body.Usage = r.dialect.object, []choice{only}, newUsage(end)
	return body
}

func (r *chatReply) open(out *events) {
	r.out = out
	if r.dialect.roleDelta != nil {
		r.out.send("", r.encodeChunk(nil, choice{Delta: r.dialect.roleDelta}))
	}
	// Encoding a whole chunk for each token would take a fifth of the time that streaming does.
	const text = "text"
	chunk, quoted := r.encodeChunk(nil, r.dialect.chunk(part{text: text})), encode(text)
	at := bytes.LastIndex(chunk, quoted) // a key or the model's name may be the same, but comes earlier
	r.before, r.after = chunk[:at], chunk[at+len(quoted):]
}

func (r *chatReply) add(p part) {
	if p.hasForced() {
		r.addForced(p.forced)
		return
	}
	for i := range p.calls {
		p.calls[i].Index = new(r.calls)
		r.calls++
	}
	if len(p.calls) > 0 {
		r.out.send("", r.encodeChunk(nil, r.dialect.chunk(p)))
	} else if p.text != "" {
		r.out.send("", r.before, encode(p.text), r.after)
	}
}

// addForced sends the id and the name only with the first arguments, as clients join what repeats.
func (r *chatReply) addForced(call openai.ToolCall) {
	piece := object{"index": 0, "function": object{"arguments": call.Function.Arguments}}
	if r.calls == 0 {
		piece["id"], piece["type"], piece["function"] = call.ID, call.Type, call.Function
		r.calls++
	}
	r.out.send("", r.encodeChunk(nil, choice{Delta: &message{ToolCalls: []object{piece}}}))
}

func (r *chatReply) close(end ending) {
	last := r.dialect.chunk(part{})
	last.FinishReason = r.finishReason(end)
	r.out.send("", r.encodeChunk(nil, last))
	if r.includeUsage {
		r.out.send("", r.encodeChunk(newUsage(end)))
	}
	r.out.send("", []byte("[DONE]"))
}

func (r *chatReply) encodeChunk(u *usage, choices ...choice) []byte {
	chunk := r.envelope
	chunk.Object, chunk.Choices, chunk.Usage = r.dialect.chunkObject, append([]choice{}, choices...), u
	return encode(&chunk)
}
