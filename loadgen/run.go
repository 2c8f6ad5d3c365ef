package loadgen

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tmbench/tmbench/loadgen/internal/selfwatch"
	"github.com/tmbench/tmbench/metrics"
	"github.com/tmbench/tmbench/workloads"
)

// grace is how long requests in flight may go on once a run is interrupted.
const grace = 3 * time.Second

// A Job is one run.
type Job struct {
	Workload workloads.Settings
	Load     Load
	Label    string
	// SLO holds limits on each request, such as ttft<=500ms, for goodput.
	SLO []string
	// Settings are recorded over and above the job's own.
	Settings metrics.Settings
	// Trial is nil unless the run is one of several repeats.
	Trial *metrics.Trial
	// Calibration is set by Prepare.
	Calibration workloads.Calibration

	warnings []metrics.Warning
}

// Validate returns a SettingsError for the first setting that cannot work.
func (j *Job) Validate() error {
	if err := j.Workload.Validate(); err != nil {
		return SettingsError{err}
	}
	for _, expr := range j.SLO {
		if _, err := metrics.ParseSLO(expr); err != nil {
			return settingsErrorf("--slo: %w", err)
		}
	}
	return j.Load.validate()
}

// A Phase is a part of a run, as it begins.
type Phase struct {
	Warmup bool
	// It stops sending after Requests or Duration. One of them may be 0.
	Requests int
	Duration time.Duration
	Live     *metrics.Live
}

// Run warms up, sends job's load, records it in the new folder dir, and returns
// its summary. observe, if not nil, is told of each phase.
//
// Ending ctx stops new requests and gives those in flight three seconds. A run
// that ends early, for that reason or because the server is gone, returns the
// summary of what was measured, if anything was, beside the error.
func (c *Client) Run(ctx context.Context, job Job, dir string, observe func(Phase)) (*metrics.Summary, error) {
	if err := job.Validate(); err != nil {
		return nil, err
	}
	if err := metrics.Reserve(dir); err != nil {
		return nil, unwritten(err)
	}
	if observe == nil {
		observe = func(Phase) {}
	}
	job.Load = job.Load.withDefaults()
	if job.Load.WarmupRequests > 0 || job.Load.WarmupDuration > 0 {
		if err := c.warmUp(ctx, job, observe); err != nil {
			return nil, err
		}
	}

	p, err := c.newPhase(ctx, job)
	if err != nil {
		return nil, err
	}
	defer p.close()
	recorder, err := metrics.Create(dir, c.runInfo(job))
	if err != nil {
		return nil, unwritten(err)
	}
	observe(Phase{Requests: job.Load.Requests, Duration: job.Load.Duration, Live: p.live})
	stopWatch := selfwatch.Start()
	stopped := p.run(ctx, recorder.Started(), recorder.Add)
	end := metrics.End{PeakInFlight: p.scheduler.peak, Client: stopWatch()}
	end.Client.KernelTimes = c.kernelTimes.Load()
	if p.scheduler.kind == closedLoop {
		end.Concurrency, end.Occupancy = job.Load.slots(), p.scheduler.held.occupancy()
	} else {
		end.Arrivals = new(max(0, p.scheduler.held.lastArrival.Sub(recorder.Started()).Seconds()))
	}
	if stopped != nil {
		end.Stopped = stopped.Error()
	}
	if err := recorder.Close(end); err != nil {
		return nil, unwritten(err)
	}

	summary, err := metrics.Summarize(dir)
	if err != nil {
		return nil, err
	}
	if err := summary.Save(dir); err != nil {
		return summary, unwritten(err)
	}
	return summary, stopped
}

func unwritten(err error) error { return fmt.Errorf("the results could not be written: %w", err) }

func (c *Client) warmUp(ctx context.Context, job Job, observe func(Phase)) error {
	job.Workload.Salt += " warm-up"
	job.Load = job.Load.warmup()
	p, err := c.newPhase(ctx, job)
	if err != nil {
		return err
	}
	defer p.close()
	observe(Phase{Warmup: true, Requests: job.Load.Requests, Duration: job.Load.Duration, Live: p.live})
	return p.run(ctx, time.Now(), func(*metrics.Record) error { return nil })
}

func (c *Client) runInfo(job Job) metrics.RunInfo {
	// Going through JSON gives the workload's settings the names of their flags.
	var settings metrics.Settings
	encoded, _ := json.Marshal(job.Workload)
	decoder := json.NewDecoder(bytes.NewReader(encoded))
	decoder.UseNumber()
	_ = decoder.Decode(&settings)
	job.Load.describe(settings)
	c.describe(settings)
	maps.Copy(settings, job.Settings)

	groups := map[string][]string{"url": c.urlNames(), "model": c.modelNames()}
	if _, stages := job.Load.shape(); job.Load.staged() {
		groups["stage"] = Stages{stages}.names()
	}
	return metrics.RunInfo{
		Label: job.Label, Settings: settings, Endpoint: c.facts, Calibration: job.Calibration, Groups: groups, SLO: job.SLO,
		Trial: job.Trial, Warnings: slices.Concat(c.warnings, job.warnings),
	}
}

// A phase is a scheduler and a sender, with all done that can be done before the
// clock starts.
type phase struct {
	scheduler *scheduler
	sender    *sender
	live      *metrics.Live
}

func (c *Client) newPhase(ctx context.Context, job Job) (*phase, error) {
	plan, err := workloads.New(job.Workload, job.Calibration)
	if err != nil {
		return nil, SettingsError{err}
	}
	kind, stages := job.Load.shape()
	p := &phase{
		live: new(metrics.Live),
		sender: &sender{
			Client: c, seed: job.Workload.Seed, sessionName: sessionName(job.Workload),
			cancelShare: job.Load.CancelShare, closedLoop: kind == closedLoop,
		},
	}
	opening := max(1, job.Load.Burst)
	if kind == closedLoop {
		opening = min(int(stages[0].From), cmp.Or(job.Load.Sessions, maxSessions))
	}
	opening = min(opening, cmp.Or(job.Load.Requests, opening), cmp.Or(job.Load.slots(), room()))
	p.scheduler = &scheduler{
		load: job.Load, supply: newSupply(plan, p.sender.encode, opening, job.Load.Burst),
		send: p.sender.send, live: p.live, patience: c.endpoint.Timeout, room: room(),
	}
	connections := make([]int, len(c.targets))
	for k := range opening {
		connections[p.sender.url(k, 0)]++
	}
	var fills sync.WaitGroup
	for i, t := range c.targets {
		fills.Go(func() { t.pool.Fill(ctx, connections[i]) })
	}
	fills.Wait()
	return p, nil
}

func (p *phase) close() { p.scheduler.supply.close() }

// run returns why the phase ended early, if it did.
func (p *phase) run(ctx context.Context, start time.Time, keep func(*metrics.Record) error) error {
	stop, stopWith := context.WithCancelCause(ctx)
	defer stopWith(nil)
	inFlight, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(stop, func() {
		sleep(inFlight, grace)
		cancel()
	})()

	record := func(r *metrics.Record) {
		p.live.Add(r)
		if err := keep(r); err != nil {
			stopWith(err)
			cancel()
		}
	}
	p.sender.ctx, p.sender.start, p.sender.record, p.sender.giveUp = inFlight, start, record, stopWith
	p.scheduler.start, p.scheduler.drop = start, record
	p.scheduler.run(stop, p.sender.seed)
	p.sender.counting.Wait()
	return context.Cause(stop)
}
