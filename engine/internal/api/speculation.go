package api

import (
	"fmt"
	"io"

	"github.com/VictoriaMetrics/metrics"

	"github.com/tmbench/tmbench/engine/internal/scheduler"
)

// writeSpeculation writes nothing unless the engine speculates, as in vLLM.
func (m *meters) writeSpeculation(w io.Writer, s *scheduler.Scheduler, now scheduler.Speculated) {
	if s.Speculation.Tokens == 0 {
		return
	}
	metrics.WriteCounterUint64(w, m.series("vllm:spec_decode_num_drafts_total"), uint64(now.Drafts))
	metrics.WriteCounterUint64(w, m.series("vllm:spec_decode_num_draft_tokens_total"), uint64(now.Drafted))
	metrics.WriteCounterUint64(w, m.series("vllm:spec_decode_num_accepted_tokens_total"), uint64(now.Accepted))
	// The library would repeat the TYPE line for each position, which parsers refuse.
	const byPosition = "vllm:spec_decode_num_accepted_tokens_per_pos_total"
	metrics.WriteMetadataIfNeeded(w, byPosition, "counter")
	for position, accepted := range now.AcceptedAt {
		fmt.Fprintf(w, "%s{%s,position=\"%d\"} %d\n", byPosition, m.labels, position, accepted)
	}
}
