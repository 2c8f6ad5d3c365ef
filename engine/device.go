package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/tmbench/tmbench/engine/internal/api"
	"github.com/tmbench/tmbench/engine/internal/backend"
	"github.com/tmbench/tmbench/engine/internal/clock"
	"github.com/tmbench/tmbench/engine/internal/cpu"
	"github.com/tmbench/tmbench/engine/internal/cuda"
	"github.com/tmbench/tmbench/engine/internal/cuda/driver"
	"github.com/tmbench/tmbench/engine/internal/cuda/gpu"
	"github.com/tmbench/tmbench/engine/internal/kernels"
	"github.com/tmbench/tmbench/engine/internal/kvformat"
	"github.com/tmbench/tmbench/engine/internal/model"
	"github.com/tmbench/tmbench/engine/internal/offheap"
	"github.com/tmbench/tmbench/engine/internal/speculate"
)

const (
	cpuPrefillChunk = 256
	gpuPrefillChunk = 2048
	// minGPUCache is what a GPU must have room for when no flag says.
	minGPUCache = 2048
)

var errNoKernels = errors.New("has no CUDA kernels")

// device is a back end that holds a model.
type device struct {
	name     string
	backend  backend.Backend
	settings Settings // with every default filled in
	eos      []int
	identity [32]byte // of the weights, for a disk cache
	kv       api.KV
	draft    speculate.Model // zero without a draft model

	dev     gpu.Device // nil on the CPU
	monitor *driver.Monitor
}

func (d device) close() error {
	err := d.backend.Close()
	if d.monitor != nil {
		d.monitor.Close()
	}
	if d.dev != nil {
		err = errors.Join(err, d.dev.Close())
	}
	return err
}

// place loads the model where Settings.Backend says.
func place(ctx context.Context, s Settings, c clock.Clock, progress io.Writer, openGPU func() (gpu.Device, error)) (d device, served api.Model, err error) {
	if s.Backend == simBackend {
		return simulate(ctx, s, c, progress)
	}
	var dev gpu.Device
	var noGPU error
	if s.Backend != "cpu" {
		noGPU = s.cpuOnly()
		if noGPU == nil {
			dev, noGPU = openGPU()
		}
	}
	var admit func(model.Config) error
	if s.Backend == "cuda" {
		if noGPU != nil {
			return d, served, fmt.Errorf("--backend cuda: %w", noGPU)
		}
		admit = func(c model.Config) error {
			_, err := s.fitGPU(dev, c, c.Context)
			return err
		}
	} else if s.kvType() != kvformat.BF16 {
		admit = func(c model.Config) error { return cpu.CheckKV(c, s.kvType()) }
	}
	defer func() {
		if dev != nil && d.dev == nil {
			_ = dev.Close() // unused, so nothing hangs on it
		}
	}()

	weights, served, err := load(ctx, s, progress, admit)
	if err != nil {
		return d, served, err
	}
	if dev != nil {
		d, noGPU = onGPU(dev, weights, s, served)
		if noGPU == nil {
			return d, served, nil
		} else if s.Backend == "cuda" {
			return d, served, fmt.Errorf("--backend cuda: %w", noGPU)
		}
	}
	if errors.Is(noGPU, driver.ErrAbsent) || errors.Is(noGPU, errNoKernels) || errors.Is(noGPU, errDraftModelOnGPU) {
		fmt.Fprintf(progress, "using the CPU: %v\n", noGPU)
	} else if noGPU != nil {
		fmt.Fprintf(progress, "warning: using the CPU: %v\n", noGPU)
	}
	draft, err := s.loadDraft(ctx, weights, served, progress)
	if err != nil {
		return d, served, err
	}
	d, err = onCPU(weights, draft, s, served)
	return d, served, err
}

// cpuOnly says which flag rules out a GPU, if one does.
func (s Settings) cpuOnly() error {
	switch {
	case s.kvType() == kvformat.FP4:
		return errFP4OnGPU
	case s.DraftModel != "":
		return errDraftModelOnGPU
	case s.precision() != model.AsStored:
		return fmt.Errorf("--weight-dtype %s %w", s.WeightDtype, errNoKernels)
	}
	return nil
}

