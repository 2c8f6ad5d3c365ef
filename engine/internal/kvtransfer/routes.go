package kvtransfer

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/tmbench/tmbench/engine/internal/api"
)

// scrapeTimeout is how long the prefill process may hold up the page of metrics. It is
// under what a router allows for the whole page.
const scrapeTimeout = time.Second

// Wrap extends an engine's metrics and its reset to the prefill process.
func (d *Decode) Wrap(routes http.Handler) http.Handler {
	front := api.Front{Key: d.side.Key}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path != "/metrics" && r.URL.Path != "/reset_prefix_cache":
			routes.ServeHTTP(w, r)
		case !front.Admit(w, r):
		case r.URL.Path == "/metrics":
			prefill := d.readPrefill(r.Context())
			routes.ServeHTTP(w, r)
			d.writeTraffic(w)
			writePrefill(w, prefill)
		case d.resetPrefill(r.Context()):
			routes.ServeHTTP(w, r)
		default:
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprintln(w, `{"success":false}`)
		}
	})
}

// resetPrefill fails while the process hangs, since it would come back with its cache.
func (d *Decode) resetPrefill(ctx context.Context) bool {
	if !d.up() {
		return d.down.Load()
	}
	ctx, release := d.monitor.Guard(ctx)
	defer release()
	response, err := d.call(ctx, http.MethodPost, "/reset_prefix_cache", http.Header{})
	if err != nil {
		return false
	}
	defer response.Body.Close()
	var answer struct{ Success bool }
	return json.NewDecoder(response.Body).Decode(&answer) == nil && answer.Success
}

func (d *Decode) writeTraffic(w io.Writer) {
	each := func(unit string, value func(*traffic) any) {
		name := "tmbench:kv_transfer_" + unit + "_total"
		fmt.Fprintf(w, "# TYPE %s counter\n%[1]s{to=\"decode\"} %v\n%[1]s{to=\"prefill\"} %[3]v\n", name, value(&d.received), value(&d.sent))
	}
	each("blocks", func(t *traffic) any { return t.blocks.Load() })
	each("bytes", func(t *traffic) any { return t.bytes.Load() })
	each("seconds", func(t *traffic) any { return time.Duration(t.nanoseconds.Load()).Seconds() })
	one := func(name, kind string, value int64) { fmt.Fprintf(w, "# TYPE %s %s\n%[1]s %[3]d\n", name, kind, value) }
	one("tmbench:kv_transfer_failures_total", "counter", d.failed.Load())
	one("tmbench:decode_own_prefills_total", "counter", d.local.Load())
	one("tmbench:prefill_up", "gauge", map[bool]int64{true: 1}[d.up()])
}

// Behind returns what the prefill process's simulated clock had lost when its
// metrics were last read.
func (d *Decode) Behind() time.Duration { return time.Duration(d.behind.Load()) }

// readPrefill returns nil if the other process does not answer.
func (d *Decode) readPrefill(ctx context.Context) map[string]*dto.MetricFamily {
	if !d.up() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, scrapeTimeout)
	defer cancel()
	response, err := d.call(ctx, http.MethodGet, "/metrics", http.Header{})
	if err != nil {
		return nil
	}
	defer response.Body.Close()
	parser := expfmt.NewTextParser(model.UTF8Validation)
	page, err := parser.TextToMetricFamilies(response.Body)
	if err != nil {
		return nil
	}
	for _, m := range page["tmbench:sim_behind_seconds_total"].GetMetric() {
		lost := int64(m.GetCounter().GetValue() * float64(time.Second))
		d.behind.Store(max(lost, d.behind.Load()))
	}
	return page
}

// writePrefill gives the other process's series names of their own. Under the same
// names a scraper would count every prompt twice.
func writePrefill(w io.Writer, page map[string]*dto.MetricFamily) {
	for _, name := range slices.Sorted(maps.Keys(page)) {
		f := page[name]
		short := name[strings.LastIndex(name, ":")+1:]
		// These describe replies, of which it sends none.
		if f.GetType() == dto.MetricType_HISTOGRAM || short == "request_success_total" || short == "generation_tokens_total" {
			continue
		}
		f.Name, f.Help = new("tmbench:prefill_"+short), nil
		_, _ = expfmt.MetricFamilyToText(w, f) // it fails only when no one is left to tell
	}
}
