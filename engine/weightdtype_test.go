package engine_test

import (
	"strings"
	"testing"

	"github.com/tmbench/tmbench/engine"
)

func TestQuantisedWeightsReplyAlikeColdOrCached(t *testing.T) {
	for _, dtype := range []string{"int8", "int4"} {
		s := start(t, func(s *engine.Settings) { s.WeightDtype = dtype })
		cold, _ := s.complete(words(1, 100), 8)
		if warm, cached := s.complete(words(1, 100), 8); warm != cold || cached != 96 {
			t.Errorf("%s: %q cold, and %q with %d tokens cached", dtype, cold, warm, cached)
		}
	}
}

func TestQuantisedWeightsRunOnlyOnTheCPU(t *testing.T) {
	const why = "--weight-dtype int4 has no CUDA kernels"
	e, said, err := startOn(t, interpreter(300), nil, func(s *engine.Settings) { s.WeightDtype = "int4" })
	if err != nil {
		t.Fatal(err)
	}
	defer e.Close()
	if line := e.String(); !strings.Contains(line, "quantised to int4") || !strings.Contains(line, "on the CPU") || said != "using the CPU: "+why+"\n" {
		t.Errorf("the engine is %q, and said %q", line, said)
	}
	_, _, err = startOn(t, interpreter(300), nil, func(s *engine.Settings) { s.WeightDtype, s.Backend = "int4", "cuda" })
	if err == nil || !strings.Contains(err.Error(), why) {
		t.Errorf("under --backend cuda the error is %v", err)
	}
	_, _, err = startOn(t, nil, nil, func(s *engine.Settings) { s.WeightDtype = "fp8" })
	if err == nil || !strings.Contains(err.Error(), "must be int8 or int4") {
		t.Errorf("for fp8 the error is %v", err)
	}
}
