package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/tmbench/tmbench/engine"
	"github.com/tmbench/tmbench/internal/fleet"
)

// The values of --role, by which a child of serve knows its part.
const (
	replicaRole = "replica"
	prefillRole = "prefill"
)

// A server is what serve listens for: an engine, or a router.
type server interface {
	fmt.Stringer
	Serve(context.Context, net.Listener) error
	Drain(context.Context)
}

// open loads the engine, or starts the processes that stand for one. Children stop
// as soon as stopped ends, and loading gives up when ctx does.
func (f *serveFlags) open(ctx, stopped context.Context, log io.Writer) (_ server, release func(), err error) {
	if f.engine.Replicas > 1 && f.role == "" {
		return f.openReplicas(ctx, stopped, log)
	}
	if f.engine.Disaggregate && f.role != prefillRole {
		return f.openPair(ctx, log)
	}
	e, err := engine.New(ctx, f.engine, log)
	return e, func() { _ = e.Close() }, err
}

func (f *serveFlags) openReplicas(ctx, stopped context.Context, log io.Writer) (server, func(), error) {
	s, err := f.engine.ForCluster(ctx, log)
	if err != nil {
		return nil, nil, err
	}
	members := make([]fleet.Member, s.Replicas)
	for i := range members {
		members[i] = child(s, fmt.Sprint("replica ", i), replicaRole, share(s.Threads, s.Replicas, i))
		if s.Backend == "cuda" {
			members[i].Env = append(members[i].Env, "CUDA_VISIBLE_DEVICES="+visibleGPU(os.Getenv("CUDA_VISIBLE_DEVICES"), i))
		}
	}
	replicas, err := fleet.Start(ctx, os.Args[1:], members, log)
	if err != nil {
		return nil, nil, err
	}
	router, err := engine.NewRouter(s, replicas.URLs())
	if err != nil {
		replicas.Stop()
		return nil, nil, err
	}
	router.Log = log
	replicas.Watch("its requests have failed, and later ones go to the others", router.Down)
	context.AfterFunc(stopped, replicas.Stop)
	return router, replicas.Stop, nil
}

// openPair starts the prefill process, and makes this one decode.
func (f *serveFlags) openPair(ctx context.Context, log io.Writer) (server, func(), error) {
	s, err := f.engine.ForCluster(ctx, log)
	if err != nil {
		return nil, nil, err
	}
	prefill, err := fleet.Start(ctx, os.Args[1:], []fleet.Member{child(s, "prefill", prefillRole, share(s.Threads, 2, 0))}, log)
	if err != nil {
		return nil, nil, err
	}
	s.PrefillURL, s.Threads = prefill.URLs()[0], share(s.Threads, 2, 1)
	s.Tiers, s.DualPath = engine.Tiers{}, false // stored blocks are needed where prompts are computed
	e, err := engine.New(ctx, s, log)
	if err != nil {
		prefill.Stop()
		return nil, nil, err
	}
	prefill.Watch("its requests have failed, and the decode process computes later prompts itself", func(int) {})
	return e, func() {
		_ = e.Close()
		prefill.Stop()
	}, nil
}

func child(s engine.Settings, name, role string, threads int) fleet.Member {
	flags := []string{"--role=" + role, "--host=127.0.0.1", "--port=0", "--exit-with-stdin=false", "--backend=" + s.Backend}
	if s.Backend != simBackend {
		flags = append(flags, "--threads="+strconv.Itoa(threads))
	}
	if s.DiskCache != "" { // a folder serves one engine at a time
		flags = append(flags, "--disk-cache="+filepath.Join(s.DiskCache, strings.ReplaceAll(name, " ", "-")))
	}
	// Without the key, a child's port would be a way around it.
	return fleet.Member{Name: name, Flags: flags, Env: []string{serveKeyVariable + "=" + s.APIKey}}
}

// share returns the i-th of n nearly equal parts of the threads, and at least one.
func share(threads, n, i int) int { return max(1, (threads+n-1-i)/n) }

// visibleGPU returns the i-th GPU of those that a value of CUDA_VISIBLE_DEVICES shows.
func visibleGPU(visible string, i int) string {
	if gpus := strings.Split(visible, ","); visible != "" && i < len(gpus) {
		return strings.TrimSpace(gpus[i])
	}
	return strconv.Itoa(i)
}
