package kvtransfer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/tmbench/tmbench/engine/internal/backend"
	"github.com/tmbench/tmbench/engine/internal/liveness"
	"github.com/tmbench/tmbench/engine/internal/scheduler"
)

// Decode is the side that takes requests, and has their prompts computed elsewhere.
// While the other process hangs, and once it is gone, it computes them itself.
type Decode struct {
	side      Side
	url       string
	transport *http.Transport
	// keepAlive carries nothing, and ends when the prefill process does.
	keepAlive io.Closer
	down      atomic.Bool
	monitor   *liveness.Monitor
	unwatch   context.CancelFunc
	working   sync.WaitGroup

	received, sent traffic
	behind         atomic.Int64 // see Behind
	failed, local  atomic.Int64 // prompts
}

// Connect checks that the prefill process at url has the same model and blocks.
// The caller must call Close.
func Connect(ctx context.Context, side Side, url string) (*Decode, error) {
	d := &Decode{side: side, url: url, transport: &http.Transport{}, monitor: liveness.New(), unwatch: func() {}}
	conn, err := d.dial(ctx)
	if err != nil {
		d.transport.CloseIdleConnections()
		return nil, fmt.Errorf("cannot use the prefill process: %w", err)
	}
	d.keepAlive = conn
	d.working.Go(func() {
		_, _ = io.Copy(io.Discard, conn)
		d.down.Store(true)
	})
	return d, nil
}

// Watch checks the prefill process's health until Close, and warns on log of each hang and recovery.
func (d *Decode) Watch(log io.Writer) {
	var ctx context.Context
	ctx, d.unwatch = context.WithCancel(context.Background())
	d.working.Go(func() {
		d.monitor.RunHTTP(ctx, d.url, func(hung bool) {
			if hung {
				fmt.Fprintf(log, "warning: prefill hangs (%v): the decode process computes prompts itself until it answers\n", liveness.ErrHung)
			} else {
				fmt.Fprintln(log, "warning: prefill answers again, and takes prompts")
			}
		})
	})
}

func (d *Decode) up() bool { return !d.down.Load() && !d.monitor.Hung() }

// Close must follow the end of the scheduler's Run.
func (d *Decode) Close() {
	d.unwatch()
	d.keepAlive.Close()
	d.working.Wait()
	d.transport.CloseIdleConnections()
}

func (d *Decode) call(ctx context.Context, method, path string, header http.Header) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, d.url+path, nil)
	if err != nil {
		return nil, err
	}
	req.Header = header
	req.Header.Set("Authorization", "Bearer "+d.side.Key)
	return d.transport.RoundTrip(req)
}

func (d *Decode) dial(ctx context.Context) (io.ReadWriteCloser, error) {
	response, err := d.call(ctx, http.MethodGet, route, http.Header{
		"Connection": {"Upgrade"}, "Upgrade": {protocol}, identityHeader: {d.side.identity()},
	})
	if err != nil {
		return nil, err
	}
	if conn, ok := response.Body.(io.ReadWriteCloser); ok && response.StatusCode == http.StatusSwitchingProtocols {
		return conn, nil
	}
	defer response.Body.Close()
	said, _ := io.ReadAll(io.LimitReader(response.Body, frameBytes))
	return nil, errors.New(strings.TrimSpace(string(said)))
}

// Connector is a scheduler.Connector.
func (d *Decode) Connector(ctx context.Context, a scheduler.Admission) (scheduler.Transfer, bool) {
	if a.Computed == len(a.Tokens)-1 {
		return nil, false
	}
	if !d.up() {
		d.local.Add(1)
		return nil, false
	}
	x := d.begin(newExchange(&d.side, len(a.Tokens)), a)
	d.working.Go(func() {
		ctx, release := d.monitor.Guard(ctx)
		defer release()
		err := x.run(ctx)
		if liveness.Interrupted(ctx) {
			err = liveness.ErrHung
		}
		x.ended <- err
		x.wake()
	})
	x.wake() // so that it is known to be queued
	return x.move, true
}

func (d *Decode) begin(e *exchange, a scheduler.Admission) *decoding {
	held := a.Computed / e.Pool.BlockTokens
	e.wake, e.restored, e.saved = a.Wake, held, held
	return &decoding{
		exchange: e, decode: d, ended: make(chan error, 1),
		request: request{tokens: a.Tokens, held: held, tenant: a.Tenant, session: a.Session},
	}
}

type decoding struct {
	*exchange
	request
	decode  *Decode
	ended   chan error // after the last frame is in
	reused  int
	started bool // prefill has given it blocks
}

// errUnreached says that the prefill process never had the prompt.
var errUnreached = errors.New("no connection")

func (x *decoding) run(ctx context.Context) error {
	conn, err := x.decode.dial(ctx)
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" && ctx.Err() == nil {
		return errUnreached
	} else if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { conn.Close() })
	x.decode.working.Go(func() {
		// A connection that cannot be written fails its reader too, who may learn why.
		if x.frame().write(conn) == nil {
			_ = x.send(ctx, conn, &x.decode.sent)
		}
	})
	return x.receive(ctx, x.decode.monitor.Reader(conn), &x.decode.received)
}

func (x *decoding) move(table []backend.Block, computed int) (scheduler.Progress, error) {
	over := len(x.ended) > 0 // read first, so that no frame can come after it
	wanted := x.wanted(len(x.tokens))
	err := x.copy(table[:wanted])
	computed = max(computed, min(x.restored*x.Pool.BlockTokens, len(x.tokens)-1))
	done := x.restored == wanted
	if over && !done && err == nil {
		err = <-x.ended
		if errors.Is(err, errUnreached) || errors.Is(err, liveness.ErrHung) { // the blocks that came are kept
			x.decode.local.Add(1)
			done, err = true, nil
		}
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New("it closed the connection")
	}
	if err != nil {
		if !errors.Is(err, context.Canceled) {
			x.decode.failed.Add(1)
		}
		err = fmt.Errorf("the prefill process did not finish the prompt: %w", err)
	}
	return scheduler.Progress{Computed: computed, Reused: x.reused, Queued: !x.started, Wait: !done, Done: done}, err
}

// copy moves at most a window each way, so that no step is long delayed.
func (x *decoding) copy(table []backend.Block) error {
	for range len(x.in) {
		f := <-x.in
		if f.kind == admittedFrame && f.a >= 0 && f.a < len(x.tokens) {
			x.started, x.reused, x.saved = true, f.a, min(f.a/x.Pool.BlockTokens, x.held)
		} else if err := x.restore(table, f); err != nil {
			return err
		}
	}
	err := x.save(table[:min(x.held, x.saved+window*x.frameBlocks())])
	if x.saved < x.held {
		x.wake()
	}
	return err
}
