package run

import (
	"testing"

	"github.com/tmbench/tmbench/metrics"
)

func TestOnlyATrialThatTheClientSpoiledIsRunAgain(t *testing.T) {
	for _, c := range []struct {
		valid    bool
		requests metrics.Requests
		again    bool
	}{
		{true, metrics.Requests{OK: 5}, false},
		{false, metrics.Requests{OK: 5}, true},
		{false, metrics.Requests{OK: 5, Failed: 1}, false},
		{false, metrics.Requests{OK: 5, Dropped: 1}, false},
		{false, metrics.Requests{Cancelled: 5}, false},
	} {
		if got := clientHeldUp(&metrics.Summary{Valid: c.valid, Requests: c.requests}); got != c.again {
			t.Errorf("%+v: %v", c, got)
		}
	}
}
