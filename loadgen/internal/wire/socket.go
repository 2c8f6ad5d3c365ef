package wire

import (
	"net"
	"sync/atomic"
	"time"
)

// A socket notes when its bytes leave and arrive. It lies beneath TLS and HTTP,
// so the times leave out their work and their buffers.
type socket struct {
	net.Conn
	// read also returns when the kernel received the data, in nanoseconds since
	// 1970, or 0 if that is not known.
	read func([]byte) (int, int64, error)

	// Times are nanoseconds since opened, which keeps them on the monotonic clock.
	opened          time.Time
	wrote, received atomic.Int64
	kernel          atomic.Bool
}

const notYet = -1

func newSocket(conn net.Conn) *socket {
	s := &socket{Conn: conn, opened: time.Now(), read: stampedReader(conn)}
	if s.read == nil {
		s.read = func(b []byte) (int, int64, error) {
			n, err := conn.Read(b)
			return n, 0, err
		}
	}
	return s
}

func (s *socket) Write(b []byte) (int, error) {
	if s.wrote.Load() == notYet {
		s.wrote.Store(int64(time.Since(s.opened)))
	}
	return s.Conn.Write(b)
}

func (s *socket) Read(b []byte) (int, error) {
	n, stamp, err := s.read(b)
	if n > 0 {
		now := time.Now()
		at := int64(now.Sub(s.opened))
		// The kernel's clock is the wall clock, which can be set. Only the data's
		// age is taken from it, and only if that is possible.
		if age := now.UnixNano() - stamp; stamp != 0 && age >= 0 && age <= at {
			at -= age
			s.kernel.Store(true)
		}
		s.received.Store(max(at, s.received.Load()))
	}
	return n, err
}
