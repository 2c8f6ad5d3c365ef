package api

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/tmbench/tmbench/engine/internal/backend"
	"github.com/tmbench/tmbench/engine/internal/tokenizer"
)

// slowTokenizer holds a long text until resume is closed.
type slowTokenizer struct {
	parrot
	entered chan int
	resume  chan struct{}
}

func (s slowTokenizer) Encode(text string, _ bool) []int {
	if len(text) > smallBodyBytes {
		s.entered <- len(text)
		<-s.resume
	}
	return []int{1}
}

func postText(handler http.Handler, path, body string, header ...string) int {
	r, w := httptest.NewRequest(http.MethodPost, path, strings.NewReader(body)), httptest.NewRecorder()
	for i := 0; i < len(header); i += 2 {
		r.Header.Set(header[i], header[i+1])
	}
	handler.ServeHTTP(w, r)
	return w.Code
}

func TestLargeBodiesAreTokenizedAFewAtATime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const clients = 20
		slow := slowTokenizer{entered: make(chan int, clients), resume: make(chan struct{})}
		_, scheduler := parrot{}.serve(t)
		handler := Handler(Model{Context: 1024, Tokenizer: tokenizer.Pretrained(slow), Scheduler: scheduler}, "")
		large := `{"prompt":"` + strings.Repeat("a", 1<<20) + `"}`
		var all sync.WaitGroup
		for i := range clients {
			path := "/tokenize"
			if i < 3 { // these fit the scheduler's batch, and give their turns back before they generate
				path = "/v1/completions"
			}
			all.Go(func() {
				if status := postText(handler, path, large); status != http.StatusOK {
					t.Errorf("a large body got %d", status)
				}
			})
		}
		synctest.Wait()
		if got, want := len(slow.entered), parsingBytes/len(large); got != want {
			t.Errorf("%d are being tokenized, want %d", got, want)
		}
		if status := postText(handler, "/v1/completions", `{"prompt":"`+strings.Repeat("a", 2*tinyBodyBytes)+`"}`); status != http.StatusOK {
			t.Errorf("meanwhile a small body got %d", status)
		}
		close(slow.resume)
		all.Wait()
		if lane := handler.(*server).intake.large; !lane.reading.TryAcquire(readingBytes) || !lane.parsing.TryAcquire(parsingBytes) {
			t.Error("a turn was not given back")
		}
	})
}

func TestOnlySoManyBodiesWaitUnread(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const extra = 3
		handler, _ := parrot{}.serve(t)
		reading := handler.(*server).intake.small.reading
		if !reading.TryAcquire(readingBytes) {
			t.Fatal("the lane is not empty")
		}
		body, statuses := `{"prompt":"`+strings.Repeat("a", tinyBodyBytes)+`"}`, make(chan int, leastPlaces+extra)
		for range cap(statuses) {
			go func() { statuses <- postText(handler, "/tokenize", body) }()
		}
		synctest.Wait()
		if len(statuses) != extra {
			t.Errorf("%d were answered at once, want %d", len(statuses), extra)
		}
		reading.Release(readingBytes)
		got := map[int]int{}
		for range cap(statuses) {
			got[<-statuses]++
		}
		if got[http.StatusTooManyRequests] != extra || got[http.StatusOK] != leastPlaces {
			t.Errorf("the statuses are %v", got)
		}
		if status := postText(handler, "/tokenize", body); status != http.StatusOK {
			t.Errorf("afterwards one got %d", status)
		}
	})
}

