package metrics

import (
	"maps"
	"math"
	"slices"
)

const maxWindows = 200

type merger[T any] interface {
	*T
	merge(*T)
}

// A timeline cuts a run of unknown length into at most maxWindows equal cells, by
// joining neighbours whenever the run outgrows them.
type timeline[T any, P merger[T]] struct {
	width float64
	cells []T
}

func (l *timeline[T, P]) at(second float64) P {
	for second >= l.width*maxWindows {
		l.widen()
	}
	i := int(second / l.width)
	if missing := i + 1 - len(l.cells); missing > 0 {
		l.cells = append(l.cells, make([]T, missing)...)
	}
	return &l.cells[i]
}

func (l *timeline[T, P]) widen() {
	joined := make([]T, 0, len(l.cells))
	for pair := range slices.Chunk(l.cells, 2) {
		if len(pair) == 2 {
			P(&pair[0]).merge(&pair[1])
		}
		joined = append(joined, pair[0])
	}
	l.width, l.cells = 2*l.width, joined
}

// windows returns the cells that have a value. The last one stops at end.
func windows[T any, P merger[T], V any](l *timeline[T, P], end float64, value func(*T) (V, bool)) (all []Window[V]) {
	for i := range l.cells {
		if v, ok := value(&l.cells[i]); ok {
			from := float64(i) * l.width
			all = append(all, Window[V]{from, max(from, min(from+l.width, end)), v})
		}
	}
	return all
}

type mean struct{ sum, count float64 }

func (m *mean) merge(o *mean) { m.sum, m.count = m.sum+o.sum, m.count+o.count }

// A sketch is a sparse histogram with 128 buckets to each doubling. A run needs
// hundreds of them, and HDR histograms take 300 KB each.
type sketch struct {
	count   int64
	buckets map[uint32]bucket
}

// A bucket stands for its largest sample, so one with a single sample is exact.
type bucket struct {
	count   int64
	largest float64
}

// add takes n samples of v, which is not negative.
func (s *sketch) add(v float64, n int64) {
	if s.buckets == nil {
		s.buckets = map[uint32]bucket{}
	}
	key := uint32(math.Float64bits(v) >> 45) // the exponent, and 7 bits after it
	b := s.buckets[key]
	s.buckets[key] = bucket{b.count + n, max(b.largest, v)}
	s.count += n
}

func (s *sketch) merge(o *sketch) {
	for _, b := range o.buckets {
		s.add(b.largest, b.count)
	}
}

func (s *sketch) spread() Spread {
	keys := slices.Sorted(maps.Keys(s.buckets))
	percentile := func(p int64) float64 {
		rank := (p*s.count + 99) / 100
		for _, key := range keys {
			if rank -= s.buckets[key].count; rank <= 0 {
				return s.buckets[key].largest
			}
		}
		return 0
	}
	return Spread{percentile(50), percentile(99)}
}
