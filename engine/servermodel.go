package engine

import (
	"errors"
	"fmt"

	"github.com/tmbench/tmbench/engine/internal/scheduler"
	"github.com/tmbench/tmbench/engine/internal/sim"
	"github.com/tmbench/tmbench/engine/sizing"
	"github.com/tmbench/tmbench/engine/timing"
)

func (s Settings) validateTiming() error {
	if s.ServerKind != "" && s.Backend != simBackend {
		return fmt.Errorf("--server-kind names the server to simulate, so it needs --backend %s", simBackend)
	}
	err := timing.CheckServer(s.ServerKind)
	if err != nil {
		return fmt.Errorf("--server-kind: %w", err)
	}
	if s.Calibration != (timing.Calibration{}) {
		return s.validateCalibration()
	}
	if s.Timing == (timing.Constants{}) {
		return nil
	}
	err = s.Timing.Check()
	if err != nil {
		return fmt.Errorf("the timing model's constants: %w", err)
	}
	return nil
}

// Constants returns those by which a simulation keeps time: Timing, or else the ones fitted to ServerKind.
func (s Simulation) Constants() timing.Constants {
	if s.Timing != (timing.Constants{}) {
		return s.Timing
	}
	return timing.Fitted(s.ServerKind)
}

// Setup returns the kind of set-up that s simulates with a model, for timing.ErrorOf.
// The caller knows the load, and sets OpenLoop.
func (s Settings) Setup(model sizing.Model, gpu sizing.GPU) timing.Setup {
	return timing.Setup{
		Server:         s.ServerKind,
		GPU:            gpu.Name,
		Experts:        model.Experts > 0,
		Latent:         model.Latent > 0,
		Hybrid:         timing.Hybrid(model),
		ExpertParallel: s.EnableExpertParallel,
		Pipeline:       s.PipelineParallel > 1,
		DataParallel:   s.DataParallel > 1,
		Speculation:    s.Speculate > 0,
		Autoscaling:    s.MaxReplicas > 0,
		Routing:        s.Replicas > 1 || s.MaxReplicas > 1,
		Offloading:     s.HostCache > 0,
		Disk:           s.DiskCache != "",
		Disaggregated:  s.Disaggregate,
		Calibration:    s.Calibration,
		OwnConstants:   s.Timing != timing.Constants{},
	}
}

// likeServer adds to a scheduler's settings the ways of the server that d simulates, if it does.
func (d device) likeServer(s scheduler.Settings) scheduler.Settings {
	if b, ok := d.backend.(*sim.Backend); ok {
		s.Intake, s.PrefillFirst = b.Machine.Intake, d.settings.ServerKind == timing.SGLang
		s.Ranks, s.Stages = b.Machine.Layout.Ranks(), b.Machine.Layout.Stages()
		// A pipeline has its own batches in flight, and a calibration says whether its server plans ahead.
		s.PlanAhead = s.Stages == 1 && (!b.Machine.Calibration.Given() || b.Machine.Calibration.PlanAhead == 1)
		s.Slots = b.Machine.Calibration.Slots == 1
		s.MaxBatch *= s.Ranks // the flag is for each, as vLLM's --max-num-seqs is
	}
	return s
}

func (s Settings) validateCalibration() error {
	setup := s.Setup(sizing.Model{}, sizing.GPU{})
	switch {
	case s.Backend != simBackend:
		return fmt.Errorf("--calibration is the timing of a simulated server, so it needs --backend %s", simBackend)
	case setup.Pipeline || setup.DataParallel || setup.ExpertParallel || setup.Speculation:
		return errors.New("a calibration is the timing of a whole server as it was measured, so it cannot be given pipeline, data or expert parallelism, or speculation")
	}
	err := s.Calibration.Check()
	if err != nil {
		return fmt.Errorf("--calibration: %w", err)
	}
	return nil
}

func describeMachine(m sim.Machine) string {
	if m.Calibration.Given() {
		return "a timing model that was fitted to measured runs"
	}
	return fmt.Sprintf("a timing model of %s with %s weights and %s KV", m, m.Model.WeightDtype, m.KV)
}
