package liveness

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// watch runs a monitor until the test ends, and returns the changes that it has reported.
func watch(t *testing.T, check func(context.Context) error) (*Monitor, func() []bool) {
	m, reported := New(), make(chan bool, 100)
	go m.Run(t.Context(), check, func(hung bool) { reported <- hung })
	return m, func() (changes []bool) {
		synctest.Wait()
		for range len(reported) {
			changes = append(changes, <-reported)
		}
		return changes
	}
}

func answersAfter(d time.Duration, err error) func(context.Context) error {
	return func(ctx context.Context) error {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
		return err
	}
}

func TestAHangIsNoticedInTenSecondsAndARecoveryAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, changes := watch(t, answersAfter(time.Minute, nil))
		began := time.Now()
		waiting, release := m.Guard(t.Context())
		defer release()
		<-waiting.Done()
		if took := time.Since(began); took > 10*time.Second || !Interrupted(waiting) || !m.Hung() {
			t.Errorf("the wait ended after %v with %v", took, context.Cause(waiting))
		}
		time.Sleep(time.Until(began.Add(interval + time.Minute)))
		got := changes()
		later, release := m.Guard(t.Context())
		defer release()
		synctest.Wait()
		if !slices.Equal(got, []bool{true, false}) || m.Hung() || later.Err() != nil {
			t.Errorf("after the answer the changes are %v, and new work has %v", got, later.Err())
		}
	})
}

func TestOnlySilenceIsAHang(t *testing.T) {
	for name, c := range map[string]struct {
		check func(context.Context) error
		sends bool
	}{
		"slow answers":                {answersAfter(Timeout-interval/2, nil), false},
		"a closed port":               {answersAfter(0, errors.New("refused")), false},
		"no answer, but other output": {answersAfter(24*time.Hour, nil), true},
	} {
		synctest.Test(t, func(t *testing.T) {
			m, changes := watch(t, c.check)
			for range 100 {
				time.Sleep(Timeout - interval)
				if c.sends {
					_, _ = io.ReadAll(m.Reader(strings.NewReader("a token")))
				}
			}
			if got := changes(); got != nil {
				t.Errorf("%s: the changes are %v", name, got)
			}
		})
	}
}

func TestAHungProcessThatIsKilledHasNotRecovered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, changes := watch(t, answersAfter(time.Minute, io.EOF))
		time.Sleep(time.Hour)
		if got := changes(); !slices.Equal(got, []bool{true}) || !m.Hung() {
			t.Errorf("the changes are %v", got)
		}
	})
}
