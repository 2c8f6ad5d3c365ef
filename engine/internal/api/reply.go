package api

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	openai "github.com/sashabaranov/go-openai"
)

// reply writes a generation to its client.
type reply struct {
	dialect
	w        http.ResponseWriter
	source   *generation
	envelope response
}

func (r *reply) writeWhole() *apiError {
	var text strings.Builder
	var calls []openai.ToolCall
	reason, err := r.source.read(func(p part) {
		text.WriteString(p.text)
		calls = append(calls, p.calls...)
	})
	if err != nil {
		return unavailable(err)
	}
	body, only := r.envelope, r.whole(part{text.String(), calls})
	only.FinishReason = reason
	body.Object, body.Choices, body.Usage = r.object, []choice{only}, r.source.usage()
	writeJSON(r.w, http.StatusOK, body)
	return nil
}

// stream leaves write errors unchecked: one cancels the request's context, which
// ends the generation.
func (r *reply) stream(includeUsage bool) {
	r.w.Header().Set("Content-Type", "text/event-stream")
	r.w.Header().Set("Cache-Control", "no-cache")
	if r.opening != nil {
		r.sendChunk(nil, choice{Delta: r.opening})
	}
	control := http.NewResponseController(r.w)
	limitWait(r.w)
	_ = control.Flush()
	reason, err := r.source.read(func(p part) {
		if p.text != "" || len(p.calls) > 0 {
			r.sendChunk(nil, r.chunk(p))
		}
		if !r.source.behind() { // tokens that waited together leave together
			_ = control.Flush()
		}
	})
	if err != nil {
		r.send(errorBody{unavailable(err)})
		return
	}
	last := r.chunk(part{})
	last.FinishReason = reason
	r.sendChunk(nil, last)
	if includeUsage {
		r.sendChunk(r.source.usage())
	}
	fmt.Fprint(r.w, "data: [DONE]\n\n")
}

func (r *reply) sendChunk(u *usage, choices ...choice) {
	chunk := r.envelope
	chunk.Object, chunk.Choices, chunk.Usage = r.chunkObject, append([]choice{}, choices...), u
	r.send(&chunk)
}

func (r *reply) send(event any) {
	data, _ := json.Marshal(event) // only strings and integers
	limitWait(r.w)
	fmt.Fprintf(r.w, "data: %s\n\n", data)
}
