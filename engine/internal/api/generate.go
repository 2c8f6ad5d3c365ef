package api

import (
	"cmp"
	"context"
	"crypto/rand"
	"hash/maphash"
	"net/http"

	openai "github.com/sashabaranov/go-openai"

	"github.com/tmbench/tmbench/engine/internal/backend"
	"github.com/tmbench/tmbench/engine/internal/output"
	"github.com/tmbench/tmbench/engine/internal/scheduler"
)

// generation reads one sequence. It runs on the request's goroutine, so neither
// decoding nor a slow client is in the step loop's way.
type generation struct {
	*server
	request  *request
	prompt   int // tokens
	sequence *scheduler.Sequence
	cancel   context.CancelFunc
	text     output.Text
	tools    output.Calls
	forced   *forcedCall // in place of tools; nil unless tool_choice forces a call

	calls int
	Progress
}

// forcedCall is the one call that a reply must be.
type forcedCall struct {
	output.Forced
	id string
	// cutShort is set if the engine lowered the request's limit to end the call. To reach that
	// limit is then the call's own end.
	cutShort bool
}

// forceCall prepares to read a forced call, and may lower the job's limit.
func (s *server) forceCall(req *request, job *scheduler.Request) *forcedCall {
	start := s.startOfCall(req)
	call := &forcedCall{Forced: output.Forced{Name: start.Name, Opening: start.Arguments, Tools: req.toolNames()}, id: newCallID()}
	if length := max(randomCallTokens, job.MinTokens); s.Random && !req.IgnoreEOS && length < job.MaxTokens {
		job.MaxTokens, call.cutShort = length, true
	}
	return call
}

// newCallID has nine letters and digits, the only ids that Mistral's template takes back.
func newCallID() string { return rand.Text()[:9] }

// generate runs a prompt. net/http cancels the request's context when the client
// leaves or a write fails, and that ends the sequence.
func (s *server) generate(w http.ResponseWriter, r *http.Request, req *request, prompt []backend.Token, f format) *apiError {
	job, failed := s.job(req, prompt)
	if failed != nil {
		return failed
	}
	endTurn(r)
	job.Session = sessionOf(cmp.Or(r.Header.Get("X-Session-Id"), req.PromptCacheKey), job.Tenant)
	var forced *forcedCall
	if req.choice.Forced {
		forced = s.forceCall(req, &job)
	}
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	sequence, err := s.Scheduler.Submit(ctx, job)
	if err != nil {
		return unavailable(err)
	}
	source := &generation{
		server: s, request: req, prompt: len(prompt), sequence: sequence, cancel: cancel,
		text: output.Text{Stops: req.Stop}, tools: output.Calls{Tools: req.toolNames()}, forced: forced,
	}
	if !req.Stream {
		return writeWhole(w, source, f)
	}
	writeStream(w, r, source, f)
	return nil
}

var sessionSeed = maphash.MakeSeed()

// sessionOf returns 0 for a request that names no session.
func sessionOf(id, tenant string) uint64 {
	if id == "" {
		return 0
	}
	return maphash.Comparable(sessionSeed, [2]string{tenant, id}) | 1
}

// read calls emit for each step with what that releases, which may be nothing,
// and returns how the reply ended.
func (g *generation) read(emit func(part)) (ending, error) {
	stopped := false
	var step part // a step's tokens leave as one chunk, as in vLLM
	for out := range g.sequence.Tokens() {
		if stopped { // the step loop ran ahead
			continue
		}
		g.meters.count(&g.Progress, out)
		var text string
		text, stopped = g.text.Add(g.Tokenizer.Text(out.Token), g.tokens > g.request.MinTokens)
		step = step.then(g.split(text, false))
		stopped = stopped || g.calledEnough()
		if stopped {
			g.cancel()
		}
		if stopped || !out.More {
			emit(step)
			step = part{}
		}
	}
	result := g.sequence.Result()
	if result.Err != nil && !stopped {
		g.meters.finish(&g.Progress, g.prompt, result.Queued, aborted)
		return ending{}, result.Err
	}
	if !g.calledEnough() {
		emit(step.then(g.split(g.text.Rest(), true)))
	}

	reason := openai.FinishReasonLength
	if stopped || result.Stopped || g.forced != nil && g.forced.cutShort {
		reason = openai.FinishReasonStop
	}
	g.meters.finish(&g.Progress, g.prompt, result.Queued, reason)
	// A forced call that a stop string has cut is not one to run.
	if reason == openai.FinishReasonStop && (g.calls > 0 || g.forced != nil && g.text.Met == "") {
		reason = openai.FinishReasonToolCalls
	}
	return ending{reason: reason, stop: g.text.Met, prompt: g.prompt, cached: result.Cached, output: g.tokens}, nil
}

// calledEnough reports whether a call has ended the reply. A request that sets the reply's length
// gets that many tokens, even after a forced call.
func (g *generation) calledEnough() bool {
	if g.forced != nil {
		return g.forced.Closed() && !g.request.IgnoreEOS && g.tokens >= g.request.MinTokens
	}
	return g.calls > 0 && isFalse(g.request.ParallelToolCalls)
}

// split sets the tool calls apart from the text.
func (g *generation) split(text string, last bool) part {
	if g.forced != nil {
		arguments := g.forced.Add(text, last) // which may settle the name
		return part{forced: newCall(g.forced.id, g.forced.Name, arguments)}
	}
	text, calls := g.tools.Add(text, last)
	p := part{text: text}
	for _, c := range calls {
		if g.calledEnough() {
			break
		}
		p.calls = append(p.calls, newCall(newCallID(), c.Name, c.Arguments))
		g.calls++
	}
	return p
}

func newCall(id, name, arguments string) openai.ToolCall {
	return openai.ToolCall{ID: id, Type: openai.ToolTypeFunction, Function: openai.FunctionCall{Name: name, Arguments: arguments}}
}

// behind reports whether more tokens wait to be read.
func (g *generation) behind() bool { return len(g.sequence.Tokens()) > 0 }
