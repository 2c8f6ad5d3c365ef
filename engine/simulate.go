package engine

import (
	"cmp"
	"context"
	"fmt"
	"io"

	"github.com/tmbench/tmbench/engine/internal/api"
	"github.com/tmbench/tmbench/engine/internal/clock"
	"github.com/tmbench/tmbench/engine/internal/sim"
	"github.com/tmbench/tmbench/engine/internal/tokenizer"
	"github.com/tmbench/tmbench/engine/sizing"
	"github.com/tmbench/tmbench/engine/timing"
)

const (
	simBackend = "sim"
	simModel   = "llama-3.1-8b"
	simGPU     = "h100"
	// simStorageRate is that of one PCIe 4 NVMe drive.
	simStorageRate = 7e9
)

// Simulation describes the hardware of the "sim" back end. A zero takes the default.
type Simulation struct {
	GPU            string // one of sizing.GPUs; h100 by default
	TensorParallel int    // GPUs that share the model
	WeightDtype    string // in place of the checkpoint's; the CPU back end takes int8 and int4 too

	ServerKind string           // one of timing.Servers, whose constants and order of steps are taken
	Timing     timing.Constants // in place of ServerKind's constants
	// Calibration is a measured server's timing, in place of any constants.
	Calibration timing.Calibration

	// In bytes a second, for all the GPUs together.
	HostLink     float64 // to host memory; each GPU's PCIe link by default
	StorageLink  float64 // to the disk tier; 7 GB/s by default
	TransferLink float64 // between prefill and decode; 400 Gb/s a GPU by default
}

func (s Settings) validateSimulation() error {
	for _, f := range []struct {
		flag  string
		given bool
	}{
		{"--gpu", s.GPU != ""}, {"--tensor-parallel", s.TensorParallel != 0},
		{"--host-link", s.HostLink != 0}, {"--storage-link", s.StorageLink != 0}, {"--transfer-link", s.TransferLink != 0},
	} {
		if f.given && s.Backend != simBackend {
			return fmt.Errorf("%s describes simulated hardware, so it needs --backend sim", f.flag)
		}
	}
	if s.TensorParallel < 0 || s.TensorParallel > sim.MaxGPUs {
		return fmt.Errorf("--tensor-parallel must be from 1 to %d, not %d", sim.MaxGPUs, s.TensorParallel)
	}
	if slowest := min(s.HostLink, s.StorageLink, s.TransferLink); !(slowest >= 0) {
		return fmt.Errorf("--host-link, --storage-link and --transfer-link must be above 0, not %g", slowest)
	}
	return s.validateTiming()
}

// simulate is place for the simulated back end, which warns on progress for as
// long as it runs.
func simulate(ctx context.Context, s Settings, c clock.Clock, progress io.Writer) (device, api.Model, error) {
	m, err := s.machine(ctx, progress)
	if err != nil {
		return device{}, api.Model{}, err
	}
	m.Constants, m.GraphTokens, m.Calibration = s.Constants(), timing.GraphTokens(s.ServerKind), s.Calibration
	kv := api.KV{Type: string(m.KV), TokenBytes: m.TokenBytes()}
	if s, err = s.inTokens(kv.TokenBytes); err != nil {
		return device{}, api.Model{}, err
	}
	s.Model = m.Model.Name
	s.PrefillChunk = cmp.Or(s.PrefillChunk, gpuPrefillChunk)
	s.CacheTokens = cmp.Or(s.CacheTokens, min(m.Capacity(), maxCacheTokens))
	s.fit(cmp.Or(m.Model.MaxContext, maxContext), kv.TokenBytes)
	longest := m.Tail(s.BlockTokens).Longest(s.pool())
	if longest == 0 {
		return device{}, api.Model{}, fmt.Errorf("--model %s keeps windows or a state for each request, and a cache of %d tokens has no room for one; give a larger cache or more GPUs", s.Model, s.CacheTokens)
	}
	s.Context = min(s.Context, longest)
	if ranks := m.Layout.Ranks(); ranks > 1 { // a request lives on one
		s.Context = min(s.Context, s.CacheTokens/ranks)
	}
	gpus := float64(m.Layout.GPUs())
	b := sim.New(m, s.BlockTokens, sim.Links{
		Host:     sim.NewLink(cmp.Or(s.HostLink, gpus*m.GPU.HostLink), c),
		Storage:  sim.NewLink(cmp.Or(s.StorageLink, simStorageRate), c),
		Transfer: sim.NewLink(cmp.Or(s.TransferLink, gpus*sim.NetworkRate), c),
	}, c, progress)
	return device{name: "a simulated GPU", backend: b, settings: s, kv: kv}, api.Model{
		Name:        s.Model,
		Description: describeMachine(m),
		Random:      true,
		Vocabulary:  m.Model.Vocab,
		Tokenizer:   tokenizer.New(),
		Behind:      b.Behind,

		SimulatedGPUs: s.SimulatedGPUs(),
		Replicas:      s.Replicas,
		Setup:         s.Setup(m.Model, m.GPU),
	}, nil
}

func (s Settings) machine(ctx context.Context, progress io.Writer) (sim.Machine, error) {
	dev, err := sizing.FindGPU(cmp.Or(s.GPU, simGPU))
	if err != nil {
		return sim.Machine{}, fmt.Errorf("--gpu: %w", err)
	}
	if s.Model == builtin {
		s.Model = simModel
	}
	model, err := s.findModel(ctx, progress)
	if err != nil {
		return sim.Machine{}, fmt.Errorf("--model: %w", err)
	}
	kv := cmp.Or(simKV[s.KVDtype], model.KVDtype, sizing.BF16)
	if s.WeightDtype != "" {
		weights, err := sizing.ParseDtype(s.WeightDtype)
		if err != nil {
			return sim.Machine{}, fmt.Errorf("--weight-dtype: %w", err)
		}
		if weights != model.WeightDtype { // the checkpoint's own size knows more of its layout
			model = model.WithWeights(weights)
		}
	}
	drafter, err := s.drafter(ctx, model, progress)
	if err != nil {
		return sim.Machine{}, err
	}
	if s, err = s.inTokens(sim.Machine{Model: model, KV: kv, Drafter: drafter}.TokenBytes()); err != nil {
		return sim.Machine{}, err
	}
	least := cmp.Or(s.CacheTokens, s.pool().BlocksFor(cmp.Or(s.Context, minGPUCache))*s.BlockTokens*s.Layout().Ranks())
	return sim.NewSplitMachine(model, dev, s.Layout(), drafter, kv, least)
}

// simKV gives fp4 its scales, as the CPU back end does. "auto" is the checkpoint's type.
var simKV = map[string]sizing.Dtype{
	"bf16": sizing.BF16, "fp16": sizing.FP16, "fp8": sizing.FP8, "fp4": sizing.NVFP4,
}
