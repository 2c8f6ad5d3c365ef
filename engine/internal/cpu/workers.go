package cpu

import (
	"sync"
	"sync/atomic"
	"time"
)

const (
	// A thread waits this long for more work before it sleeps. That bridges the
	// gap between two operations of a step, and no more: a benchmark client may
	// need the core. The gaps of a model as wide as real ones are longer.
	narrowSpin = 30 * time.Microsecond
	wideSpin   = 200 * time.Microsecond
	wideHidden = 512

	// minShared is the least work, in multiply-adds, worth waking a thread for.
	minShared = 1 << 19
)

// workers runs the tasks of one operation at a time. The caller takes tasks
// too, so a helper that wakes late delays nothing.
type workers struct {
	spin    time.Duration
	current atomic.Pointer[job]
	wake    chan struct{}
	stopped sync.WaitGroup
}

type job struct {
	run        func(thread, task int)
	tasks      int64
	next, done atomic.Int64
	finished   sync.WaitGroup
}

func startWorkers(threads, hidden int) *workers {
	w := &workers{spin: narrowSpin, wake: make(chan struct{}, threads-1)}
	if hidden >= wideHidden {
		w.spin = wideSpin
	}
	for thread := 1; thread < threads; thread++ {
		w.stopped.Go(func() { w.help(thread) })
	}
	return w
}

func (w *workers) stop() {
	close(w.wake)
	w.stopped.Wait()
}

// do calls run for each task, and returns when all have ended. Cost is their
// total in multiply-adds. Calls that overlap have different thread numbers.
func (w *workers) do(tasks, cost int, run func(thread, task int)) {
	helpers := min(cap(w.wake), tasks-1)
	if helpers <= 0 || cost < minShared {
		for task := range tasks {
			run(0, task)
		}
		return
	}
	j := &job{run: run, tasks: int64(tasks)}
	j.finished.Add(1)
	w.current.Store(j)
	for range helpers {
		select {
		case w.wake <- struct{}{}:
		default:
		}
	}
	j.work(0)
	w.spinUntil(func() bool { return j.done.Load() == j.tasks })
	j.finished.Wait()
}

func (w *workers) help(thread int) {
	for range w.wake {
		j := w.current.Load()
		j.work(thread)
		w.spinUntil(func() bool { return len(w.wake) > 0 })
	}
}

func (j *job) work(thread int) {
	for {
		task := j.next.Add(1) - 1
		if task >= j.tasks {
			return
		}
		j.run(thread, int(task))
		if j.done.Add(1) == j.tasks {
			j.finished.Done()
		}
	}
}

func (w *workers) spinUntil(ready func() bool) {
	for start := time.Now(); !ready(); {
		if time.Since(start) > w.spin {
			return
		}
	}
}
