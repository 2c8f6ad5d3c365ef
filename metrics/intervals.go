package metrics

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"strconv"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

// The tags of histograms.hlog. Values are nanoseconds.
const (
	tagTTFT = iota
	tagTPOT
	tagITL
	tagE2E
)

var tagNames = [...]string{"ttft", "tpot", "itl", "e2e"}

// An intervalLog writes the standard HDR log. A request's samples go into the
// interval in which it ended, because only then is it known to have succeeded.
type intervalLog struct {
	writer *hdrhistogram.HistogramLogWriter
	open   [len(tagNames)]*hdrhistogram.Histogram
	since  time.Time
}

func newIntervalLog(w io.Writer, start time.Time) (*intervalLog, error) {
	l := &intervalLog{writer: hdrhistogram.NewHistogramLogWriter(w), since: start}
	for i, name := range tagNames {
		l.open[i] = newHDR()
		l.open[i].SetTag(name)
	}
	// The log's header holds whole seconds, so offsets have to count from one.
	base := start.Unix() * 1000
	l.writer.SetBaseTime(base)
	return l, cmp.Or(
		l.writer.OutputLogFormatVersion(), l.writer.OutputStartTime(base), l.writer.OutputBaseTime(base), l.writer.OutputLegend())
}

func (l *intervalLog) add(r *Record) {
	if r.Outcome != OK {
		return
	}
	record := func(tag int, d time.Duration) { _ = l.open[tag].RecordValue(int64(max(0, min(d, highest)))) }
	record(tagTTFT, r.TTFT)
	record(tagE2E, r.E2E)
	if tpot, ok := r.tpot(); ok {
		record(tagTPOT, tpot)
	}
	for _, gap := range r.Gaps {
		record(tagITL, gap)
	}
}

func (l *intervalLog) flush(now time.Time) error {
	for i, h := range l.open {
		if h.TotalCount() == 0 {
			continue
		}
		h.SetTag(tagNames[i])
		h.SetStartTimeMs(l.since.UnixMilli())
		h.SetEndTimeMs(now.UnixMilli())
		if err := l.writer.OutputIntervalHistogram(h); err != nil {
			return err
		}
		h.Reset()
	}
	l.since = now
	return nil
}

// parseInterval returns the histogram on a line of the log if it has the tag,
// and its start in seconds from the log's base time. The library's own reader
// takes a damaged line for the end of the file.
func parseInterval(line []byte, tag int) (*hdrhistogram.Histogram, float64, error) {
	rest, tagged := bytes.CutPrefix(line, []byte("Tag="+tagNames[tag]+","))
	if !tagged {
		return nil, 0, nil
	}
	fields := bytes.Split(rest, []byte(","))
	if len(fields) != 4 {
		return nil, 0, fmt.Errorf("an interval has 5 fields, not %d", len(fields)+1)
	}
	start, err := strconv.ParseFloat(string(fields[0]), 64)
	if err != nil {
		return nil, 0, err
	}
	h, err := hdrhistogram.Decode(fields[3])
	return h, start, err
}
