package metrics

import (
	"math"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

// Dist describes a set of samples. Count, Mean, Min and Max are exact. A
// percentile is the nearest rank, rounded up, to three significant digits.
// A nil *Dist has no samples.
type Dist struct {
	Count int64   `json:"count"`
	Mean  float64 `json:"mean"`
	Min   float64 `json:"min"`
	P1    float64 `json:"p1"`
	P5    float64 `json:"p5"`
	P50   float64 `json:"p50"`
	P90   float64 `json:"p90"`
	P95   float64 `json:"p95"`
	P99   float64 `json:"p99"`
	Max   float64 `json:"max"`
}

const (
	// steps is how finely a unit is counted. For milliseconds that is the
	// nanosecond, which is what readers of HDR logs expect.
	steps = 1e6
	// highest is about 39 hours, or 140 million tokens a second.
	highest = 1 << 47
)

// A histogram is an HDR histogram with the exact figures that the library
// rounds. Its zero value is empty and takes no memory.
type histogram struct {
	hdr           *hdrhistogram.Histogram
	count         int64
	sum, min, max float64
}

func newHDR() *hdrhistogram.Histogram { return hdrhistogram.New(1, highest, 3) }

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

func (h *histogram) addTime(d time.Duration) { h.add(milliseconds(d)) }

func (h *histogram) add(v float64) {
	if h.hdr == nil {
		h.hdr = newHDR()
	}
	// The library would skip a value out of range; at the edge it keeps its rank.
	_ = h.hdr.RecordValue(int64(math.Round(max(0, min(v*steps, highest)))))
	h.addExact(1, v, v, v)
}

// addExact accounts for samples whose values reach the HDR histogram another way.
func (h *histogram) addExact(count int64, sum, least, most float64) {
	if h.count == 0 {
		h.min, h.max = least, most
	}
	h.count += count
	h.sum += sum
	h.min, h.max = min(h.min, least), max(h.max, most)
}

func (h *histogram) empty() bool { return h.count == 0 || h.hdr == nil || h.hdr.TotalCount() == 0 }

// percentile takes hundredths of a percent, so that the rank is exact.
func (h *histogram) percentile(hundredths int64) float64 {
	n := h.hdr.TotalCount()
	rank := max(1, (hundredths*n+9999)/10000)
	if rank == n {
		return h.max
	}
	// The library rounds to the nearest rank, so it is asked for this rank's own share.
	v := float64(h.hdr.ValueAtPercentile(100*float64(rank)/float64(n))) / steps
	return max(h.min, min(v, h.max))
}

func (h *histogram) dist() *Dist {
	if h.empty() {
		return nil
	}
	return &Dist{
		Count: h.count, Mean: max(h.min, min(h.sum/float64(h.count), h.max)), Min: h.min, Max: h.max,
		P1: h.percentile(100), P5: h.percentile(500), P50: h.percentile(5000),
		P90: h.percentile(9000), P95: h.percentile(9500), P99: h.percentile(9900),
	}
}
