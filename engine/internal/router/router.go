// Package router spreads requests over replicas of the engine, and looks like one
// engine to its clients.
//
// It is not told what a replica has cached. It remembers what it sent where, so a
// prefix that has since been evicted still draws its requests.
package router

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/tmbench/tmbench/engine/internal/api"
	"github.com/tmbench/tmbench/engine/internal/liveness"
)

// ErrNoReplica fails the requests that come once every replica is down.
var ErrNoReplica = errors.New("no replica is running")

var errOnlyHung = errors.New("every replica that could serve this request hangs; try again later")

// Router is an http.Handler.
type Router struct {
	*Balancer
	front     api.Front
	intake    *api.Intake
	kept      *semaphore.Weighted // see heldBody
	transport *http.Transport
	replicas  []*replica
}

type replica struct {
	*book
	index   int
	url     string
	page    lastPage
	monitor *liveness.Monitor
}

// Check refuses a name that is no policy's.
func Check(name string) error {
	if policies[name] == nil {
		return fmt.Errorf("--router must be %s, %s or %s, not %q", RoundRobin, Session, CacheAware, name)
	}
	return nil
}

// New returns a router with the policy of that name, which has passed Check. The
// replicas take the same key as it does, and each runs and queues capacity requests.
func New(name string, urls []string, key string, capacity int) *Router {
	const idleConnections = 4096 // a burst must not close what the next one needs
	r := &Router{
		Balancer: NewBalancer(name), front: api.Front{Key: key}, intake: api.NewIntake(capacity * len(urls)), kept: semaphore.NewWeighted(keptBytes),
		transport: &http.Transport{MaxIdleConnsPerHost: idleConnections, DisableCompression: true},
	}
	for _, url := range urls {
		i := r.Add()
		r.replicas = append(r.replicas, &replica{book: r.books[i], index: i, url: url, monitor: liveness.New()})
	}
	return r
}

// Close ends the idle connections to the replicas.
func (r *Router) Close() { r.transport.CloseIdleConnections() }

// Watch checks the replicas' health until ctx ends, and warns on log of each hang and recovery.
func (r *Router) Watch(ctx context.Context, log io.Writer) {
	var all sync.WaitGroup
	for _, p := range r.replicas {
		all.Go(func() { p.monitor.RunHTTP(ctx, p.url, func(hung bool) { r.report(p, hung, log) }) })
	}
	all.Wait()
}

func (r *Router) report(p *replica, hung bool, log io.Writer) {
	r.SetHung(p.index, hung)
	if hung {
		fmt.Fprintf(log, "warning: replica %d hangs (%v): its streams have failed, and other requests go to the rest until it answers\n", p.index, liveness.ErrHung)
	} else {
		fmt.Fprintf(log, "warning: replica %d answers again, and takes requests\n", p.index)
	}
}

func (r *Router) live() []*replica {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(r.replicas), func(p *replica) bool { return !p.up() })
}

func (r *Router) anyHung() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.ContainsFunc(r.books, func(p *book) bool { return p.hung && !p.down })
}

// refuse answers a request that no replica could take.
func (r *Router) refuse(w http.ResponseWriter, req *http.Request) {
	if r.anyHung() {
		r.front.Fail(w, req, errOnlyHung)
	} else {
		r.front.Fail(w, req, ErrNoReplica)
	}
}

func (r *Router) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	if !r.front.Admit(w, req) {
		return
	}
	data, release, ok := r.front.Body(w, req, r.intake)
	if !ok {
		return
	}
	body := &heldBody{data: data, size: int64(len(data)), kept: r.kept, release: release}
	defer body.drop()
	switch req.URL.Path {
	case "/metrics":
		r.metrics(w, req)
	case "/reset_prefix_cache":
		r.reset(w, req)
	case "/health", "/v1/models":
		r.askAll(w, req)
	case "/v1/chat/completions", "/v1/completions", api.ResponsesPath, api.MessagesPath:
		r.generate(w, req, r.query(req, data), body)
	default: // every replica has the same answer
		for _, p := range r.live() {
			if err := r.forward(w, req, body, p); !unanswered(err) {
				return
			}
		}
		r.refuse(w, req)
	}
}

// askAll passes on the first answer, so that a replica whose hang is not known yet holds up nobody.
func (r *Router) askAll(w http.ResponseWriter, req *http.Request) {
	ctx, cancel := context.WithCancel(req.Context())
	defer cancel()
	var answered atomic.Bool
	var all sync.WaitGroup
	for _, p := range r.live() {
		all.Go(func() {
			ctx, release := p.monitor.Guard(ctx)
			defer release()
			response, err := r.ask(ctx, req, nil, p)
			if err != nil {
				return
			}
			defer response.Body.Close()
			if whole, err := io.ReadAll(response.Body); err == nil && !answered.Swap(true) {
				_ = r.begin(w, response, p, whole) // the client may have left
				cancel()
			}
		})
	}
	all.Wait()
	if !answered.Load() {
		r.refuse(w, req)
	}
}

func (r *Router) query(req *http.Request, body []byte) (q Query) {
	if req.URL.Path == api.ResponsesPath {
		q.holder, q.chained = api.ReplicaOf(string(field(body, "previous_response_id")))
	}
	switch {
	case q.chained: // the body has only the end of its prompt
	case r.name == Session:
		q.Session = sessionKey(req.Header.Get("X-Session-Id"), body)
	case r.name == CacheAware:
		q.Prefixes = prefixes(body)
	}
	return q
}

// generate tries another replica if the first never saw the request, or hangs. One that
// broke the request off is not covered for, since that would hide a failure from the benchmark.
func (r *Router) generate(w http.ResponseWriter, req *http.Request, q Query, body *heldBody) {
	for i, ok := r.Acquire(q); ok; i, ok = r.Acquire(q) {
		err := r.forward(w, req, body, r.replicas[i])
		r.Release(i, err != nil && !unanswered(err))
		if !unanswered(err) {
			return
		}
		if errors.Is(err, errHungFirst) {
			r.mu.Lock()
			r.books[i].retried++
			r.mu.Unlock()
		}
		q.tried = append(q.tried, i)
	}
	r.refuse(w, req)
}

// reset succeeds if it does on every replica that has not ended. A hung one would come back with its cache.
func (r *Router) reset(w http.ResponseWriter, req *http.Request) {
	r.Forget()
	var incomplete atomic.Bool
	incomplete.Store(r.anyHung())
	var all sync.WaitGroup
	for _, p := range r.live() {
		all.Go(func() {
			var answer struct{ Success bool }
			ctx, release := p.monitor.Guard(req.Context())
			defer release()
			if response, err := r.ask(ctx, req, nil, p); err == nil {
				_ = json.NewDecoder(response.Body).Decode(&answer) // no answer is no success
				response.Body.Close()
			}
			if !answer.Success {
				incomplete.Store(true)
			}
		})
	}
	all.Wait()
	w.Header().Set("Content-Type", "application/json")
	_ = r.front.Send(w, fmt.Appendf(nil, "{\"success\":%t}\n", !incomplete.Load()))
}
