package child

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const (
	sampleEvery = 50 * time.Millisecond
	// PSS is sampled seldom, because reading it walks a process's page tables.
	pssEvery = time.Second
	tick     = 10 * time.Millisecond // the unit of CPU time in /proc
)

// Run runs cmd on core to its end, and then kills any process that it left behind.
func Run(cmd *exec.Cmd, core int, withPSS bool) (*Usage, error) {
	cmd.WaitDelay = time.Second // those processes may hold its output open
	u := &Usage{Launched: time.Now()}
	if err := Start(cmd, core); err != nil {
		return nil, err
	}
	pid := cmd.Process.Pid
	parentPeak := memory(os.Getpid(), "status", "VmHWM")
	all := family{}
	all.adopt(pid)
	defer all.kill()

	done := make(chan error, 1)
	go func() { done <- cmd.Wait() }()
	samples, pssSamples := time.NewTicker(sampleEvery), time.NewTicker(pssEvery)
	defer samples.Stop()
	defer pssSamples.Stop()
	if !withPSS {
		pssSamples.Stop()
	}
	for {
		select {
		case <-samples.C:
			u.PeakRSS = max(u.PeakRSS, memory(pid, "status", "VmHWM"))
			u.samples = append(u.samples, sample{time.Now(), all.update(), u.PeakRSS})
		case <-pssSamples.C:
			u.PeakPSS = max(u.PeakPSS, all.pss())
		case err := <-done:
			if err != nil {
				return nil, err
			}
			// The kernel's total is exact, but lacks the processes that nobody waited for.
			state := cmd.ProcessState
			u.CPU = max(state.UserTime()+state.SystemTime(), all.update())
			u.PeakRSS = peakRSS(state.SysUsage().(*syscall.Rusage).Maxrss<<10, parentPeak, u.PeakRSS)
			u.samples = append(u.samples, sample{time.Now(), u.CPU, u.PeakRSS})
			return u, nil
		}
	}
}

// A family is a process and every descendant that has been seen, with the CPU
// time of each when it last was.
type family map[process]time.Duration

// A process is told from a later one of the same id by its start time.
type process struct {
	pid     int
	started string
}

func stat(pid int) (process, time.Duration, bool) {
	data, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)) // it may have just ended
	// Fields count from the third: the second is the name, which may hold spaces.
	fields := strings.Fields(string(data[strings.LastIndexByte(string(data), ')')+1:]))
	if len(fields) < 20 {
		return process{}, 0, false
	}
	user, _ := strconv.Atoi(fields[11])
	system, _ := strconv.Atoi(fields[12])
	return process{pid, fields[19]}, time.Duration(user+system) * tick, true
}

func (p process) alive() bool {
	now, _, _ := stat(p.pid)
	return now == p
}

func (f family) adopt(pid int) {
	if p, cpu, ok := stat(pid); ok {
		f[p] = cpu
	}
}

// update looks for new members, and returns the CPU time of all.
func (f family) update() (total time.Duration) {
	for p := range f {
		now, cpu, _ := stat(p.pid)
		if now != p {
			continue
		}
		f[p] = cpu
		lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", p.pid))
		for _, list := range lists {
			data, _ := os.ReadFile(list)
			for word := range strings.FieldsSeq(string(data)) {
				pid, _ := strconv.Atoi(word)
				f.adopt(pid)
			}
		}
	}
	for _, cpu := range f {
		total += cpu
	}
	return total
}

func (f family) pss() (total int64) {
	for p := range f {
		if p.alive() {
			total += memory(p.pid, "smaps_rollup", "Pss")
		}
	}
	return total
}

func (f family) kill() {
	for p := range f {
		if p.alive() {
			_ = syscall.Kill(p.pid, syscall.SIGKILL) // it may have just ended
		}
	}
}

// memory returns a size in bytes, or 0 once the process has ended.
func memory(pid int, file, name string) int64 {
	kB, _ := strconv.ParseInt(strings.TrimSuffix(procField(fmt.Sprintf("/proc/%d/%s", pid, file), name), " kB"), 10, 64)
	return kB << 10
}

// PeakRSS returns the most memory that a running process has had, in bytes.
func PeakRSS(pid int) int64 { return memory(pid, "status", "VmHWM") }

// FileRSS returns how much of a running process's memory is mapped from files, in bytes.
func FileRSS(pid int) int64 { return memory(pid, "status", "RssFile") }
