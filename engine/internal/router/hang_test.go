package router

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

// setHung does what a replica's monitor does after its health checks.
func (r *rig) setHung(i int, hung bool) {
	r.report(r.replicas[i], hung, io.Discard)
	r.replicas[i].monitor.Set(hung)
}

// silent takes requests and answers none. It reports each one's path.
func silent(arrived chan<- string) http.HandlerFunc {
	return func(_ http.ResponseWriter, req *http.Request) {
		_, _ = io.Copy(io.Discard, req.Body)
		arrived <- req.URL.Path
		<-req.Context().Done()
	}
}

func echoes(w http.ResponseWriter, req *http.Request) {
	body, _ := io.ReadAll(req.Body)
	fmt.Fprintf(w, "b: %s", body)
}

func TestAHungReplicaIsPassedOverAndTakenBack(t *testing.T) {
	var recovered atomic.Bool
	arrived := make(chan string, 9)
	r := newRig(t, RoundRobin, func(w http.ResponseWriter, req *http.Request) {
		if recovered.Load() {
			fmt.Fprint(w, "a")
		} else {
			silent(arrived)(w, req)
		}
	}, echoes)
	r.want(r.fetch("GET /health", nil)+r.fetch("GET /v1/models", nil), "200 b: 200 b: ") // before the hang is known

	waiting := make(chan string)
	go func() { waiting <- r.fetch(generate, []byte("hello")) }()
	for path := ""; path != "/v1/chat/completions"; {
		path = <-arrived
	}
	r.setHung(0, true)
	r.want(<-waiting, "200 b: hello")
	r.want(r.fetch(generate, nil)+r.fetch(generate, nil), "200 b: 200 b: ")
	r.want(r.fetch("GET /metrics", nil), `up{policy="round-robin",replica="0"} 0`,
		`retried_requests_total{policy="round-robin",replica="0"} 1`, `failed_requests_total{policy="round-robin",replica="0"} 0`)

	r.setHung(1, true)
	r.want(r.fetch("GET /health", nil), "503 ", "hangs")
	r.want(r.fetch(generate, nil), "503 ", "hangs")

	recovered.Store(true)
	r.setHung(0, false)
	r.want(r.fetch(generate, nil)+r.fetch("GET /health", nil), "200 a200 a")
	r.want(r.fetch("GET /metrics", nil), `up{policy="round-robin",replica="0"} 1`)
}

func TestAHangEndsAStreamWithItsReason(t *testing.T) {
	r := newRig(t, RoundRobin, streams("data: 1\n\n", func(req *http.Request) { <-req.Context().Done() }), echoes)
	response := r.open(generate, "sesame", nil)
	defer response.Body.Close()
	r.setHung(0, true)
	text, _ := io.ReadAll(response.Body)
	r.want(string(text), "replica 0 stopped before it had answered: it has answered no health check", "engine_unavailable")
}

func TestWhatOnlyAHungReplicaHoldsIsNotPassedOver(t *testing.T) {
	r := newRig(t, RoundRobin, says(`{"success":true}`), says(`{"success":true}`))
	r.setHung(0, true)
	r.want(r.fetch("POST /reset_prefix_cache", nil), `{"success":false}`)
	if i, ok := r.Acquire(Query{chained: true, holder: 0}); ok {
		t.Errorf("a response of replica 0 was continued on replica %d", i)
	}
}

func TestBodiesThatAwaitAnAnswerAreBoundedAndHoldUpNobody(t *testing.T) {
	const size, clients = 4 << 20, 3 * keptBytes / 2 / (4 << 20)
	arrived := make(chan string, clients)
	r := newRig(t, RoundRobin, silent(arrived), func(w http.ResponseWriter, req *http.Request) {
		n, _ := io.Copy(io.Discard, req.Body)
		fmt.Fprint(w, n)
	})
	r.setHung(1, true)
	body, answers := bytes.Repeat([]byte(" "), size), make([]string, clients)
	var all sync.WaitGroup
	for i := range answers {
		all.Go(func() { answers[i] = r.fetch(generate, body) })
	}
	for range clients {
		<-arrived
	}
	r.setHung(1, false)
	r.setHung(0, true)
	all.Wait()
	text := strings.Join(answers, "\n")
	if retried, failed := strings.Count(text, fmt.Sprint("200 ", size)), strings.Count(text, "503 "); retried != keptBytes/size || retried+failed != clients {
		t.Errorf("want %d retried and the rest failed, got\n%s", keptBytes/size, text)
	}
	r.door.Close()
	if !r.kept.TryAcquire(keptBytes) {
		t.Error("a body is still kept")
	}
}

func TestAVeryLongAnswerPassesWhole(t *testing.T) {
	long := strings.Repeat("x", 2*wholeBytes+1)
	if got := newRig(t, RoundRobin, says(long)).fetch("POST /tokenize", nil); got != "200 "+long {
		t.Errorf("got %d bytes of %d", len(got)-len("200 "), len(long))
	}
}
