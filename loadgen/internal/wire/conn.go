package wire

import (
	"net/http"
	"time"
)

// A Conn carries one request at a time.
type Conn struct {
	// Connect is how long dialling and TLS took. Whoever reports it clears it.
	Connect time.Duration

	http      *http.ClientConn
	socket    *socket
	idleSince time.Time
}

func (c *Conn) usable() bool { return c.http.Err() == nil && time.Since(c.idleSince) < idleLimit }

// RoundTrip sends req once, and follows no redirect.
func (c *Conn) RoundTrip(req *http.Request) (*http.Response, error) {
	c.socket.wrote.Store(notYet)
	return c.http.RoundTrip(req)
}

// Sent returns the time just before the last request's first byte was written,
// if any was.
func (c *Conn) Sent() (time.Time, bool) {
	at := c.socket.wrote.Load()
	return c.socket.opened.Add(time.Duration(at)), at != notYet
}

// Received returns when the bytes that were last read arrived.
func (c *Conn) Received() time.Time {
	return c.socket.opened.Add(time.Duration(c.socket.received.Load()))
}

// KernelTimes reports whether Received has come from the kernel.
func (c *Conn) KernelTimes() bool { return c.socket.kernel.Load() }

// Close ends the connection and any request on it. It is safe to call at any
// time, from any goroutine.
func (c *Conn) Close() {
	// The socket goes first, because TLS would wait on a full one to say goodbye.
	c.socket.Close()
	c.http.Close()
}
