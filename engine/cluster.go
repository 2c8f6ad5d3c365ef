package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/tmbench/tmbench/engine/internal/cuda"
	"github.com/tmbench/tmbench/engine/internal/cuda/driver"
	"github.com/tmbench/tmbench/engine/internal/kvformat"
	"github.com/tmbench/tmbench/engine/internal/router"
)

const maxReplicas = 64

// Cluster describes the processes that serve as one. The caller starts them: an
// Engine in each, and a Router in front of replicas.
type Cluster struct {
	Replicas int    // engines behind the router, which share this machine; 0 is 1
	Router   string // "round-robin", "session", or "cache-aware", which is the default

	// Under Disaggregate an engine is half of a pair. One without a PrefillURL only
	// computes prompts, for the one that has its URL.
	Disaggregate bool
	PrefillURL   string
	DualPath     bool // simulate reading the disk cache through the decode side too
}

func (s Settings) validateCluster() error {
	most := maxReplicas
	if s.virtual != nil {
		most = maxVirtualReplicas
	}
	switch {
	case s.Replicas < 0 || s.Replicas > most:
		return fmt.Errorf("--replicas must be from 1 to %d, not %d", most, s.Replicas)
	case s.Router != "" && s.Replicas < 2 && s.MaxReplicas == 0:
		return errors.New("--router has nothing to choose from with one replica; give --replicas 2 or more")
	case s.PrefillURL != "" && !s.Disaggregate:
		return errors.New("a prefill process needs --disaggregate")
	case s.Disaggregate && s.Backend == "cuda":
		return errors.New("--disaggregate cannot transfer KV blocks between real GPUs; give --backend cpu or sim")
	case s.PrefillURL != "" && s.Tiers != Tiers{}:
		return errors.New("with --disaggregate, KV offloading (--host-cache, --disk-cache) is set on the prefill process, not the decode process")
	case s.DualPath && (s.Backend != simBackend || !s.Disaggregate || s.DiskCache == ""):
		return errors.New("--dual-path simulates loading KV from storage through the decode side too, so it needs --backend sim, --disaggregate and --disk-cache")
	case s.TransferLink != 0 && !s.Disaggregate:
		return errors.New("--transfer-link is the link between the prefill and decode processes, so it needs --disaggregate")
	}
	return router.Check(cmp.Or(s.Router, router.CacheAware))
}

// processes returns how many engines share the machine.
func (c Cluster) processes() int {
	if c.Disaggregate {
		return 2 * max(1, c.Replicas)
	}
	return max(1, c.Replicas)
}

// fitProcesses refuses engines on the CPU that would together outgrow a machine
// with so much memory, or 0 if that is unknown. Sizes are each one's, in bytes.
func (s Settings) fitProcesses(weights, cache, memory int64) error {
	n := float64(s.processes())
	host := float64(max(1, s.Replicas)) * float64(s.HostCache)
	need := n*(float64(weights)+float64(cache)) + host
	if n == 1 || memory == 0 || need <= float64(memory) {
		return nil
	}
	return fmt.Errorf("%.0f processes need %.1f GB of memory, and this machine has %.1f GB: lower --replicas (%.1f GB of weights), --cache-tokens (%.1f GB) or --host-cache (%.1f GB)",
		n, need/1e9, float64(memory)/1e9, n*float64(weights)/1e9, n*float64(cache)/1e9, host/1e9)
}

// ForCluster checks the settings before any process is started with them, and
// settles Backend "auto", so that no two processes choose differently.
func (s Settings) ForCluster(ctx context.Context, progress io.Writer) (Settings, error) {
	return s.forCluster(func() (int, error) { return s.usableGPUs(ctx, progress, driver.Count) })
}

// usableGPUs counts the GPUs, and fails if the model needs kernels that they lack.
func (s Settings) usableGPUs(ctx context.Context, progress io.Writer, countGPUs func() (int, error)) (int, error) {
	gpus, err := countGPUs()
	if err != nil || s.Model == builtin {
		return gpus, err
	}
	// A model that cannot be read is left to the replicas, which say what is wrong with it.
	if c, unreadable := loadConfig(ctx, s.Model, progress); unreadable == nil {
		err = cuda.Supports(c)
	}
	return gpus, err
}

func (s Settings) forCluster(countGPUs func() (int, error)) (Settings, error) {
	if err := s.validate(); err != nil || s.Backend != "auto" && s.Backend != "cuda" {
		return s, err
	}
	if s.Disaggregate || s.kvType() == kvformat.FP4 || s.DraftModel != "" { // CUDA has none of these
		s.Backend = "cpu"
		return s, nil
	}
	switch gpus, err := countGPUs(); {
	case err != nil && s.Backend == "cuda":
		return s, fmt.Errorf("--backend cuda: %w", err)
	case err != nil:
		s.Backend = "cpu"
	case gpus < s.Replicas:
		return s, fmt.Errorf("--replicas %d needs a GPU for each, and this machine shows %d; give fewer, or --backend cpu or sim", s.Replicas, gpus)
	default:
		s.Backend = "cuda"
	}
	return s, nil
}
