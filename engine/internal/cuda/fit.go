package cuda

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/tmbench/tmbench/engine/internal/backend"
	"github.com/tmbench/tmbench/engine/internal/cuda/attention"
	"github.com/tmbench/tmbench/engine/internal/cuda/gpu"
	"github.com/tmbench/tmbench/engine/internal/kvformat"
	"github.com/tmbench/tmbench/engine/internal/model"
)

const (
	// The driver takes memory of its own for graphs, after the pool is allocated.
	driverReserve = 256 << 20
	// A pool that sizes itself leaves this share of the free memory to others.
	spareShare = 0.1
	// It also stops at these, in bf16, or a tiny model would take a whole GPU for nothing.
	maxPoolTokens = 1 << 22
)

// TokenBytes returns the size of a token's keys and values in the pool. It also has
// one for a head that is too wide, which Fits refuses.
func TokenBytes(c model.Config, t kvformat.Type) int64 {
	return int64(c.Layers) * int64(c.KVHeads) * int64(t.Bytes(2*cmp.Or(attention.Width(c.HeadDim), c.HeadDim)))
}

// Supports says why no GPU can run a model, if the kernels lack something that it needs.
func Supports(c model.Config) error {
	switch {
	case c.MLA != nil:
		return errors.New("multi-head latent attention (MLA) has no CUDA kernels; use --backend cpu")
	case c.MoE != nil:
		return errors.New("a mixture of experts (MoE) has no CUDA kernels; use --backend cpu")
	case attention.Width(c.HeadDim) == 0:
		return fmt.Errorf("the GPU's attention kernels take a head_dim of up to 256, not %d; use --backend cpu", c.HeadDim)
	}
	return nil
}

// Fits says why the device cannot run a model, if it cannot. It takes no memory,
// and needs no weights.
func Fits(d gpu.Device, c model.Config, s Settings) error {
	if err := Supports(c); err != nil {
		return err
	}
	hollow := model.Hollow(c)
	var alone gpu.Arena
	putWeights(&alone, hollow)
	dry := &Backend{settings: s, config: c}
	if err := dry.reserve(d.Properties(), hollow); err != nil {
		return err
	}
	free, total, err := d.Memory()
	if err != nil {
		return err
	}

	shape := attentionShape(c, s)
	blocks, blockBytes := cmp.Or(s.Blocks, s.MinBlocks), shape.BlockBytes()
	work, cache := dry.arena.Bytes-alone.Bytes+driverReserve, float64(blocks)*float64(blockBytes)
	available := min(free-alone.Bytes-work, shape.MaxBlocks()*blockBytes)
	if cache <= float64(available) {
		return nil
	}
	advice := "use a smaller model, free the GPU of other programs, or use --backend cpu"
	if available >= blockBytes {
		advice = fmt.Sprintf("a KV cache of about %d tokens would fit, so lower --cache-tokens, --cache-bytes or --context", available/blockBytes*s.BlockTokens)
	} else if alone.Bytes+driverReserve < free {
		advice = "lower --max-batch or --prefill-chunk, or " + advice
	}
	return fmt.Errorf("the model does not fit the %s, which has %.2f of its %.2f GB free: the weights take %.2f GB, "+
		"working memory %.2f and a KV cache of %d tokens %.2f; %s", d.Properties().Name, float64(free)/1e9, float64(total)/1e9,
		float64(alone.Bytes)/1e9, float64(work)/1e9, blocks*s.BlockTokens, cache/1e9, advice)
}

// reservePool comes last, so that it can size itself from what is really left.
func (b *Backend) reservePool() error {
	s, shape := b.settings, attentionShape(b.config, b.settings)
	blocks, blockBytes := s.Blocks, shape.BlockBytes()
	if blocks == 0 {
		free, _, err := b.device.Memory()
		if err != nil {
			return err
		}
		affordable := int(float64(free-driverReserve)*(1-spareShare)) / blockBytes
		blocks = max(s.MinBlocks, min(affordable, int(s.Format.Type.InBytesOf(maxPoolTokens))/s.BlockTokens, shape.MaxBlocks()))
	}
	b.pool = backend.Pool{Blocks: blocks, BlockTokens: s.BlockTokens}
	memory := b.arena.Allocate(blocks * blockBytes)
	if b.arena.Err != nil {
		return fmt.Errorf("a KV cache of %d tokens: %w; lower --cache-tokens, --cache-bytes or --context", b.pool.Tokens(), b.arena.Err)
	}
	b.attention.SetPool(memory, blocks)
	return nil
}
