package router

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"strconv"

	"github.com/tmbench/tmbench/engine/internal/api"
	"github.com/tmbench/tmbench/engine/internal/liveness"
)

// After either of these the client has had no answer, and another replica may give it one.
var (
	errUnreached = errors.New("the replica cannot be reached")
	errHungFirst = errors.New("the replica hung before it had answered")
)

func unanswered(err error) bool { return errors.Is(err, errUnreached) || errors.Is(err, errHungFirst) }

// wholeBytes is how much of an answer that is not streamed is read before any is passed on. Until
// then an error can take its place. Only the ids of a very long text are more.
const wholeBytes = 4 << 20

// ask repeats a client's request to a replica. The body may be nil.
func (r *Router) ask(ctx context.Context, req *http.Request, body *heldBody, p *replica) (*http.Response, error) {
	out, err := http.NewRequestWithContext(ctx, req.Method, p.url+req.URL.Path, nil)
	if err != nil {
		return nil, err
	}
	if body != nil && body.size > 0 {
		out.Body, out.ContentLength = body.reader(), body.size
		out.GetBody = func() (io.ReadCloser, error) { return body.reader(), nil }
	}
	out.Header = req.Header.Clone()
	for _, hop := range []string{"Connection", "Expect", "Keep-Alive", "Te", "Upgrade"} {
		out.Header.Del(hop)
	}
	out.Header.Set(api.ReplicaHeader, strconv.Itoa(p.index))
	return r.transport.RoundTrip(out)
}

// forward passes on a replica's answer as it comes, and returns the replica's
// failure, if any. Unlike httputil.ReverseProxy, which would only cut the
// connection, it tells the client why a stream broke.
func (r *Router) forward(w http.ResponseWriter, req *http.Request, body *heldBody, p *replica) error {
	ctx, release := p.monitor.Guard(req.Context())
	defer release()
	blame := func(err error) error {
		if err == nil || req.Context().Err() != nil { // the client left
			return nil //nolint:nilerr // that is not the replica's failure
		}
		if liveness.Interrupted(ctx) {
			err = liveness.ErrHung
		}
		return fmt.Errorf("replica %d stopped before it had answered: %w", p.index, err)
	}
	response, err := r.ask(ctx, req, body, p)
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" && ctx.Err() == nil {
		return errUnreached
	}
	var streamed bool
	var answer io.Reader
	var head []byte
	if err == nil {
		defer response.Body.Close()
		streamed, answer = response.Header.Get("Content-Type") == "text/event-stream", p.monitor.Reader(response.Body)
		if !streamed {
			head, err = io.ReadAll(io.LimitReader(answer, wholeBytes))
		}
	}
	if err != nil && liveness.Interrupted(ctx) && body.held() {
		return errHungFirst
	}
	body.drop()
	if err != nil {
		if err = blame(err); err != nil {
			r.front.Fail(w, req, err)
		}
		return err
	}
	if r.begin(w, response, p, head) != nil {
		return nil // the client's failure is not the replica's
	}
	if !streamed {
		return blame(r.passRest(w, answer))
	}
	sent, err := r.relay(w, answer)
	if err = blame(err); err != nil {
		r.front.FailStream(w, req, sent, err)
	}
	return err
}

// begin sends the client a replica's status and headers, and the start of its answer.
func (r *Router) begin(w http.ResponseWriter, response *http.Response, p *replica, head []byte) error {
	maps.Copy(w.Header(), response.Header)
	w.Header().Set(api.ReplicaHeader, strconv.Itoa(p.index))
	w.WriteHeader(response.StatusCode)
	return r.front.Send(w, head)
}

// passRest returns the error of reading, which leaves the client with JSON that does not end.
func (r *Router) passRest(w http.ResponseWriter, answer io.Reader) error {
	for {
		piece, err := io.ReadAll(io.LimitReader(answer, wholeBytes))
		if err != nil || len(piece) == 0 || r.front.Send(w, piece) != nil {
			return err
		}
	}
}

// relay sends every event as soon as it is whole, so that an error can follow any
// of them. It counts them, returns the error of reading, and stops quietly at one of writing.
func (r *Router) relay(w http.ResponseWriter, events io.Reader) (sent int, _ error) {
	const usual = 4 << 10
	end := []byte("\n\n")
	held := make([]byte, 0, usual)
	for {
		if len(held) == cap(held) {
			held = append(held, 0)[:len(held)]
		}
		n, err := events.Read(held[len(held):cap(held)])
		held = held[:len(held)+n]
		if i := bytes.LastIndex(held, end); i >= 0 {
			if r.front.Send(w, held[:i+len(end)]) != nil {
				return sent, nil //nolint:nilerr // the client's failure is not the replica's
			}
			sent += bytes.Count(held[:i+len(end)], end)
			held = held[:copy(held, held[i+len(end):])]
		}
		if errors.Is(err, io.EOF) {
			return sent, nil
		} else if err != nil {
			return sent, err
		}
	}
}
