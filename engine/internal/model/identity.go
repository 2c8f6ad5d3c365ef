package model

import (
	"crypto/sha256"
	"fmt"
	"io"
	"runtime"
	"unsafe"

	"github.com/cespare/xxhash/v2"
)

// Identity tells apart any two models that could compute different KV, whatever
// they are called. It reads every weight, since a fine-tune may change only a few,
// but with a hash that keeps up with memory, so it takes far less than loading did.
//
// Disk caches are named by it: a change here loses them all.
func (m *Model) Identity() [sha256.Size]byte {
	h, r := sha256.New(), m.RopeScaling
	fmt.Fprintln(h, m.Layers, m.Hidden, m.Intermediate, m.Heads, m.KVHeads, m.HeadDim, m.Vocab, m.NormEpsilon, m.Windows)
	fmt.Fprintln(h, m.RopeTheta, r.Type, r.Factor, r.OriginalContext, r.LowFactor, r.HighFactor, r.BetaFast, r.BetaSlow, r.AttentionFactor)
	if moe := m.MoE; moe != nil {
		fmt.Fprintln(h, "MoE", moe.Layers, moe.Experts, moe.Active, moe.Width, moe.Shared, moe.Groups, moe.ActiveGroups, moe.Sigmoid, moe.Normalise, moe.Scale)
	}
	if mla := m.MLA; mla != nil {
		fmt.Fprintln(h, "MLA", mla.Rank, mla.QueryRank, mla.KeyDim, mla.ValueDim, mla.Interleaved)
	}
	if truncate := r.Truncate == nil || *r.Truncate; r.MScale != 0 || r.MScaleAllDim != 0 || !truncate { // few models set these
		fmt.Fprintln(h, r.MScale, r.MScaleAllDim, truncate)
	}
	identify(h, &m.Embedding)
	for i := range m.Decoder {
		l := &m.Decoder[i]
		fmt.Fprintln(h, sum(l.AttentionNorm), sum(l.MLPNorm), sum(l.QueryNorm), sum(l.KeyNorm))
		identify(h, &l.Query, &l.Key, &l.Value, &l.Output, &l.Gate, &l.Up, &l.Down)
		if l.Latent != nil {
			l.Latent.identify(h)
		}
		if l.Experts != nil {
			l.Experts.identify(h)
		}
	}
	return [sha256.Size]byte(h.Sum(nil))
}

func (l *Latent) identify(h io.Writer) {
	fmt.Fprintln(h, sum(l.QueryNorm), sum(l.Norm))
	identify(h, &l.QueryDown, &l.Down)
	for head := range l.Absorb {
		identify(h, &l.Absorb[head], &l.Expand[head])
	}
}

func (e *Experts) identify(h io.Writer) {
	fmt.Fprintln(h, sum(e.ChoiceBias))
	identify(h, &e.Router)
	for _, expert := range e.Routed {
		identify(h, &expert.Gate, &expert.Up, &expert.Down)
	}
	if e.Shared != nil {
		identify(h, &e.Shared.Gate, &e.Shared.Up, &e.Shared.Down)
	}
}

func identify(h io.Writer, matrices ...*Matrix) {
	for _, w := range matrices {
		fmt.Fprintln(h, int(w.Format), sum(w.Words), sum(w.Bias))
		runtime.KeepAlive(w.arena)
	}
}

func sum[T uint32 | float32](values []T) uint64 {
	return xxhash.Sum64(unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), 4*len(values)))
}
