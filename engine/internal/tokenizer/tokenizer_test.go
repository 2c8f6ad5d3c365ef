package tokenizer

import (
	"encoding/json"
	"flag"
	"slices"
	"strings"
	"testing"

	openai "github.com/sashabaranov/go-openai"
	"pgregory.net/rapid"

	"github.com/tmbench/tmbench/engine/internal/backend"
)

// Every run tries the same cases, unless -rapid.seed asks for others.
func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.checks", "500")
	m.Run()
}

var anyText = rapid.OneOf(
	rapid.String(),
	rapid.StringMatching(`( {0,9}|\n|the|[a-z]{1,30}|[A-Z]{1,14}|[0-9]{1,9}|[{}".,]{1,9}|é){0,12}`),
	rapid.Map(rapid.SliceOf(rapid.Byte()), func(b []byte) string { return string(b) }),
)

var anyReply = rapid.SliceOfN(rapid.Map(rapid.IntRange(1, Vocabulary-1), func(id int) backend.Token { return backend.Token(id) }), 1, 8)

func (t *Tokenizer) decode(tokens []backend.Token) string {
	var text strings.Builder
	for _, token := range tokens {
		text.WriteString(t.Text(token))
	}
	return text.String()
}

// Decoding undoes encoding, so two texts can never have the same ids.
func TestTextRoundTrips(t *testing.T) {
	tok := New()
	rapid.Check(t, func(t *rapid.T) {
		text := anyText.Draw(t, "text")
		tokens := tok.Append(nil, text)
		if got := tok.decode(tokens); got != text {
			t.Fatalf("decoded to %q", got)
		}
		if slices.ContainsFunc(tokens, func(token backend.Token) bool { return tok.Text(token) == "" }) {
			t.Fatalf("%x holds a marker", tokens)
		}
	})
}

func TestEveryReplyWordEncodesToItsID(t *testing.T) {
	tok := New()
	if len(tok.replies) != Vocabulary {
		t.Fatalf("%d tokens in the vocabulary, want %d", len(tok.replies), Vocabulary)
	}
	for id := EOS + 1; id < Vocabulary; id++ {
		if got := tok.Append(nil, tok.Text(id)); !slices.Equal(got, []backend.Token{id}) {
			t.Errorf("token %d, %q, encodes to %v", id, tok.Text(id), got)
		}
	}
}

func TestPieces(t *testing.T) {
	tok := New()
	for _, want := range []string{
		"The| cache| holds| 2048| tokens|,| doesn|'|t| it|?",
		"func| parse|Header|(|r| *|HTTP|.|Request|)| {|\n\t|return| nil",
		"internationa|lisation|  | x",
	} {
		var pieces []string
		for _, token := range tok.Append(nil, strings.ReplaceAll(want, "|", "")) {
			pieces = append(pieces, tok.Text(token))
		}
		if got := strings.Join(pieces, "|"); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestPromptAndReplyOpenTheNextCompletion(t *testing.T) {
	tok := New()
	rapid.Check(t, func(t *rapid.T) {
		prompt, reply := anyText.Draw(t, "prompt"), anyReply.Draw(t, "reply")
		more := rapid.SampledFrom([]string{" ", "\n", ".", "User"}).Draw(t, "joint") + anyText.Draw(t, "more")
		want, got := append(tok.Completion(prompt), reply...), tok.Completion(prompt+tok.decode(reply)+more)
		if !slices.Equal(got[:len(want)], want) {
			t.Fatalf("%x does not start with %x", got, want)
		}
	})
}

func TestPromptAndReplyOpenTheNextTurn(t *testing.T) {
	tok := New()
	rapid.Check(t, func(t *rapid.T) {
		tools := slices.Repeat([]json.RawMessage{[]byte(`{"type": "function"}`)}, rapid.IntRange(0, 2).Draw(t, "tools"))
		messages := []openai.ChatCompletionMessage{{Role: rapid.SampledFrom([]string{"system", "user"}).Draw(t, "role"), Content: anyText.Draw(t, "opening")}}
		var want []backend.Token
		for range 3 {
			got, err := tok.Chat(Chat{Messages: messages, Tools: tools})
			if err != nil || !slices.Equal(got[:len(want)], want) {
				t.Fatalf("%x does not start with %x (error %v)", got, want, err)
			}
			reply := anyReply.Draw(t, "reply")
			want = slices.Concat(got, reply)
			messages = append(messages,
				openai.ChatCompletionMessage{Role: "assistant", Content: tok.decode(reply), ToolCalls: make([]openai.ToolCall, len(tools))},
				openai.ChatCompletionMessage{Role: "tool", ToolCallID: "call", Content: anyText.Draw(t, "result")})
		}
	})
}

func TestChatRendersAllText(t *testing.T) {
	tok := New()
	tokens, err := tok.Chat(Chat{Messages: []openai.ChatCompletionMessage{
		{Role: "system", Content: "rules;"},
		{Role: "user", Name: "name;", MultiContent: []openai.ChatMessagePart{{Type: "text", Text: "question;"}}},
		{Role: "assistant", ToolCalls: []openai.ToolCall{{ID: "id;", Function: openai.FunctionCall{Name: "read;", Arguments: "args;"}}}},
		{Role: "tool", Content: "result;", ToolCallID: "id;"},
	}, Tools: []json.RawMessage{[]byte(`{ "a": 1 }`)}})
	const want = `rules;{"a":1}question;name;read;args;id;result;id;`
	if got := tok.decode(tokens); err != nil || got != want {
		t.Errorf("got %q and error %v, want %q", got, err, want)
	}
}