// onCPU takes a nil draft for no draft model.
func onCPU(m, draft *model.Model, s Settings, served api.Model) (device, error) {
	s.PrefillChunk = cmp.Or(s.PrefillChunk, cpuPrefillChunk)
	kv := s.describeKV(cpu.TokenBytes(m.Config, s.kvType()))
	weights := m.Bytes()
	if draft != nil {
		kv.TokenBytes += cpu.TokenBytes(draft.Config, s.kvType())
		weights += draft.Bytes()
	}
	s, err := s.inTokens(kv.TokenBytes)
	if err != nil {
		return device{}, err
	}
	s.fit(served.Context, kv.TokenBytes)
	if err := s.fitProcesses(weights, int64(s.CacheTokens)*kv.TokenBytes, offheap.Physical()); err != nil {
		return device{}, err
	}
	format, err := s.calibrate(m, served)
	if err != nil {
		return device{}, err
	}
	fastest := kernels.Available()[0]
	sizes := cpu.Settings{Pool: s.pool(), Threads: s.Threads, Kernels: fastest, Format: format}
	b, err := cpu.New(m, sizes)
	if err != nil {
		return device{}, fmt.Errorf("--model %s with --cache-tokens %d: %w", s.Model, s.CacheTokens, err)
	}
	d := device{name: fmt.Sprintf("the CPU (%s kernels)", fastest.Name()), backend: b, settings: s, eos: m.EOS, identity: s.identify(m), kv: kv}
	if draft != nil {
		d.draft = draftCosts(m, draft)
		d.backend, err = s.withDraft(b, draft, sizes, served)
	}
	return d, err
}

func onGPU(dev gpu.Device, m *model.Model, s Settings, served api.Model) (device, error) {
	sizes, err := s.fitGPU(dev, m.Config, served.Context)
	if err != nil { // or the self-check would take the blame
		return device{}, err
	}
	if err := cuda.SelfCheck(dev, m.Config, s.BlockTokens, s.kvType()); err != nil {
		return device{}, err
	}
	if sizes.Format, err = s.calibrate(m, served); err != nil {
		return device{}, err
	}
	b, err := cuda.New(dev, m, sizes)
	if err != nil {
		return device{}, err
	}
	s.PrefillChunk, s.CacheTokens = sizes.MaxRows-sizes.MaxSegments, b.Pool().Tokens()
	kv := s.describeKV(cuda.TokenBytes(m.Config, s.kvType()))
	s.fit(served.Context, kv.TokenBytes)
	return device{name: "the " + dev.Properties().Name, backend: b, settings: s, eos: m.EOS, identity: s.identify(m), kv: kv, dev: dev, monitor: driver.Watch(dev)}, nil
}

// fitGPU returns the back end's settings, less the scales, if the GPU has room for them.
func (s Settings) fitGPU(dev gpu.Device, c model.Config, modelContext int) (cuda.Settings, error) {
	s, err := s.inTokens(cuda.TokenBytes(c, s.kvType()))
	if err != nil {
		return cuda.Settings{}, err
	}
	sizes := s.forGPU(modelContext)
	return sizes, cuda.Fits(dev, c, sizes)
}

// forGPU returns the most that the scheduler can ask of the back end in a step.
func (s Settings) forGPU(modelContext int) cuda.Settings {
	pool, longest := s.pool(), cmp.Or(s.Context, min(modelContext, maxContext))
	return cuda.Settings{
		BlockTokens: s.BlockTokens,
		Blocks:      pool.Blocks,
		Format:      kvformat.Format{Type: s.kvType()},
		MinBlocks:   pool.BlocksFor(max(2, cmp.Or(s.Context, min(longest, minGPUCache)))),
		MaxRows:     cmp.Or(s.PrefillChunk, gpuPrefillChunk) + s.maxSegments(),
		MaxSegments: s.maxSegments(),
		MaxContext:  longest,
	}
}
