//go:build unix

package main

import (
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"
)

// A stream that would run for hours holds the only place in the batch, so the
// second request is unanswered for as long as the test likes.
func TestServeDrainsOnlyOnSIGTERM(t *testing.T) {
	t.Parallel()
	const done, cut = "data: [DONE]\n\n", `"engine_unavailable"}}` + "\n\n"
	for name, c := range map[string]struct {
		flag   string
		signal os.Signal
		ending string
	}{
		"drained":     {"--drain=1h", syscall.SIGTERM, done},
		"out of time": {"--drain=1ms", syscall.SIGTERM, cut},
		"interrupted": {"--drain=1h", os.Interrupt, cut},
		"bundled":     {"--exit-with-stdin", syscall.SIGTERM, cut},
	} {
		t.Run(name, func(t *testing.T) {
			p := prepare(t, "tmbench", "serve", "--port=0", "--threads=1", "--max-batch=1", "--context=1000000", "--drain=1h", c.flag)
			_, err := p.StdinPipe()
			must(t, err)
			url := p.start().prints(&p.stdout, listening)
			stream := func(tokens string) io.ReadCloser {
				response, err := http.Post(url+"/v1/completions", "application/json",
					strings.NewReader(`{"prompt": "a", "ignore_eos": true, "stream": true, "max_tokens": `+tokens+`}`))
				must(t, err)
				return response.Body
			}
			first, second := stream("999000"), stream("3")
			defer first.Close()
			defer second.Close()

			p.signal(c.signal)
			if c.ending == done {
				p.until("a closed port", func() bool {
					conn, err := net.Dial("tcp", strings.TrimPrefix(url, "http://"))
					if err == nil {
						conn.Close()
					}
					return err != nil
				})
				first.Close()
			}
			if got, err := io.ReadAll(second); !strings.HasSuffix(string(got), c.ending) {
				t.Errorf("the stream is %q, with error %v", got, err)
			}
			p.exits(0)
		})
	}
}
