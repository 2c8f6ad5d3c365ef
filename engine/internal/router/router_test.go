package router

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A rig is a router in front of scripted replicas, which can do what an engine does only by chance.
type rig struct {
	*Router
	t        *testing.T
	door     *httptest.Server
	backends []*httptest.Server
}

func newRig(t *testing.T, policy string, replicas ...http.HandlerFunc) *rig {
	r := &rig{t: t}
	var urls []string
	for _, handler := range replicas {
		s := httptest.NewServer(handler)
		t.Cleanup(s.Close)
		r.backends, urls = append(r.backends, s), append(urls, s.URL)
	}
	r.Router = New(policy, urls, "sesame", 0)
	r.door = httptest.NewServer(r.Router)
	t.Cleanup(r.Close)
	t.Cleanup(r.door.Close)
	return r
}

func (r *rig) open(route, key string, body []byte) *http.Response {
	r.t.Helper()
	method, path, _ := strings.Cut(route, " ")
	req, _ := http.NewRequestWithContext(r.t.Context(), method, r.door.URL+path, strings.NewReader(string(body)))
	req.Header.Set("Authorization", "Bearer "+key)
	response, err := r.door.Client().Do(req)
	if err != nil {
		r.t.Fatal(err)
	}
	return response
}

// fetch returns the status and the body.
func (r *rig) fetch(route string, body []byte) string {
	r.t.Helper()
	response := r.open(route, "sesame", body)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		r.t.Fatal(err)
	}
	return fmt.Sprint(response.StatusCode, " ", string(text))
}

func (r *rig) want(got string, parts ...string) {
	r.t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			r.t.Errorf("no %q in %s", part, got)
		}
	}
}

func says(text string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, text) }
}

func streams(text string, then func(*http.Request)) http.HandlerFunc {
	return func(w http.ResponseWriter, req *http.Request) {
		_, _ = io.Copy(io.Discard, req.Body)
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprint(w, text)
		_ = http.NewResponseController(w).Flush()
		then(req)
	}
}

const generate = "POST /v1/chat/completions"

func TestWhereTurnsGo(t *testing.T) {
	turns := [][]byte{chat("", "s", "u"), chat("", "s", "v"), chat("", "t", "w"), chat("", "s", "v", "a", "x"), chat("", "s", "u", "a", "x")}
	for policy, want := range map[string]string{RoundRobin: "abcab", Session: "abcba", CacheAware: "aabaa"} {
		r, got := newRig(t, policy, says("a"), says("b"), says("c")), ""
		for _, body := range turns {
			got += strings.TrimPrefix(r.fetch(generate, body), "200 ")
		}
		if got != want {
			t.Errorf("%s: the turns went to %s, want %s", policy, got, want)
		}
	}
}

func TestAnEventPassesAtOnceAndLeavingCancels(t *testing.T) {
	event, cancelled := "data: "+strings.Repeat("x", 10000)+"\n", make(chan struct{})
	r := newRig(t, RoundRobin, streams(event+"\n", func(req *http.Request) {
		<-req.Context().Done()
		close(cancelled)
	}))
	response := r.open(generate, "sesame", nil)
	if line, err := bufio.NewReader(response.Body).ReadString('\n'); line != event {
		t.Errorf("got %.20q with error %v", line, err)
	}
	response.Body.Close()
	<-cancelled
	r.door.Close()
	if p := r.replicas[0]; p.load != 0 || p.failed != 0 {
		t.Errorf("%d in flight and %d failed", p.load, p.failed)
	}
}

func TestAReplicaThatBreaksOffFailsItsRequest(t *testing.T) {
	die := func(*http.Request) { panic(http.ErrAbortHandler) }
	r := newRig(t, RoundRobin, streams("data: 1\n\ndata: {\"half", die), func(_ http.ResponseWriter, req *http.Request) { die(req) }, says("fine"))
	r.want(r.fetch(generate, nil), "200 data: 1\n\ndata: {\"error\":{\"message\":\"replica 0 stopped", "engine_unavailable\"}}\n\n")
	r.want(r.fetch(generate, nil), `503 {"error":{"message":"replica 1 stopped`)
	r.want(r.fetch(generate, nil), "200 fine")
}

func TestRequestsPassOverReplicasThatAreGone(t *testing.T) {
	r := newRig(t, Session, says("a"), says("b"), says("c"))
	turn := chat("", "s", "u")
	r.backends[0].Close() // before anyone says so
	r.want(r.fetch(generate, turn)+r.fetch(generate, turn)+r.fetch("POST /tokenize", nil)+r.fetch("GET /health", nil), "200 b200 b200 b200 ")
	r.Down(1)
	r.want(r.fetch(generate, turn)+r.fetch("GET /v1/models", nil), "200 c200 c")
	r.Down(2)
	r.want(r.fetch(generate, turn), "503 ", "no replica is running")
	r.want(r.fetch("GET /health", nil), "503 ")
}

func TestAWrongKeyReachesNoReplica(t *testing.T) {
	r := newRig(t, CacheAware, func(http.ResponseWriter, *http.Request) { t.Error("it did") })
	for _, route := range []string{generate, "POST /reset_prefix_cache", "GET /v1/models"} {
		response := r.open(route, "guess", nil)
		response.Body.Close()
		if response.StatusCode != http.StatusUnauthorized {
			t.Errorf("%s: status %d", route, response.StatusCode)
		}
	}
}

func TestResetNeedsEveryLiveReplicaAndForgets(t *testing.T) {
	r := newRig(t, CacheAware, says(`{"success":true}`), says(`{"success":false}`))
	r.fetch(generate, chat("", "s", "u"))
	r.want(r.fetch("POST /reset_prefix_cache", nil), `200 {"success":false}`)
	r.want(r.fetch(generate, chat("", "s", "u")), "false") // the second's turn, as the first no longer matches
	r.Down(1)
	r.want(r.fetch("POST /reset_prefix_cache", nil), `200 {"success":true}`)
}

func TestMetricsAreJoinedAndCountsOutliveAReplica(t *testing.T) {
	page := says("# TYPE n_total counter\nn_total{engine=\"0\"} 7\n# TYPE power gauge\npower{gpu=\"0\"} 3\n" +
		"# TYPE h histogram\nh_bucket{le=\"+Inf\"} 2\nh_sum 1\nh_count 2\n")
	r := newRig(t, RoundRobin, page, page)
	r.fetch(generate, nil)
	got := strings.TrimPrefix(r.fetch("GET /metrics", nil), "200 ")
	r.want(got, "n_total{engine=\"0\",replica=\"0\"} 7\nn_total{engine=\"0\",replica=\"1\"} 7\n", `power{gpu="1",replica="1"} 3`,
		`h_count{replica="1"} 2`, `tmbench:router_requests_total{policy="round-robin",replica="0"} 1`)
	parser := expfmt.NewTextParser(model.UTF8Validation)
	if _, err := parser.TextToMetricFamilies(strings.NewReader(got)); err != nil {
		t.Error(err)
	}
	r.Down(1)
	got = r.fetch("GET /metrics", nil)
	r.want(got, `n_total{engine="0",replica="1"} 7`, `tmbench:router_replica_up{policy="round-robin",replica="1"} 0`)
	if strings.Contains(got, `power{gpu="1"`) {
		t.Errorf("a dead replica has a gauge:\n%s", got)
	}
}
