// Package api serves OpenAI's routes, Anthropic's Messages, and the routes that vLLM
// adds to them, in front of a scheduler.
//
// There is one way to generate. Each API translates its body into a chat request,
// and has a format that writes the reply.
package api

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"strings"
	"time"

	"github.com/tmbench/tmbench/engine/internal/backend"
	"github.com/tmbench/tmbench/engine/internal/conversation"
	"github.com/tmbench/tmbench/engine/internal/cuda/driver"
	"github.com/tmbench/tmbench/engine/internal/scheduler"
	"github.com/tmbench/tmbench/engine/internal/tokenizer"
	"github.com/tmbench/tmbench/engine/timing"
)

// clientTimeout is how long a client may take to send its body, or to accept a write.
const clientTimeout = 30 * time.Second

// Model is what the API serves.
type Model struct {
	Name        string
	Description string
	Random      bool // the weights are, so a reply may never end by itself
	Context     int  // the most tokens in a prompt and its reply
	Vocabulary  int  // a prompt's ids must be below it, or be Spelled by the tokenizer; 0 takes any
	Tokenizer   tokenizer.Codec
	KV          KV
	Scheduler   *scheduler.Scheduler
	GPU         *driver.Monitor // nil without one

	// Behind is nil unless times are simulated. It returns what their clock has lost.
	Behind func() time.Duration
	// SimulatedGPUs counts those of every process that serves with this one.
	SimulatedGPUs int
	// Replicas is how many a simulated router has to choose from, if there is one.
	Replicas int
	// Together, if not nil, gives the metrics the state of all replicas in place of Scheduler's.
	Together func() State
	// Setup decides the error of simulated times.
	Setup timing.Setup
}

// State is what the metrics say of one engine, or of several together.
type State struct {
	Stats      scheduler.Stats
	Speculated scheduler.Speculated
	Pool       backend.Pool
	// Held is the share of each engine's blocks that sequences hold, if there are several. A scraper counts engines by it.
	Held []float64
}

func (m Model) state() State {
	if m.Together != nil {
		return m.Together()
	}
	return State{Stats: m.Scheduler.Stats(), Speculated: m.Scheduler.Speculated(), Pool: m.Scheduler.Pool}
}

type server struct {
	Model
	key     string
	started time.Time
	meters  *meters
	stored  *conversation.Store
	intake  *Intake
}

type route struct {
	method string
	handle func(*server, http.ResponseWriter, *http.Request) *apiError
	public bool // probes and scrapers have no key
}

// A table stands in for http.ServeMux, whose 404 and 405 are not JSON.
var routes = map[string]route{
	"/health":                      {http.MethodGet, (*server).health, true},
	"/metrics":                     {http.MethodGet, (*server).metrics, true},
	"/v1/models":                   {http.MethodGet, (*server).models, false},
	"/v1/chat/completions":         {http.MethodPost, (*server).chat, false},
	"/v1/completions":              {http.MethodPost, (*server).completion, false},
	ResponsesPath:                  {http.MethodPost, (*server).responses, false},
	MessagesPath:                   {http.MethodPost, (*server).messages, false},
	MessagesPath + "/count_tokens": {http.MethodPost, (*server).countTokens, false},
	"/tokenize":                    {http.MethodPost, (*server).tokenize, false},
	"/reset_prefix_cache":          {http.MethodPost, (*server).resetCache, false},
}

// sameOrigin keeps a web page from using its visitor's engine, which often has no key.
var sameOrigin = http.NewCrossOriginProtection()

// Handler returns the handler of all routes. An empty key lets anyone in.
func Handler(m Model, key string) http.Handler {
	return &server{Model: m, key: key, started: time.Now(), meters: newMeters(m), stored: conversation.NewStore(storedBytes), intake: NewIntake(m.Scheduler.MaxBatch + m.Scheduler.MaxQueue)}
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Server", s.serverName())
	r = withTurn(r, s.intake)
	defer endTurn(r)
	route, err := s.find(w, r)
	if err == nil {
		err = route.handle(s, w, r)
	}
	if err != nil {
		err.write(w, r)
	}
}

