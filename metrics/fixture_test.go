package metrics

import (
	"math"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

const ms = time.Millisecond

// reply returns a successful request that left at the offset sent, and whose
// one-token chunks came at the given times after that.
func reply(sent time.Duration, chunks ...time.Duration) *Record {
	r := &Record{
		Outcome: OK, Last: true, Sent: sent.Microseconds(), TTFT: chunks[0], E2E: chunks[len(chunks)-1],
		Chunks: len(chunks), FirstSecond: int((sent + chunks[0]) / time.Second),
		Input: 100, Output: len(chunks), Asked: len(chunks), Segments: [][2]int64{{1, 100}},
	}
	r.ChunksEachSecond = make([]int, int((sent+r.E2E)/time.Second)-r.FirstSecond+1)
	for i, at := range chunks {
		r.ChunksEachSecond[int((sent+at)/time.Second)-r.FirstSecond]++
		if i > 0 {
			r.Gaps = append(r.Gaps, at-chunks[i-1])
			r.MinGap, r.MaxGap = slices.Min(r.Gaps), slices.Max(r.Gaps)
		}
	}
	return r
}

func (r *Record) with(change func(*Record)) *Record {
	change(r)
	return r
}

func failure(kind string) *Record {
	return &Record{Outcome: Failed, Last: true, Error: kind, Message: "said " + kind}
}

// store writes a run folder. The records' send times are offsets, and unless
// one has a Seq they left in the order given.
func store(t testing.TB, info RunInfo, end End, records ...*Record) string {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "run")
	recorder, err := Create(dir, info)
	if err != nil {
		t.Fatal(err)
	}
	numbered := slices.ContainsFunc(records, func(r *Record) bool { return r.Seq != 0 })
	for i, r := range records {
		if r.Sent += recorder.Started().UnixMicro() + 1; !numbered {
			r.Seq = int64(i)
		}
		if err := recorder.Add(r); err != nil {
			t.Fatal(err)
		}
	}
	if err := recorder.Close(end); err != nil {
		t.Fatal(err)
	}
	return dir
}

func summarize(t testing.TB, dir string) *Summary {
	t.Helper()
	s, err := Summarize(dir)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func summaryOf(t testing.TB, records ...*Record) *Summary {
	t.Helper()
	return summarize(t, store(t, RunInfo{}, End{}, records...))
}

// expect checks figures, to the histograms' three digits.
func expect(t *testing.T, s *Summary, want map[string]float64) {
	t.Helper()
	for name, value := range want {
		f, err := ParseFigure(name)
		if err != nil {
			t.Fatal(err)
		}
		if got, ok := f.Of(s); ok == math.IsNaN(value) || ok && math.Abs(got-value) > value/1000 {
			t.Errorf("%s = %v (known: %v), want %v", name, got, ok, value)
		}
	}
}

var unknown = math.NaN()

func codes(s *Summary) (codes []string) {
	for _, w := range s.Warnings {
		codes = append(codes, w.Code)
	}
	return codes
}
