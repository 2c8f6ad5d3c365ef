// Package wire gives each request an HTTP connection of its own, and the times at
// which that connection's bytes left and arrived.
//
// It keeps its own pool because http.Transport's can neither be filled ahead nor
// say which socket a body is read from, and may send a request twice. Under
// HTTP/2 as well there is one request a connection at a time: streams that shared
// a socket would share its arrival times.
package wire

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/url"
	"sync"
	"time"

	"golang.org/x/net/http/httpproxy"
)

const (
	// idleLimit is under the 5 s after which uvicorn and llama.cpp close an idle
	// connection. A request that crossed their close would fail for no fault of theirs.
	idleLimit    = 4 * time.Second
	dialLimit    = 30 * time.Second
	dialsAtOnce  = 64
	maxHeaderLen = 256 << 10
)

// Options say how connections are opened.
type Options struct {
	TLS       *tls.Config
	Protocols *http.Protocols
	// Dial replaces TCP, for tests.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
}

// A Pool holds the idle connections to one host. It is safe for concurrent use.
type Pool struct {
	transport       *http.Transport
	scheme, address string

	mu   sync.Mutex
	idle []*Conn // oldest first
}

type socketKey struct{}

// NewPool returns an empty pool for the host of u.
func NewPool(u *url.URL, o Options) *Pool {
	dial := o.Dial
	if dial == nil {
		dial = new(net.Dialer).DialContext
	}
	port := cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])
	// Asked by net/http, the rules would see the host without its port, and an
	// IPv6 address without its brackets.
	proxyFor := httpproxy.FromEnvironment().ProxyFunc()
	proxy := func(*http.Request) (*url.URL, error) { return proxyFor(u) }
	return &Pool{
		scheme: u.Scheme, address: net.JoinHostPort(u.Hostname(), port),
		transport: &http.Transport{
			Proxy: proxy, TLSClientConfig: o.TLS.Clone(), Protocols: o.Protocols,
			// Asking for gzip would invite a proxy to buffer the stream.
			DisableCompression: true, MaxResponseHeaderBytes: maxHeaderLen,
			DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
				conn, err := dial(ctx, network, address)
				if err != nil {
					return nil, err
				}
				s := newSocket(conn)
				*ctx.Value(socketKey{}).(**socket) = s
				return s, nil
			},
		},
	}
}

// Idle returns an idle connection, or nil.
func (p *Pool) Idle() *Conn {
	for {
		p.mu.Lock()
		var c *Conn
		if last := len(p.idle) - 1; last >= 0 {
			c, p.idle[last], p.idle = p.idle[last], nil, p.idle[:last]
		}
		p.mu.Unlock()
		if c == nil || c.usable() {
			return c
		}
		c.Close()
	}
}

// Open opens a new connection.
func (p *Pool) Open(ctx context.Context) (*Conn, error) {
	c := new(Conn)
	ctx, cancel := context.WithTimeout(context.WithValue(ctx, socketKey{}, &c.socket), dialLimit)
	defer cancel()
	start := time.Now()
	var err error
	if c.http, err = p.transport.NewClientConn(ctx, p.scheme, p.address); err != nil {
		return nil, err
	}
	c.idleSince = time.Now()
	c.Connect = max(1, c.idleSince.Sub(start))
	return c, nil
}

// Put takes back a connection whose response was read to its end.
func (p *Pool) Put(c *Conn) {
	c.idleSince = time.Now()
	p.mu.Lock()
	p.idle = append(p.idle, c)
	var stale *Conn
	if !p.idle[0].usable() {
		stale, p.idle[0], p.idle = p.idle[0], nil, p.idle[1:]
	}
	p.mu.Unlock()
	if stale != nil {
		stale.Close()
	}
}

// Fill replaces the idle connections with n new ones, or as many as it can open
// before one fails. Requests will meet that failure again, and count it.
func (p *Pool) Fill(ctx context.Context, n int) {
	p.Close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var dials sync.WaitGroup
	for worker := range min(n, dialsAtOnce) {
		dials.Go(func() {
			for i := worker; i < n; i += dialsAtOnce {
				c, err := p.Open(ctx)
				if err != nil {
					cancel()
					return
				}
				p.Put(c)
			}
		})
	}
	dials.Wait()
}

// Close closes the idle connections. The pool can still be used.
func (p *Pool) Close() {
	p.mu.Lock()
	idle := p.idle
	p.idle = nil
	p.mu.Unlock()
	for _, c := range idle {
		c.Close()
	}
}
