package engine

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/tmbench/tmbench/engine/internal/api"
	"github.com/tmbench/tmbench/engine/internal/backend"
	"github.com/tmbench/tmbench/engine/internal/kvtransfer"
	"github.com/tmbench/tmbench/engine/internal/scheduler"
	"github.com/tmbench/tmbench/engine/internal/sim"
	"github.com/tmbench/tmbench/engine/internal/tiers"
)

// A role is an engine's part in prefill/decode disaggregation. It is settled before
// the scheduler is built, whose settings depend on it. The zero role does both.
type role struct {
	side     kvtransfer.Side
	prefills bool               // it only computes prompts
	decode   *kvtransfer.Decode // nil unless another process computes its prompts
	prefill  *kvtransfer.Prefill
	pair     *kvtransfer.Pair // in place of decode, in virtual time
}

// findRole connects a decode process to its prefill process, and warns on log if that hangs.
// The caller must call close.
func (d device) findRole(ctx context.Context, modelName string, log io.Writer) (*role, error) {
	s := d.settings
	if !s.Disaggregate {
		return &role{}, nil
	}
	copier, ok := d.backend.(backend.Copier)
	if !ok {
		return nil, fmt.Errorf("--disaggregate: %s cannot transfer its KV blocks", d.name)
	}
	side := d.side(copier, modelName)
	if s.PrefillURL == "" {
		return &role{side: side, prefills: true}, nil
	}
	decode, err := kvtransfer.Connect(ctx, side, s.PrefillURL)
	if err != nil {
		return nil, fmt.Errorf("--disaggregate: %w", err)
	}
	decode.Watch(log)
	return &role{side: side, decode: decode}, nil
}

func (d device) side(copier backend.Copier, modelName string) kvtransfer.Side {
	s := d.settings
	side := kvtransfer.Side{Model: fmt.Sprintf("%s (%x)", modelName, d.identity[:8]), Pool: s.pool(), Copier: copier, Key: s.APIKey}
	if simulated, ok := copier.(*sim.Backend); ok {
		side.Link = simulated.Links.Transfer
	}
	return side
}

func (r *role) maxQueue(s Settings) int {
	if r.prefills { // decode has bounded the queue, but a prompt that it gave up may still be here
		return s.MaxQueue + 4*s.MaxBatch + 64
	}
	return s.MaxQueue
}

func (r *role) connector() scheduler.Connector {
	if r.pair != nil {
		return r.pair.Connector
	}
	if r.decode == nil {
		return nil
	}
	return r.decode.Connector
}

// handler returns the routes that an engine in this role serves.
func (r *role) handler(m api.Model, s Settings) http.Handler {
	switch {
	case r.prefills:
		r.prefill = kvtransfer.NewPrefill(r.side, m.Scheduler, api.Handler(m, s.APIKey))
		if s.DualPath {
			r.prefill.DualPath = m.Scheduler.Tiers.Links().FromDisk.(*kvtransfer.DualPath)
		}
		return r.prefill
	case r.decode != nil:
		if own := m.Behind; own != nil { // a run must hear if either simulation is late
			m.Behind = func() time.Duration { return own() + r.decode.Behind() }
		}
		return r.decode.Wrap(api.Handler(m, s.APIKey))
	}
	return api.Handler(m, s.APIKey)
}

func (r *role) close() {
	if r.prefill != nil {
		r.prefill.Close()
	}
	if r.decode != nil {
		r.decode.Close()
	}
}

// fromStorage returns the way by which the simulated disk tier is read.
func (s Settings) fromStorage(links sim.Links) tiers.Link {
	if !s.DualPath {
		return links.Storage
	}
	return &kvtransfer.DualPath{Direct: links.Storage, Lent: links.Storage.Twin(), Bridge: links.Transfer.Twin()}
}
