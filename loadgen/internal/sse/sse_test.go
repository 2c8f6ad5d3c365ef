package sse

import (
	"errors"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// parse feeds stream in pieces of 1 to most bytes, and returns name=data for each event.
func parse(stream string, seed uint64, most int) (events []string, err error) {
	var p Parser
	random := rand.New(rand.NewPCG(seed, 0))
	for len(stream) > 0 && err == nil {
		n := min(len(stream), 1+random.IntN(most))
		piece := []byte(stream[:n])
		err = p.Feed(piece, func(e Event) error {
			events = append(events, string(e.Name)+"="+string(e.Data))
			return nil
		})
		clear(piece) // the caller uses its buffer again
		stream = stream[n:]
	}
	return events, err
}

var lineEnd = regexp.MustCompile("\r\n|\r|\n")

// plainly follows the rules with the whole stream in hand.
func plainly(stream string) (events []string) {
	lines := lineEnd.Split(strings.TrimPrefix(stream, "\uFEFF"), -1)
	name, data := "", []string(nil)
	for _, line := range lines[:len(lines)-1] {
		key, value, _ := strings.Cut(line, ":")
		value = strings.TrimPrefix(value, " ")
		switch {
		case line == "":
			if data != nil {
				events = append(events, name+"="+strings.Join(data, "\n"))
			}
			name, data = "", nil
		case key == "data":
			data = append(data, value)
		case key == "event":
			name = value
		case key == "error":
			events = append(events, "error="+value)
		}
	}
	return events
}

var streams = map[string][]string{
	"data: a\n\ndata:b\r\n\r\ndata:  c\r\r": {"=a", "=b", "= c"},
	"\uFEFFdata: a\n\n\uFEFFdata: b\n\n":    {"=a"},
	"data: a\n: note\nid: 1\ndata\n\n":      {"=a\n"},
	"event: x\ndata: a:b\n\ndata: c\n\n":    {"x=a:b", "=c"},
	"event: x\n\ndata:\n\n":                 {"="},
	"error: bad\n":                          {"error=bad"},
	"data: unfinished\n":                    nil,
}

func TestRules(t *testing.T) {
	for stream, want := range streams {
		for _, most := range []int{1, 1 << 20} {
			if got, err := parse(stream, 1, most); err != nil || !slices.Equal(got, want) {
				t.Errorf("%q gives %q and %v, want %q", stream, got, err, want)
			}
		}
	}
}

func TestLimit(t *testing.T) {
	for name, test := range map[string]struct {
		stream string
		want   error
	}{
		"a line at the limit": {"data:" + strings.Repeat("x", MaxBytes-5) + "\n\n", nil},
		"a line with no end":  {strings.Repeat("x", MaxBytes+1), ErrTooLarge},
		"many lines":          {strings.Repeat("data:"+strings.Repeat("x", 1024)+"\n", MaxBytes/1024), ErrTooLarge},
	} {
		if _, err := parse(test.stream, 1, 1<<16); !errors.Is(err, test.want) {
			t.Errorf("%s gives %v, want %v", name, err, test.want)
		}
	}
}

func checkSplits(t *testing.T, stream string, seed uint64) {
	want := plainly(stream)
	for _, most := range []int{1, 7, 1 << 20} {
		if got, err := parse(stream, seed, most); err != nil || !slices.Equal(got, want) {
			t.Fatalf("%q in pieces of up to %d gives %q and %v, want %q", stream, most, got, err, want)
		}
	}
}

func TestRandomStreams(t *testing.T) {
	words := []string{"data", "data:", "event:", "error:", ":", " ", "x", "\n", "\n\n", "\r", "\r\n", "\uFEFF", "\xEF"}
	random := rand.New(rand.NewPCG(1, 1))
	for seed := range uint64(3000) {
		var stream strings.Builder
		for range random.IntN(20) {
			stream.WriteString(words[random.IntN(len(words))])
		}
		checkSplits(t, stream.String(), seed)
	}
}

func FuzzFeed(f *testing.F) {
	for stream := range streams {
		f.Add(stream, uint64(1))
	}
	f.Fuzz(checkSplits)
}