func (s *server) find(w http.ResponseWriter, r *http.Request) (_ route, err *apiError) {
	route, ok := routes[r.URL.Path]
	switch {
	case !ok:
		err = failure(http.StatusNotFound, "unknown_url", "there is no route %s", r.URL.Path)
	case r.Method != route.method:
		w.Header().Set("Allow", route.method)
		err = failure(http.StatusMethodNotAllowed, "method_not_allowed", "%s takes %s, not %s", r.URL.Path, route.method, r.Method)
	case sameOrigin.Check(r) != nil:
		err = failure(http.StatusForbidden, "foreign_origin", "a web page of another origin may not post to this server")
	case !route.public && !s.authorized(r):
		w.Header().Set("WWW-Authenticate", "Bearer")
		err = failure(http.StatusUnauthorized, "invalid_api_key", "the API key is missing or wrong; send it as Authorization: Bearer KEY, or as x-api-key: KEY")
	}
	return route, err
}

func (s *server) authorized(r *http.Request) bool {
	if s.key == "" {
		return true
	}
	scheme, key, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	return strings.EqualFold(scheme, "Bearer") && s.isKey(key) || s.isKey(r.Header.Get("X-Api-Key"))
}

// isKey compares digests, so that its time shows not even the key's length.
func (s *server) isKey(key string) bool {
	got, want := sha256.Sum256([]byte(key)), sha256.Sum256([]byte(s.key))
	return subtle.ConstantTimeCompare(got[:], want[:]) == 1
}

func (*server) health(w http.ResponseWriter, _ *http.Request) *apiError {
	w.WriteHeader(http.StatusOK)
	return nil
}

func (s *server) models(w http.ResponseWriter, _ *http.Request) *apiError {
	model := map[string]any{
		"id":            s.Name,
		"object":        "model",
		"created":       s.started.Unix(),
		"owned_by":      "tmbench",
		"max_model_len": s.Context,
		"description":   s.Description,
		"simulated":     s.simulated(),
	}
	if s.Replicas > 1 {
		model["replicas"] = s.Replicas
	}
	if s.SimulatedGPUs > 0 {
		model["gpus"] = s.SimulatedGPUs
		model["timing_error"] = timing.ReportOn(s.Setup)
	}
	writeJSON(w, http.StatusOK, map[string]any{"object": "list", "data": []any{model}})
	return nil
}

func (s *server) chat(w http.ResponseWriter, r *http.Request) *apiError {
	req, failed := s.readRequest(w, r)
	if failed != nil {
		return failed
	}
	prompt, failed := s.chatPrompt(req)
	if failed != nil {
		return failed
	}
	return s.generate(w, r, req, prompt, s.newChatReply(req, chatDialect))
}

func (s *server) completion(w http.ResponseWriter, r *http.Request) *apiError {
	req, failed := s.readRequest(w, r)
	if failed != nil {
		return failed
	}
	prompt, failed := s.textPrompt(req)
	if failed != nil {
		return failed
	}
	if req.choice.Forced {
		return invalid("tool_choice cannot force a call here; use /v1/chat/completions")
	}
	req.Tools = nil // this route has no place for a call
	req.defaultMaxTokens = completionMaxTokens
	return s.generate(w, r, req, prompt, s.newChatReply(req, completionDialect))
}

// tokenize answers with the prompt that either of the other two would run.
func (s *server) tokenize(w http.ResponseWriter, r *http.Request) *apiError {
	req, failed := s.readRequest(w, r)
	if failed != nil {
		return failed
	}
	req.countOnly = true
	prompt := s.textPrompt
	if req.Messages != nil {
		prompt = s.chatPrompt
	}
	tokens, failed := prompt(req)
	if failed != nil {
		return failed
	}
	s.writeTokens(w, tokens)
	return nil
}

func (s *server) resetCache(w http.ResponseWriter, _ *http.Request) *apiError {
	writeJSON(w, http.StatusOK, map[string]bool{"success": s.Scheduler.ResetCache()})
	return nil
}
