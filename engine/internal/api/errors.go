package api

import (
	"encoding/json"
	"fmt"
	"net/http"
)

// apiError is OpenAI's error object, with the status that it is sent under.
type apiError struct {
	status  int
	Message string `json:"message"`
	Type    string `json:"type"`
	Code    string `json:"code"`
}

type errorBody struct {
	Error *apiError `json:"error"`
}

func failure(status int, code, format string, args ...any) *apiError {
	kind := "invalid_request_error"
	if status >= http.StatusInternalServerError {
		kind = "server_error"
	}
	return &apiError{status: status, Message: fmt.Sprintf(format, args...), Type: kind, Code: code}
}

func invalid(format string, args ...any) *apiError {
	return failure(http.StatusBadRequest, "invalid_value", format, args...)
}

func unavailable(err error) *apiError {
	return failure(http.StatusServiceUnavailable, "engine_unavailable", "%v", err)
}

func (e *apiError) write(w http.ResponseWriter) { writeJSON(w, e.status, errorBody{e}) }

func writeJSON(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // it fails only when no one is left to tell
}
