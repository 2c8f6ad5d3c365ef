package run

import (
	"context"
	"fmt"
	"path/filepath"

	"github.com/tmbench/tmbench/cmd/tmbench/internal/exit"
	"github.com/tmbench/tmbench/loadgen"
	"github.com/tmbench/tmbench/metrics"
)

// Repeat runs job into dir: once, or as that many trials beneath it.
func (b *Bench) Repeat(ctx context.Context, job loadgen.Job, name, dir string, trials int) (*metrics.Summary, error) {
	if trials <= 1 {
		return b.Run(ctx, job, name, dir)
	}
	var stopped error
	recorded := false
	for number := 1; number <= trials && stopped == nil; number++ {
		var s *metrics.Summary
		s, stopped = b.Trial(ctx, job, name, dir, number, trials)
		recorded = recorded || s != nil
	}
	if !recorded {
		return nil, stopped
	}
	pooled, err := b.Pool(dir)
	if stopped != nil {
		err = stopped
	}
	return pooled, err
}

// Trial runs one of several trials, counted from 1, into a folder beneath parent.
// It has the job's seed and a salt of its own, so it sends the same plan, cold.
func (b *Bench) Trial(ctx context.Context, job loadgen.Job, name, parent string, number, of int) (*metrics.Summary, error) {
	job.Workload.Salt += fmt.Sprintf("-t%d", number)
	job.Trial = &metrics.Trial{Number: number, Of: of}
	folder := fmt.Sprintf("trial-%0*d", max(2, len(fmt.Sprint(of))), number)
	return b.Run(ctx, job, fmt.Sprintf("%s, trial %d of %d,", name, number, of), filepath.Join(parent, folder))
}

// Pool saves the trials beneath parent as one run.
func (b *Bench) Pool(parent string) (*metrics.Summary, error) {
	results, err := metrics.Load(parent)
	if err != nil {
		return nil, exit.With(exit.Unmeasured, err)
	}
	s := results.Runs[0]
	if err := s.Save(parent); err != nil {
		return s, Unwritten(err)
	}
	return s, SaveRunsPage(parent, s)
}
