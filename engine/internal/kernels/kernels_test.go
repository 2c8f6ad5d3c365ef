package kernels

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tmbench/tmbench/engine/internal/bf16"
)

// untouched fills an output beforehand, to show a store outside its place.
const untouched = 12345

func eachSet(t *testing.T, test func(*testing.T, Set, *rand.Rand)) {
	for _, set := range Available() {
		t.Run(set.Name(), func(t *testing.T) { test(t, set, rand.New(rand.NewPCG(1, 2))) })
	}
}

func randomRows(r *rand.Rand, count, width int) Rows {
	m := blankRows(count, width)
	for i := range m.Data {
		m.Data[i] = float32(r.NormFloat64())
	}
	return m
}

func blankRows(count, width int) Rows {
	return Rows{slices.Repeat([]float32{untouched}, count*(width+3)), count, width, width + 3}
}

func randomWords(r *rand.Rand, n int) []uint32 {
	words := make([]uint32, n)
	for i := range words {
		words[i] = bf16.Pair(bf16.From(float32(r.NormFloat64())), bf16.From(float32(r.NormFloat64())))
	}
	return words
}

func checkClose(t *testing.T, got, want []float32, tolerance float64) {
	t.Helper()
	for i := range want {
		if diff := math.Abs(float64(got[i] - want[i])); !(diff <= tolerance*(1+math.Abs(float64(want[i])))) {
			t.Fatalf("element %d of %d is %v, want %v", i, len(want), got[i], want[i])
		}
	}
}

// checkTiles compares a product with the portable one, and each row of it with
// that row computed alone.
func checkTiles(t *testing.T, set Set, in Rows, width int, product func(s Set, out, in Rows)) {
	t.Helper()
	got, want, alone := blankRows(in.Count, width), blankRows(in.Count, width), blankRows(in.Count, width)
	product(set, got, in)
	product(portable{}, want, in)
	checkClose(t, got.Data, want.Data, 1e-4)
	for r := range in.Count {
		product(set, alone.Slice(r, r+1), in.Slice(r, r+1))
	}
	checkClose(t, got.Data, alone.Data, 0)
}

func TestDot(t *testing.T) {
	eachSet(t, func(t *testing.T, set Set, r *rand.Rand) {
		for range 200 {
			a := randomRows(r, 1+r.IntN(19), 2+2*r.IntN(40))
			stride, step := 1+r.IntN(40), 1+r.IntN(PanelWidth)
			// These words are finite and of a like size in every format.
			format := Format(r.IntN(3))
			b := randomWords(r, 100+a.Width/2*stride+format.PairWords())
			var panels []Panel
			for i := range 1 + r.IntN(5) {
				panels = append(panels, Panel{Offset: r.IntN(100), Column: i * step})
			}
			checkTiles(t, set, a, (len(panels)-1)*step+PanelWidth, func(s Set, out, a Rows) { s.Dot(out, a, b, format, stride, panels) })
		}
	})
}

func TestMix(t *testing.T) {
	eachSet(t, func(t *testing.T, set Set, r *rand.Rand) {
		for range 200 {
			width, vectors := 32*(1+r.IntN(4)), 0
			b := randomWords(r, 100+20*width/2)
			var runs []Run
			for i := range 1 + r.IntN(5) {
				runs = append(runs, Run{Offset: r.IntN(100), Count: 1 + r.IntN(20)})
				vectors += runs[i].Count
			}
			checkTiles(t, set, randomRows(r, 1+r.IntN(19), vectors), width, func(s Set, out, w Rows) { s.Mix(out, w, b, runs) })
		}
	})
}

func TestSoftmax(t *testing.T) {
	eachSet(t, func(t *testing.T, set Set, r *rand.Rand) {
		for n := 1; n < 150; n++ {
			x := slices.Repeat([]float32{untouched}, n+Slack)[:n]
			centre, spread := 200*r.NormFloat64(), 40*r.Float64()
			for i := range x {
				x[i] = float32(centre + spread*r.NormFloat64())
			}
			var want []float32
			var sum float64
			for _, v := range x {
				e := math.Exp(float64(v - slices.Max(x)))
				want, sum = append(want, float32(e)), sum+e
			}
			got := set.Softmax(x)
			checkClose(t, append(x, got), append(want, float32(sum)), 1e-6)
		}
	})
}

func TestSwiGLU(t *testing.T) {
	eachSet(t, func(t *testing.T, set Set, r *rand.Rand) {
		const n = 160
		gate, up := randomRows(r, 1, n).Data, randomRows(r, 1, n).Data
		copy(gate, []float32{0, 1000, -1000, 49, -49, 88, -88})
		want := slices.Clone(gate)
		for i, g := range gate[:n] {
			want[i] = float32(float64(g*up[i]) / (1 + math.Exp(float64(-g))))
		}
		set.SwiGLU(gate[:n], up[:n])
		checkClose(t, gate, want, 1e-6)
	})
}

func BenchmarkDot(b *testing.B) {
	const rows, inner, columns = 32, 128, 128
	r := rand.New(rand.NewPCG(1, 2))
	out, a, words := blankRows(rows, columns), randomRows(r, rows, inner), randomWords(r, inner*columns/2)
	var panels []Panel
	for c := 0; c < columns; c += PanelWidth {
		panels = append(panels, Panel{Offset: c * inner / 2, Column: c})
	}
	for _, set := range Available() {
		b.Run(set.Name(), func(b *testing.B) {
			for b.Loop() {
				set.Dot(out, a, words, BF16, PanelWidth, panels)
			}
			b.ReportMetric(2*rows*inner*columns*float64(b.N)/float64(b.Elapsed().Nanoseconds()), "GFLOP/s")
		})
	}
}

func TestWidenF16(t *testing.T) {
	for bits, want := range map[uint32]float32{0: 0, 0x3c00: 1, 0xc100: -2.5, 0x7bff: 65504, 0x0001: 0x1p-24, 0xffff_83ff: -1023 * 0x1p-24} {
		if got := widenF16(bits); got != want {
			t.Errorf("%#x is %g, want %g", bits, got, want)
		}
	}
}
