package api

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/buger/jsonparser"
	"golang.org/x/sync/semaphore"

	"github.com/tmbench/tmbench/engine/internal/scheduler"
)

// A body waits twice: unread, until there is room for its bytes, and then until there is room
// to parse and tokenize it, which takes some ten times as much. Small bodies have a lane of
// their own, so they never wait behind large ones. Tiny ones take no more than their
// connection does, and never wait.
const (
	maxBodyBytes   = 8 << 20
	smallBodyBytes = 64 << 10
	tinyBodyBytes  = 4 << 10

	readingBytes      = 2 * maxBodyBytes // in each lane
	parsingBytes      = maxBodyBytes
	smallParsingBytes = 1 << 20

	// Parsed, the three bytes of "{}," can be a whole message. So each JSON value counts
	// as this many bytes of text, and a body may have only so many besides its token ids.
	valueBytes = 32
	maxValues  = 1 << 18

	// Even a body that waits unread has a connection, at some 60 KB. So the lanes hold only as many
	// requests as the server could run and queue, or this many if that is more.
	leastPlaces = 4096
	// refusedTimeout is how long the body of one more is read and dropped, so that its client gets to read the refusal.
	refusedTimeout = 200 * time.Millisecond
)

// An Intake bounds the memory of the requests that are not yet tokenized.
type Intake struct {
	small, large lane
	places       *semaphore.Weighted // in both lanes together
}

type lane struct{ reading, parsing gate }

type gate struct {
	*semaphore.Weighted
	size int64
}

func newGate(size int64) gate { return gate{semaphore.NewWeighted(size), size} }

// NewIntake returns an empty one, for a server that runs and queues so many requests.
func NewIntake(capacity int) *Intake {
	return &Intake{
		places: semaphore.NewWeighted(int64(max(leastPlaces, capacity))),
		small:  lane{newGate(readingBytes), newGate(smallParsingBytes)},
		large:  lane{newGate(readingBytes), newGate(parsingBytes)},
	}
}

// A turn is one request's share of an Intake.
type turn struct {
	intake   *Intake
	lane     *lane // nil for a tiny body
	releases []func()
}

// enter waits for room at a gate. What is larger than the gate goes through alone.
func (t *turn) enter(ctx context.Context, g gate, size int64) error {
	size = min(size, g.size)
	err := g.Acquire(ctx, size)
	if err == nil {
		t.releases = append(t.releases, func() { g.Release(size) })
	}
	return err
}

// takePlace never waits: a request that finds no place is refused.
func (t *turn) takePlace() bool {
	ok := t.intake.places.TryAcquire(1)
	if ok {
		t.releases = append(t.releases, func() { t.intake.places.Release(1) })
	}
	return ok
}

func (t *turn) end() {
	for _, release := range t.releases {
		release()
	}
	t.releases = nil
}

type turnKey struct{}

// withTurn makes a request's body count against intake, from when it is read until endTurn.
func withTurn(r *http.Request, intake *Intake) *http.Request {
	return r.WithContext(context.WithValue(r.Context(), turnKey{}, &turn{intake: intake}))
}

func turnOf(r *http.Request) *turn { return r.Context().Value(turnKey{}).(*turn) }

func endTurn(r *http.Request) { turnOf(r).end() }

// readBody returns once there is room to parse the body.
func readBody(w http.ResponseWriter, r *http.Request) ([]byte, *apiError) {
	t := turnOf(r)
	body, failed := t.read(w, r)
	if failed != nil || t.lane == nil {
		return body, failed
	}
	values := countValues(body)
	if values > maxValues && values-countIDs(r, body) > maxValues {
		return nil, failure(http.StatusRequestEntityTooLarge, "request_too_large", "the body has %d JSON values, over the limit of %d", values, maxValues)
	}
	if err := t.enter(r.Context(), t.lane.parsing, int64(len(body)+values*valueBytes)); err != nil {
		return nil, unavailable(err)
	}
	return body, nil
}

// countIDs counts the values that are read as token ids, which take 8 bytes each.
func countIDs(r *http.Request, body []byte) int {
	ids, kind, _, _ := jsonparser.Get(body, "prompt")
	if kind != jsonparser.Array || r.URL.Path == ResponsesPath { // there the field is something else
		return 0
	}
	return countValues(ids)
}

// countValues counts the elements and members in JSON, by the marks that precede them.
func countValues(body []byte) (n int) {
	inString := false
	for i := 0; i < len(body); i++ {
		switch c := body[i]; {
		case c == '"':
			inString = !inString
		case c == '\\':
			i++
		case !inString && (c == '{' || c == '[' || c == ','):
			n++
		}
	}
	return n
}

func (t *turn) read(w http.ResponseWriter, r *http.Request) ([]byte, *apiError) {
	body, err := t.readInTurn(w, r)
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return nil, failure(http.StatusRequestEntityTooLarge, "request_too_large", "the body is over the limit of %d MiB", maxBodyBytes>>20)
	} else if errors.Is(err, scheduler.ErrFull) {
		w.Header().Set("Connection", "close")
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(refusedTimeout))
		return nil, unavailable(err)
	} else if err != nil {
		return nil, failure(http.StatusBadRequest, "invalid_json", "the body did not arrive whole: %v", err)
	}
	_ = http.NewResponseController(w).SetReadDeadline(time.Time{}) // net/http reads on, to see the client leave
	return body, nil
}

func (t *turn) readInTurn(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	control, limited := http.NewResponseController(w), http.MaxBytesReader(w, r.Body, maxBodyBytes)
	_ = control.SetReadDeadline(time.Now().Add(clientTimeout))
	head, err := io.ReadAll(io.LimitReader(limited, tinyBodyBytes))
	if err != nil || len(head) < tinyBodyBytes {
		return head, err
	}
	if !t.takePlace() {
		return nil, scheduler.ErrFull
	}
	size := r.ContentLength
	if size < 0 || size > maxBodyBytes {
		size = maxBodyBytes
	}
	t.lane = &t.intake.large
	if size <= smallBodyBytes {
		t.lane = &t.intake.small
	}
	_ = control.SetReadDeadline(time.Time{}) // the wait is not the client's fault
	if err := t.enter(r.Context(), t.lane.reading, size); err != nil {
		return nil, err
	}
	_ = control.SetReadDeadline(time.Now().Add(clientTimeout))
	return io.ReadAll(io.MultiReader(bytes.NewReader(head), limited))
}
