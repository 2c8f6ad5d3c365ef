package bf16

import "testing"

func TestFromRoundsToNearestEven(t *testing.T) {
	const step = 1.0 / 128 // between neighbours just above 1
	for x, want := range map[float32]float32{
		0:               0,
		1 + 0.4*step:    1,
		1 + 0.5*step:    1,
		1 + 0.6*step:    1 + step,
		1 + 1.5*step:    1 + 2*step,
		-(2 - 0.1*step): -2,
	} {
		if got := From(x).Float(); got != want {
			t.Errorf("From(%v) = %v, want %v", x, got, want)
		}
	}
}
