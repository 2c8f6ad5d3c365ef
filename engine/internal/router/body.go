package router

import (
	"errors"
	"io"
	"sync"

	"golang.org/x/sync/semaphore"
)

// keptBytes is the most memory for bodies that are kept only in case their replica hangs.
const keptBytes = 32 << 20

// A heldBody is a request's body, for as long as the router may need it.
//
// Until a replica has been sent all of it, it counts against the intake, and so makes other
// requests wait. The answer may then take minutes, which must hold up nobody. So for that
// time the body is kept only if keptBytes has room, and its request is otherwise not retried.
type heldBody struct {
	size int64
	kept *semaphore.Weighted

	mu      sync.Mutex // the transport reads on its own goroutine
	data    []byte
	release func() // gives back the room that data has; nil once it is dropped
	sent    bool
}

func (b *heldBody) held() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.release != nil
}

func (b *heldBody) drop() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.release != nil {
		b.release()
	}
	b.data, b.release = nil, nil
}

// reader stands in for a bytes.Reader, by which the transport would hold the data until the answer ends.
func (b *heldBody) reader() io.ReadCloser { return io.NopCloser(&bodyReader{body: b}) }

type bodyReader struct {
	body *heldBody
	at   int64
}

func (r *bodyReader) Read(p []byte) (int, error) {
	b := r.body
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case r.at == b.size:
		return 0, io.EOF
	case b.release == nil:
		return 0, errors.New("the request's body is no longer held")
	}
	n := copy(p, b.data[r.at:])
	r.at += int64(n)
	if r.at == b.size && !b.sent {
		b.leaveIntake()
	}
	return n, nil
}

func (b *heldBody) leaveIntake() {
	b.sent = true
	b.release()
	if b.kept.TryAcquire(b.size) {
		b.release = func() { b.kept.Release(b.size) }
	} else {
		b.data, b.release = nil, nil
	}
}
