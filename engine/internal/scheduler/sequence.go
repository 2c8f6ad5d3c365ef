package scheduler

import (
	"context"

	"github.com/tmbench/tmbench/engine/internal/backend"
	"github.com/tmbench/tmbench/engine/internal/kvcache"
)

// Request asks for a continuation of a prompt.
type Request struct {
	Prompt    []backend.Token // at least one token
	MaxTokens int             // at least 1
	Sampling  backend.Sampling
}

// Result says how a sequence ended.
type Result struct {
	Cached  int   // prompt tokens that came from the prefix cache
	Stopped bool  // the model ended the reply, rather than MaxTokens
	Err     error // set when it was cancelled or the engine stopped
}

// Sequence is a request on its way through the engine.
type Sequence struct {
	// out has room for the whole reply, so no reader can hold up a step.
	out    chan backend.Token
	result Result

	// The rest belongs to the step loop.
	ctx       context.Context
	sampling  backend.Sampling
	tokens    []backend.Token // the prompt, then the reply
	maxLen    int
	computed  int // how many of tokens have their KV in table
	table     kvcache.Table
	preempted bool
	ended     bool
}

func newSequence(ctx context.Context, r Request) *Sequence {
	maxLen := len(r.Prompt) + r.MaxTokens
	return &Sequence{
		out:      make(chan backend.Token, r.MaxTokens),
		ctx:      ctx,
		sampling: r.Sampling,
		tokens:   append(make([]backend.Token, 0, maxLen), r.Prompt...),
		maxLen:   maxLen,
	}
}

// Tokens delivers the reply, without the end-of-sequence token, and is closed
// when the sequence ends.
func (q *Sequence) Tokens() <-chan backend.Token { return q.out }

// Result may be called once Tokens is closed.
func (q *Sequence) Result() Result { return q.result }

// pending returns the number of tokens still to compute: 1 while decoding.
func (q *Sequence) pending() int { return len(q.tokens) - q.computed }

// segment returns the work of computing the next n tokens.
func (q *Sequence) segment(n int) backend.Segment {
	s := backend.Segment{Tokens: q.tokens[q.computed:][:n], Position: q.computed, Table: q.table.Blocks}
	if n == q.pending() {
		s.Sampling = &q.sampling
	}
	return s
}
