package wire

import (
	"crypto/tls"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"
)

// pair returns both ends of a loopback connection.
func pair(t *testing.T) (*socket, net.Conn) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	near, err := net.Dial("tcp", l.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	far, err := l.Accept()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { near.Close(); far.Close() })
	return newSocket(near), far
}

func secure(t *testing.T, near, far net.Conn) (net.Conn, net.Conn) {
	donor := httptest.NewTLSServer(http.NotFoundHandler())
	donor.Close()
	client, server := tls.Client(near, &tls.Config{InsecureSkipVerify: true}), tls.Server(far, donor.TLS)
	shaken := make(chan error, 1)
	go func() { shaken <- server.Handshake() }()
	if err := client.Handshake(); err != nil || <-shaken != nil {
		t.Fatalf("the handshake failed: %v", err)
	}
	return client, server
}

func TestALateReadGivesTheArrivalTime(t *testing.T) {
	for name, overTLS := range map[string]bool{"plain": false, "TLS": true} {
		t.Run(name, func(t *testing.T) {
			s, far := pair(t)
			conn, near := &Conn{socket: s}, net.Conn(s)
			if overTLS {
				near, far = secure(t, near, far)
			}
			// The kernel turns stamping on in the background, so the first data may
			// lack a stamp. Without one, no try could give a time before its read.
			for late := 10 * time.Millisecond; late < 10*time.Second; late *= 2 {
				written := time.Now()
				if _, err := far.Write([]byte("x")); err != nil {
					t.Fatal(err)
				}
				time.Sleep(late)
				if _, err := near.Read(make([]byte, 8)); err != nil {
					t.Fatal(err)
				}
				if after := conn.Received().Sub(written); after.Abs() < late/2 && conn.KernelTimes() {
					return
				}
				if !supported(s) {
					t.Skip("this kernel does not stamp TCP data")
				}
			}
			t.Error("every read gave its own time, not the data's")
		})
	}
}

// supported is false in sandboxes that stand in for Linux and lack the option.
func supported(s *socket) bool { return stampedReader(s.Conn) != nil }