func TestABodyOfTooManyValuesIsRefusedUnparsed(t *testing.T) {
	handler, _ := parrot{}.serve(t)
	for _, value := range []string{"{}", "null", "1"} {
		many := "[" + strings.Repeat(value+",", maxValues) + value + "]"
		if got := postText(handler, "/v1/chat/completions", `{"messages":`+many+`}`); got != http.StatusRequestEntityTooLarge {
			t.Errorf("messages of %s got %d", value, got)
		}
		if got := postText(handler, "/v1/completions", `{"prompt":"a","user":"\"`+many+`"}`); got != http.StatusOK {
			t.Errorf("the same inside a string got %d", got)
		}
	}
	if got := postText(handler, "/tokenize", `{"prompt":[`+strings.Repeat("1,", 2*maxValues)+`1]}`); got != http.StatusOK {
		t.Errorf("token ids got %d", got)
	}
}

// countingTokenizer notes the longest prompt that it has made.
type countingTokenizer struct {
	tokenizer.Codec
	longest *int
}

func (c countingTokenizer) UpTo(most int) tokenizer.Codec {
	return countingTokenizer{c.Codec.UpTo(most), c.longest}
}

func (c countingTokenizer) Completion(text string) []backend.Token {
	tokens := c.Codec.Completion(text)
	*c.longest = max(*c.longest, len(tokens))
	return tokens
}

func (c countingTokenizer) Chat(chat tokenizer.Chat) ([]backend.Token, error) {
	tokens, err := c.Codec.Chat(chat)
	*c.longest = max(*c.longest, len(tokens))
	return tokens, err
}

func TestAPromptThatCannotFitIsTokenizedWholeOnlyToCountIt(t *testing.T) {
	const context = 100
	_, scheduler := parrot{}.serve(t)
	counter := countingTokenizer{tokenizer.New(), new(int)}
	handler := Handler(Model{Context: context, Tokenizer: counter, Scheduler: scheduler}, "")
	words := func(n int) string { return `"` + strings.Repeat(" abcdefghijkl", n) + `"` } // the longest token that there is
	chat := `"messages":[{"role":"user","content":` + words(9000) + `}]`
	for _, c := range []struct {
		path, fields, want string
		most               int
	}{
		{"/v1/completions", `"prompt":` + words(98), `"prompt_tokens":99`, 99},
		{"/v1/completions", `"prompt":` + words(150), "needs 152: 151 in the prompt", 151},
		{"/v1/completions", `"prompt":` + words(9000), "is 100 tokens, but the prompt has over 400", 410},
		{"/v1/chat/completions", chat, "context_length_exceeded", 410},
		{MessagesPath, chat, "the prompt has over 400", 410},
		{ResponsesPath, `"input":` + words(9000), "the prompt has over 400", 410},
		{"/tokenize", chat, `"count":9003`, 9003},
		{"/tokenize", `"prompt":"` + strings.Repeat("a1", mostCounted) + `"`, "request_too_large", mostCounted + 1},
		{MessagesPath + "/count_tokens", chat, `"input_tokens":9003`, 9003},
	} {
		*counter.longest = 0
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequest(http.MethodPost, c.path, strings.NewReader(`{"max_tokens":1,`+c.fields+`}`)))
		if got := w.Body.String(); !strings.Contains(got, c.want) || !json.Valid(w.Body.Bytes()) || *counter.longest > c.most {
			t.Errorf("%s made %d tokens and answered %.200s; want at most %d and %q", c.path, *counter.longest, got, c.most, c.want)
		}
	}
}

func TestAForeignPageMayNotPost(t *testing.T) {
	handler, _ := parrot{}.serve(t)
	for _, c := range []struct {
		header []string
		want   int
	}{
		{nil, http.StatusOK},
		{[]string{"Origin", "http://example.com"}, http.StatusOK}, // httptest's own host
		{[]string{"Origin", "https://other.example"}, http.StatusForbidden},
		{[]string{"Sec-Fetch-Site", "cross-site"}, http.StatusForbidden},
	} {
		for _, path := range []string{"/reset_prefix_cache", "/v1/completions"} {
			if got := postText(handler, path, `{"prompt":"a"}`, c.header...); got != c.want {
				t.Errorf("%s with %q got %d, want %d", path, c.header, got, c.want)
			}
		}
	}
}
