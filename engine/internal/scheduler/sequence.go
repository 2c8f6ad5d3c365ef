package scheduler

import (
	"context"
	"slices"
	"time"

	"github.com/tmbench/tmbench/engine/internal/backend"
	"github.com/tmbench/tmbench/engine/internal/kvcache"
)

// Request asks for a continuation of a prompt.
type Request struct {
	Prompt    []backend.Token // at least one token
	MinTokens int             // the model cannot end the reply sooner
	MaxTokens int             // at least 1
	Sampling  backend.Sampling
	Tenant    string    // only requests of one tenant share blocks
	Session   uint64    // for the eviction policy; 0 is none
	Connector Connector // in place of the scheduler's
	// Arrived is when the request came, if that was before Submit, as it is in virtual
	// time for one that comes during a step. Zero is the time of Submit.
	Arrived time.Time
	// Sink, if not nil, gets the reply in place of Sequence.Tokens.
	Sink Sink
}

// A Sink takes a reply on the step loop, as it is made. It must not wait, or call the scheduler.
type Sink interface {
	Token(Output)
	End(Result)
}

// A channel is the Sink of a request that has none.
type channel chan Output

func (c channel) Token(out Output) { c <- out }
func (c channel) End(Result)       { close(c) }

// Output is a token of the reply.
type Output struct {
	Token backend.Token
	After time.Duration // since the request arrived, however late the token is read
	More  bool          // the same step made the next token too, or ended the reply
}

// Result says how a sequence ended.
type Result struct {
	Cached  int           // prompt tokens that came from the prefix cache
	Queued  time.Duration // from reaching the queue until it first ran
	Stopped bool          // the model ended the reply, rather than MaxTokens
	Err     error         // set when it was cancelled or the engine stopped
}

// Sequence is a request on its way through the engine.
type Sequence struct {
	// out has room for the whole reply, so no reader can hold up a step.
	out    chan Output
	result Result

	// The rest belongs to the step loop.
	ctx       context.Context
	unwatch   func() bool // of ctx
	request   Request
	arrived   time.Time
	ready     time.Time        // to be admitted: later than arrived by the Intake
	sampling  backend.Sampling // for the next token
	tokens    []backend.Token  // the prompt, then the reply
	computed  int              // how many of tokens have their KV in table
	table     kvcache.Table
	transfer  transfer
	preempted bool
	ended     bool
	speculating
	restoring
	placement
	pipelined
}

func newSequence(ctx context.Context, r Request) *Sequence {
	var out channel
	if r.Sink == nil {
		out = make(channel, r.MaxTokens)
		r.Sink = out
	}
	return &Sequence{
		out:      out,
		ctx:      ctx,
		request:  r,
		arrived:  r.Arrived,
		sampling: r.Sampling,
		tokens:   slices.Clip(r.Prompt), // the first append copies it
	}
}

// Tokens delivers the reply, without the end-of-sequence token, and is closed
// when the sequence ends.
func (q *Sequence) Tokens() <-chan Output { return q.out }

// Result may be called once Tokens is closed.
func (q *Sequence) Result() Result { return q.result }

// extend adds a token to the reply.
func (q *Sequence) extend(token backend.Token, named bool) {
	if named {
		q.tokens = q.request.Prompt[:len(q.tokens)+1]
	} else {
		q.tokens = append(q.tokens, token)
	}
}

// pending returns the number of tokens still to compute: 1 while decoding.
func (q *Sequence) pending() int { return len(q.tokens) - q.computed }

func (q *Sequence) generated() int { return len(q.tokens) - len(q.request.Prompt) }

// segment returns the work of computing the next n tokens.
func (q *Sequence) segment(n int) backend.Segment {
	first := q.computed + q.inFlight
	s := backend.Segment{Tokens: q.tokens[first:][:n], Position: first, Table: q.table.Blocks, Rank: q.rank}
	if n == q.unplanned() {
		q.sampling.IgnoreEOS = q.request.Sampling.IgnoreEOS || q.generated() < q.request.MinTokens
		s.Sampling = &q.sampling
	}
	return s
}

// leads reports whether q is about to compute a block that other could reuse.
func (q *Sequence) leads(other *Sequence, pool backend.Pool) bool {
	end := (q.computed/pool.BlockTokens + 1) * pool.BlockTokens
	return q.restore == nil && end <= len(q.tokens) && end < len(other.tokens) &&
		q.request.Tenant == other.request.Tenant && slices.Equal(pool.Label(q.tokens[:end]), pool.Label(other.tokens[:end]))
}
