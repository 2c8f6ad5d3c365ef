package api

import (
	"encoding/json"
	"net/http"
	"strings"
	"time"

	openai "github.com/sashabaranov/go-openai"
)

// A format writes one reply in one API: whole, or as open, any number of add, and then close.
type format interface {
	whole(all part, end ending) (body any)
	open(*events)
	add(part)
	close(ending)
}

// part is some or all of a reply.
type part struct {
	text  string
	calls []openai.ToolCall // each is whole

	// forced is a call that tool_choice forced, with some or all of its arguments. Such a reply
	// has no text and no other call.
	forced openai.ToolCall
}

func (p part) hasForced() bool { return p.forced.Function.Arguments != "" }

// then joins two parts.
func (p part) then(next part) part {
	p.text, p.calls = p.text+next.text, append(p.calls, next.calls...)
	if next.hasForced() {
		next.forced.Function.Arguments = p.forced.Function.Arguments + next.forced.Function.Arguments
		p.forced = next.forced
	}
	return p
}

// everyCall is for a part that is all of a reply.
func (p part) everyCall() []openai.ToolCall {
	if p.hasForced() {
		return []openai.ToolCall{p.forced}
	}
	return p.calls
}

// ending says why a reply ended, and counts its tokens.
type ending struct {
	reason                 openai.FinishReason
	stop                   string // the stop string that ended it, if any
	prompt, cached, output int    // cached is a part of prompt
}

func writeWhole(w http.ResponseWriter, source *generation, f format) *apiError {
	var text strings.Builder
	var all part
	end, err := source.read(func(p part) {
		text.WriteString(p.text)
		all = all.then(part{calls: p.calls, forced: p.forced})
	})
	if err != nil {
		return unavailable(err)
	}
	all.text = text.String()
	writeJSON(w, http.StatusOK, f.whole(all, end))
	return nil
}

// writeStream leaves write errors unchecked: one cancels the request's context, which
// ends the generation.
func writeStream(w http.ResponseWriter, r *http.Request, source *generation, f format) {
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("Cache-Control", "no-cache")
	out := &events{w: w}
	f.open(out)
	control := http.NewResponseController(w)
	limitWait(w)
	_ = control.Flush()
	end, err := source.read(func(p part) {
		f.add(p)
		if !source.behind() { // tokens that waited together leave together
			_ = control.Flush()
		}
	})
	if err != nil {
		unavailable(err).endStream(out, r)
		return
	}
	f.close(end)
}

// events writes server-sent events.
type events struct {
	w       http.ResponseWriter
	sent    int
	last    []byte    // for its memory
	limited time.Time // when the write deadline was last moved
}

// send writes one event, whose data is the pieces. The name may be empty.
func (e *events) send(name string, pieces ...[]byte) {
	if time.Since(e.limited) >= time.Second {
		e.limited = time.Now()
		limitWait(e.w)
	}
	e.last = e.last[:0]
	if name != "" {
		e.last = append(append(append(e.last, "event: "...), name...), '\n')
	}
	e.last = append(e.last, "data: "...)
	for _, piece := range pieces {
		e.last = append(e.last, piece...)
	}
	e.last = append(e.last, "\n\n"...)
	_, _ = e.w.Write(e.last)
	e.sent++
}

// object is a JSON object that is written too seldom to need a type.
type object = map[string]any

// sendTyped writes an event of Responses or Messages, whose data repeats its name.
func (e *events) sendTyped(name string, data object) {
	data["type"] = name
	e.send(name, encode(data))
}

func encode(v any) []byte {
	data, _ := json.Marshal(v) // only strings, numbers and JSON that has been parsed
	return data
}
