package kernels

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func quantiseRows(s Set, in Rows) []Group {
	groups := Groups(in.Width)
	a := make([]Group, in.Count*groups)
	for r := range in.Count {
		s.Quantise(a[r*groups:], in.Row(r))
	}
	return a
}

// integerPanel has a column for each of the PanelWidth rows of weights.
func integerPanel(format Format, weights Rows) []uint32 {
	panel := make([]uint32, Groups(weights.Width)*format.GroupWords())
	for c := range PanelWidth {
		format.SetColumn(panel, c, weights.Row(c))
	}
	return panel
}

// relativeError returns the length of got's difference from want, over want's.
func relativeError(got, want []float32) float64 {
	var difference, length float64
	for i, w := range want {
		difference += float64((got[i] - w) * (got[i] - w))
		length += float64(w * w)
	}
	return math.Sqrt(difference / length)
}

func TestQuantiseGivesThePortableBits(t *testing.T) {
	eachSet(t, func(t *testing.T, set Set, r *rand.Rand) {
		for n := 1; n < 200; n++ {
			x := randomRows(r, 1, n).Row(0)
			x[r.IntN(n)] *= float32(math.Pow(10, 6*r.Float64()))
			clear(x[:r.IntN(2)*r.IntN(n)])
			beyond := Group{Scale: untouched}
			got, want := slices.Repeat([]Group{beyond}, Groups(n)+1), slices.Repeat([]Group{beyond}, Groups(n)+1)
			set.Quantise(got, x)
			portable{}.Quantise(want, x)
			if !slices.Equal(got, want) {
				t.Fatalf("%v gives\n%v, want\n%v", x, got, want)
			}
		}
	})
}

func TestDotInteger(t *testing.T) {
	eachSet(t, func(t *testing.T, set Set, r *rand.Rand) {
		for range 100 {
			format, a := Int8+Format(r.IntN(2)), randomRows(r, 1+r.IntN(19), 1+r.IntN(130))
			var b []uint32
			var panels []Panel
			for _, i := range r.Perm(1 + r.IntN(5)) {
				panels = append(panels, Panel{Offset: len(b), Column: i * PanelWidth})
				b = append(b, integerPanel(format, randomRows(r, PanelWidth, a.Width))...)
			}
			checkTiles(t, set, a, len(panels)*PanelWidth, func(s Set, out, a Rows) { s.DotInteger(out, quantiseRows(s, a), b, format, panels) })
		}
	})
}

func TestDotIntegerHoldsTheLargestSums(t *testing.T) {
	eachSet(t, func(t *testing.T, set Set, _ *rand.Rand) {
		for format, code := range map[Format]float32{Int8: 127, Int4: 7} {
			const scalesOfOne = 0x3f80_3f80
			b := slices.Repeat([]uint32{math.MaxUint32}, format.GroupWords())
			copy(b, slices.Repeat([]uint32{scalesOfOne}, scaleWords))
			for _, input := range []int8{maxInputCode, -maxInputCode} {
				a := Group{Codes: [GroupSize]int8(slices.Repeat([]int8{input}, GroupSize)), Scale: 1, Sum: GroupSize * int32(input)}
				out := blankRows(1, PanelWidth)
				set.DotInteger(out, []Group{a}, b, format, []Panel{{}})
				checkClose(t, out.Row(0), slices.Repeat([]float32{GroupSize * code * float32(input)}, PanelWidth), 0)
			}
		}
	})
}

// The best 16 even steps for a normal distribution leave an error of 10.7%, and a scale for each group does better.
var integerErrors = map[Format]float64{Int8: 0.006, Int4: 0.085}

func TestColumnsComeBackCloseToTheirWeights(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for format, most := range integerErrors {
		weights := randomRows(r, PanelWidth, 2000)
		clear(weights.Row(0))
		panel := integerPanel(format, weights)
		for c := range PanelWidth {
			got := make([]float32, weights.Width)
			format.AddColumn(got, panel, c)
			if c == 0 {
				checkClose(t, got, weights.Row(c), 1e-20)
			} else if e := relativeError(got, weights.Row(c)); !(e <= most) {
				t.Errorf("%d bits: column %d is off by %.2f%%", format.bits(), c, 100*e)
			}
		}
	}
}

// Here the outliers meet weights of zero, so the whole product is of their neighbours.
// Without the transform, each of those would be rounded to a whole number, an error of 29%.
func TestAnOutlierSparesTheRestOfItsGroup(t *testing.T) {
	eachSet(t, func(t *testing.T, set Set, r *rand.Rand) {
		a, weights := randomRows(r, 20, 256), randomRows(r, PanelWidth, 256)
		want, got := blankRows(a.Count, PanelWidth), blankRows(a.Count, PanelWidth)
		for i := range a.Count {
			for c := range PanelWidth {
				want.Row(i)[c] = 0
				for k := range a.Width {
					if k%GroupSize == 5 {
						a.Row(i)[k], weights.Row(c)[k] = maxInputCode, 0
					}
					want.Row(i)[c] += a.Row(i)[k] * weights.Row(c)[k]
				}
			}
		}
		set.DotInteger(got, quantiseRows(set, a), integerPanel(Int8, weights), Int8, []Panel{{}})
		for i := range a.Count {
			if e := relativeError(got.Row(i), want.Row(i)); !(e <= 0.18) {
				t.Errorf("row %d is off by %.1f%%", i, 100*e)
			}
		}
	})
}

func BenchmarkDotInteger(b *testing.B) {
	const rows, inner, columns = 48, 576, 256
	r := rand.New(rand.NewPCG(1, 2))
	out, a := blankRows(rows, columns), quantiseRows(portable{}, randomRows(r, rows, inner))
	for _, format := range []Format{Int8, Int4} {
		var words []uint32
		var panels []Panel
		for c := 0; c < columns; c += PanelWidth {
			panels = append(panels, Panel{Offset: len(words), Column: c})
			words = append(words, integerPanel(format, randomRows(r, PanelWidth, inner))...)
		}
		for _, set := range Available() {
			b.Run(fmt.Sprintf("int%d/%s", format.bits(), set.Name()), func(b *testing.B) {
				for b.Loop() {
					set.DotInteger(out, a, words, format, panels)
				}
				b.ReportMetric(2*rows*inner*columns*float64(b.N)/float64(b.Elapsed().Nanoseconds()), "GOP/s")
			})
		}
	}
}
