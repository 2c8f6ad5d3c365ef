// Package api serves the OpenAI routes in front of a scheduler.
package api

import (
	"net/http"
	"time"

	"github.com/tmbench/tmbench/engine/internal/scheduler"
	"github.com/tmbench/tmbench/engine/internal/tokenizer"
)

// Model is what the API serves.
type Model struct {
	Name        string
	Description string
	Context     int // the most tokens in a prompt and its reply
	Tokenizer   *tokenizer.Tokenizer
	Scheduler   *scheduler.Scheduler
}

type server struct {
	Model
	started time.Time
}

type route struct {
	method string
	handle func(*server, http.ResponseWriter, *http.Request) *apiError
}

// A table stands in for http.ServeMux, whose 404 and 405 are not JSON.
var routes = map[string]route{
	"/health":              {http.MethodGet, (*server).health},
	"/v1/models":           {http.MethodGet, (*server).models},
	"/v1/chat/completions": {http.MethodPost, (*server).chat},
	"/v1/completions":      {http.MethodPost, (*server).completion},
}

// Handler returns the handler of all routes.
func Handler(m Model) http.Handler { return &server{Model: m, started: time.Now()} }

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var err *apiError
	switch route, ok := routes[r.URL.Path]; {
	case !ok:
		err = failure(http.StatusNotFound, "unknown_url", "there is no route %s", r.URL.Path)
	case r.Method != route.method:
		w.Header().Set("Allow", route.method)
		err = failure(http.StatusMethodNotAllowed, "method_not_allowed", "%s takes %s, not %s", r.URL.Path, route.method, r.Method)
	default:
		err = route.handle(s, w, r)
	}
	if err != nil {
		err.write(w)
	}
}

func (*server) health(w http.ResponseWriter, _ *http.Request) *apiError {
	w.WriteHeader(http.StatusOK)
	return nil
}

func (s *server) models(w http.ResponseWriter, _ *http.Request) *apiError {
	writeJSON(w, http.StatusOK, map[string]any{
		"object": "list",
		"data": []map[string]any{{
			"id":            s.Name,
			"object":        "model",
			"created":       s.started.Unix(),
			"owned_by":      "tmbench",
			"max_model_len": s.Context,
			"description":   s.Description,
		}},
	})
	return nil
}

func (s *server) chat(w http.ResponseWriter, r *http.Request) *apiError {
	req, failed := s.readRequest(w, r)
	if failed != nil {
		return failed
	}
	prompt, err := s.Tokenizer.Chat(req.Messages, req.Tools)
	if err != nil {
		return invalid("%v", err)
	}
	return s.generate(w, r, req, prompt, chatDialect)
}

func (s *server) completion(w http.ResponseWriter, r *http.Request) *apiError {
	req, failed := s.readRequest(w, r)
	if failed != nil {
		return failed
	}
	text, failed := req.promptText()
	if failed != nil {
		return failed
	}
	return s.generate(w, r, req, s.Tokenizer.Completion(text), completionDialect)
}
