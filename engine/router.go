package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"

	"github.com/tmbench/tmbench/engine/internal/router"
)

// Router serves an engine's routes by passing each request to one of several.
type Router struct {
	// Log takes a warning when a replica hangs or recovers. It must be safe for concurrent use.
	Log io.Writer

	routes      *router.Router
	description string
	server      *http.Server
	deserted    chan struct{}
}

// NewRouter returns a router to the engines at urls, which take the same APIKey.
func NewRouter(s Settings, urls []string) (*Router, error) {
	policy := cmp.Or(s.Router, router.CacheAware)
	if err := router.Check(policy); err != nil {
		return nil, err
	}
	routes := router.New(policy, urls, s.APIKey, s.MaxBatch+s.MaxQueue)
	return &Router{
		Log:         io.Discard,
		routes:      routes,
		description: fmt.Sprintf("%d replicas behind the %s router", len(urls), policy),
		server:      httpServer(routes),
		deserted:    make(chan struct{}, 1),
	}, nil
}

func (r *Router) String() string { return r.description }

// Down says that the engine at that index of the URLs has ended.
func (r *Router) Down(replica int) {
	if r.routes.Down(replica) == 0 {
		select {
		case r.deserted <- struct{}{}:
		default:
		}
	}
}

// Serve is like Engine.Serve, and fails once every replica is down. One that hangs is passed
// over until it recovers. When ctx ends the replicas should stop too, so that they tell their clients why.
func (r *Router) Serve(ctx context.Context, l net.Listener) (err error) {
	var watching sync.WaitGroup
	defer watching.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	watching.Go(func() { r.routes.Watch(ctx, r.Log) })
	served := make(chan error, 1)
	go func() {
		if err := r.server.Serve(l); !errors.Is(err, http.ErrServerClosed) {
			served <- err
		}
	}()
	select {
	case err = <-served:
	case <-r.deserted:
		err = router.ErrNoReplica
	case <-ctx.Done():
	}
	shutDown(ctx, r.server)
	r.routes.Close()
	return err
}

// Drain is like Engine.Drain.
func (r *Router) Drain(ctx context.Context) { _ = r.server.Shutdown(ctx) }
