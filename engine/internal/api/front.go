package api

import "net/http"

// A Front is the API's door, for a server that passes requests on: it admits,
// reads and refuses them as an engine would.
type Front struct{ Key string }

// Admit reports whether the route, the method and the key are right. If not, it
// has answered.
func (f Front) Admit(w http.ResponseWriter, r *http.Request) bool {
	_, failed := (&server{key: f.Key}).find(w, r)
	if failed != nil {
		failed.write(w, r)
	}
	return failed == nil
}

// Body returns the request's body, which counts against the intake until release is
// called. Or else it answers, and reports false.
func (Front) Body(w http.ResponseWriter, r *http.Request, intake *Intake) (body []byte, release func(), ok bool) {
	t := &turn{intake: intake}
	body, failed := t.read(w, r)
	if failed != nil {
		t.end()
		failed.write(w, r)
	}
	return body, t.end, failed == nil
}

// Fail answers that err kept the request from being served.
func (Front) Fail(w http.ResponseWriter, r *http.Request, err error) { unavailable(err).write(w, r) }

// FailStream ends a stream of events of which so many have been sent.
func (Front) FailStream(w http.ResponseWriter, r *http.Request, sent int, err error) {
	unavailable(err).endStream(&events{w: w, sent: sent}, r)
}

// Send passes on a piece of a reply at once, and gives up on a client that does
// not take it.
func (Front) Send(w http.ResponseWriter, piece []byte) error {
	limitWait(w)
	if _, err := w.Write(piece); err != nil {
		return err
	}
	return http.NewResponseController(w).Flush()
}

// Authorized reports whether the request has the key, whatever its route.
func (f Front) Authorized(r *http.Request) bool { return (&server{key: f.Key}).authorized(r) }
