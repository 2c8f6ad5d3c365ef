package wire

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestStampsThatCannotBeTrueAreNotUsed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &socket{opened: time.Now()}
		conn := &Conn{socket: s}
		// Reads come a second apart.
		for _, test := range []struct {
			name      string
			age, want time.Duration
		}{
			{"a true stamp", 300 * time.Millisecond, 700 * time.Millisecond},
			{"the clock was set back", -time.Hour, 2 * time.Second},
			{"the clock was set forward", time.Hour, 3 * time.Second},
			{"before the last read's", 2 * time.Second, 3 * time.Second},
		} {
			time.Sleep(time.Second)
			s.read = func([]byte) (int, int64, error) { return 1, time.Now().Add(-test.age).UnixNano(), nil }
			if _, err := s.Read(nil); err != nil || conn.Received().Sub(s.opened) != test.want {
				t.Errorf("%s: received after %v, want %v; %v", test.name, conn.Received().Sub(s.opened), test.want, err)
			}
		}
	})
}
