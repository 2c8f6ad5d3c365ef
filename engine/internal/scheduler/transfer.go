package scheduler

import (
	"context"
	"slices"

	"github.com/tmbench/tmbench/engine/internal/backend"
)

// A Connector shares the work on a prompt with another process. It is called each
// time that a sequence is given its blocks, and says whether the sequence must sit
// out of the steps for now. A nil Transfer leaves it all to this process.
type Connector func(context.Context, Admission) (t Transfer, wait bool)

// Admission describes a sequence that has just been given its blocks. The context
// that comes with it ends when the sequence gives them up.
type Admission struct {
	Tokens   []backend.Token // the prompt, and after a preemption the reply so far
	Computed int             // how many were cached here
	Tenant   string
	Session  uint64
	Wake     func() // has the Transfer called soon, even if no step is due
}

// A Transfer copies blocks into and out of a table that holds so many tokens. It
// runs between steps, and once more if the sequence completes, so it must never wait.
type Transfer func(table []backend.Block, computed int) (Progress, error)

// Progress is what a Transfer has done so far.
type Progress struct {
	Computed int  // tokens in the table; never the last, whose logits are needed
	Reused   int  // tokens that the other process had cached
	Queued   bool // the other process has yet to start on it
	Wait     bool // the sequence stays out of the next step
	Done     bool // no more calls are needed
}

// transfer is a sequence's part in a KV transfer. Its zero value is none.
type transfer struct {
	move         Transfer
	cancel       context.CancelFunc
	wait, queued bool
}

func (t *transfer) close() {
	if t.cancel != nil {
		t.cancel()
	}
	*t = transfer{}
}

func (s *Scheduler) startTransfer(q *Sequence) {
	connector := q.request.Connector
	if connector == nil {
		connector = s.Connector
	}
	if connector == nil || q.restore != nil { // the tiers come first
		return
	}
	ctx, cancel := context.WithCancel(q.ctx)
	tokens := slices.Clip(q.tokens)
	if s.Pool.Named { // the other side needs a token to follow them
		tokens = q.request.Prompt[:len(q.tokens)]
	}
	move, wait := connector(ctx, Admission{tokens, q.computed, q.tenant, q.request.Session, s.Wake})
	q.transfer = transfer{move: move, cancel: cancel, wait: wait}
}

// runTransfers books the blocks that have come as if they had been computed here.
func (s *Scheduler) runTransfers() {
	s.running = slices.DeleteFunc(s.running, func(q *Sequence) bool {
		if q.transfer.move == nil {
			return false
		}
		p, err := q.transfer.move(q.table.Blocks, q.computed)
		if err != nil {
			s.end(q, err)
			return true
		}
		if (p.Queued || q.transfer.queued) && !q.preempted {
			q.result.Queued = s.Clock.Now().Sub(q.arrived)
		}
		q.computed, q.transfer.wait, q.transfer.queued = p.Computed, p.Wait, p.Queued
		s.cache.Publish(&q.table, q.tokens[:q.computed])
		// What the other process has cached is a hit only once it has come.
		if more := min(p.Reused, q.computed) - q.result.Cached; more > 0 && !q.preempted {
			q.result.Cached += more
			s.totals.CachedTokens += more
			s.totals.RemoteTokens += more
		}
		if p.Done {
			q.transfer.close()
		}
		return false
	})
}

// queuedAway returns how many sequences have their blocks, but wait in the other
// process's queue.
func (s *Scheduler) queuedAway() (n int) {
	for _, q := range s.running {
		if q.transfer.queued {
			n++
		}
	}
	return n
}

// undecided returns how many prompt tokens the other process may yet report as cached.
func (s *Scheduler) undecided() (tokens int) {
	for _, q := range s.running {
		if s.Connector != nil && q.transfer.wait && !q.preempted {
			tokens += len(q.request.Prompt) - q.result.Cached
		}
	}
	return tokens
}

// endTransfer lets the last blocks out before their table goes, and returns how
// the sequence has ended.
func (q *Sequence) endTransfer(err error) error {
	if q.transfer.move != nil && err == nil {
		_, err = q.transfer.move(q.table.Blocks, q.computed)
	}
	q.transfer.close()
	return err
}
