package router

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

// scrapeTimeout is how long one replica may hold up the page of all.
const scrapeTimeout = 2 * time.Second

type families = map[string]*dto.MetricFamily

// lastPage is a replica's metrics as last read.
type lastPage struct {
	mu       sync.Mutex // held while reading, so that no older page replaces a newer
	families families
}

// read returns a replica's series. One that does not answer keeps its last counts
// and loses its gauges: a sum that fell would be taken for a restart.
func (r *Router) read(req *http.Request, p *replica, up bool) families {
	ctx, cancel := context.WithTimeout(req.Context(), scrapeTimeout) // the wait for another scrape counts
	defer cancel()
	p.page.mu.Lock()
	defer p.page.mu.Unlock()
	if up {
		if fresh, err := r.fetch(ctx, req, p); err == nil {
			p.page.families = fresh
			return fresh
		}
	}
	counts := maps.Clone(p.page.families)
	maps.DeleteFunc(counts, func(_ string, f *dto.MetricFamily) bool { return f.GetType() == dto.MetricType_GAUGE })
	return counts
}

func (r *Router) fetch(ctx context.Context, req *http.Request, p *replica) (families, error) {
	response, err := r.ask(ctx, req, nil, p)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	parser := expfmt.NewTextParser(model.UTF8Validation)
	page, err := parser.TextToMetricFamilies(response.Body)
	index := strconv.Itoa(p.index)
	for _, f := range page {
		for _, m := range f.Metric {
			for _, label := range m.Label {
				if label.GetName() == "gpu" { // each replica sees its own as the first
					label.Value = &index
				}
			}
			m.Label = append(m.Label, &dto.LabelPair{Name: new("replica"), Value: &index})
		}
	}
	return page, err
}

// metrics joins the replicas' pages family by family, as the format demands.
func (r *Router) metrics(w http.ResponseWriter, req *http.Request) {
	pages, live := make([]families, len(r.replicas)), r.live()
	var all sync.WaitGroup
	for i, p := range r.replicas {
		all.Go(func() { pages[i] = r.read(req, p, slices.Contains(live, p)) })
	}
	all.Wait()
	joined := families{}
	for _, page := range pages {
		for name, f := range page {
			if joined[name] == nil {
				joined[name] = &dto.MetricFamily{Name: f.Name, Type: f.Type}
			}
			joined[name].Metric = append(joined[name].Metric, f.Metric...)
		}
	}
	var text bytes.Buffer
	for _, name := range slices.Sorted(maps.Keys(joined)) {
		_, _ = expfmt.MetricFamilyToText(&text, joined[name]) // it was parsed, and a buffer takes all
	}
	r.writeOwn(&text)
	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	_ = r.front.Send(w, text.Bytes())
}

func (r *Router) writeOwn(w io.Writer) {
	r.mu.Lock()
	defer r.mu.Unlock()
	family := func(name, kind string, value func(*replica) int) {
		fmt.Fprintf(w, "# TYPE tmbench:router_%s %s\n", name, kind)
		for _, p := range r.replicas {
			fmt.Fprintf(w, "tmbench:router_%s{policy=%q,replica=\"%d\"} %d\n", name, r.name, p.index, value(p))
		}
	}
	family("replica_up", "gauge", func(p *replica) int { return map[bool]int{true: 1}[p.up()] })
	family("requests_in_flight", "gauge", func(p *replica) int { return p.load })
	family("requests_total", "counter", func(p *replica) int { return p.requests })
	family("failed_requests_total", "counter", func(p *replica) int { return p.failed })
	family("retried_requests_total", "counter", func(p *replica) int { return p.retried })
}
