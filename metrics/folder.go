package metrics

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"
)

const (
	maxLineBytes = 16 << 20
	// maxSeconds bounds the per-second table that a record can ask for: 115 days.
	maxSeconds = 10_000_000
)

// Summarize computes the figures of the run folder dir from its records. A run
// that was killed is read as far as it goes, and marked invalid.
func Summarize(dir string) (*Summary, error) {
	t, err := readRun(dir, nil)
	if err != nil {
		return nil, err
	}
	return t.summary(), nil
}

// readRun adds the run folder dir to t, or to a new tally if t is nil.
func readRun(dir string, t *tally) (_ *tally, err error) {
	info := new(RunInfo)
	if err := readVersioned(filepath.Join(dir, runFile), info); err != nil {
		return nil, err
	}
	if t == nil {
		if t, err = newTally(info); err != nil {
			return nil, fmt.Errorf("%s: %w", filepath.Join(dir, runFile), err)
		}
	}
	t.beginRun(info)
	gapsBefore := t.itl.count
	if err := t.readRecords(filepath.Join(dir, requestsFile)); err != nil {
		return nil, err
	}
	if err := t.readGaps(filepath.Join(dir, intervalsFile), t.itl.count-gapsBefore); err != nil {
		return nil, err
	}
	t.endRun()
	return t, nil
}

func (t *tally) readRecords(path string) error {
	order, before := sendOrder{emit: t.add}, t.requests.Total
	err := eachLine(path, t.info.End == nil, func(line []byte) error {
		r := new(Record)
		if err := json.Unmarshal(line, r); err != nil {
			return err
		}
		if err := r.check(); err != nil {
			return err
		}
		order.add(r)
		return nil
	})
	order.flush()
	if end, read := t.info.End, t.requests.Total-before; err == nil && end != nil && end.Records != read {
		return fmt.Errorf("%s holds %d requests, but the run recorded %d: the file is cut off or was changed", path, read, end.Records)
	}
	return err
}

// check refuses what tmbench cannot have written, and could not add up.
func (r *Record) check() error {
	switch r.Outcome {
	case OK, Failed, Cancelled, Dropped:
	default:
		return fmt.Errorf("unknown outcome %q", r.Outcome)
	}
	switch {
	case min(r.Input, r.Output, r.Hidden, r.Chunks, r.cached(), r.FirstSecond) < 0, min(r.TTFT, r.E2E-r.TTFT, r.Lag, r.Wait) < time.Duration(0):
		return errors.New("a count or a time is below 0")
	case r.FirstSecond > maxSeconds, len(r.ChunksEachSecond) > 0 && r.Chunks == 0:
		return errors.New("the chunks do not fit the run")
	}
	return nil
}

// readGaps adds the ITL samples, which records hold only the totals of. A killed
// run lacks those of its last second.
func (t *tally) readGaps(path string, recorded int64) error {
	var logged int64
	err := eachLine(path, t.info.End == nil, func(line []byte) error {
		h, _, err := parseInterval(line, tagITL)
		if h != nil && err == nil {
			t.itl.hdr.Merge(h)
			logged += h.TotalCount()
		}
		return err
	})
	if err == nil && t.info.End != nil && logged != recorded {
		return fmt.Errorf("%s holds %d gaps between tokens, but the run recorded %d: the file is cut off or was changed", path, logged, recorded)
	}
	return err
}

// eachLine calls use for each line of path that is not blank. In a file that was
// cut short, a last line without its line end is left out.
func eachLine(path string, cutShort bool, use func([]byte) error) error {
	f, err := os.Open(path)
	if err != nil {
		return fmt.Errorf("%s: %w", path, cause(err))
	}
	defer f.Close()
	lines := bufio.NewScanner(asUTF8(f))
	lines.Buffer(make([]byte, 64<<10), maxLineBytes)
	lines.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		return bufio.ScanLines(data, atEOF && !cutShort)
	})
	n := 1
	for ; lines.Scan(); n++ {
		if line := bytes.TrimSpace(lines.Bytes()); len(line) > 0 {
			if err := use(line); err != nil {
				return fmt.Errorf("%s:%d: %w", path, n, err)
			}
		}
	}
	if err := lines.Err(); errors.Is(err, bufio.ErrTooLong) {
		return fmt.Errorf("%s:%d: the line is over %d MB", path, n, maxLineBytes>>20)
	} else if err != nil {
		return fmt.Errorf("%s: %w", path, cause(err))
	}
	return nil
}
