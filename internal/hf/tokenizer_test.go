package hf

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
)

// kinds are the folders that internal/dev/tools/tokenizer_reference.py writes in testdata.
var kinds = []string{"smollm", "llama3", "qwen", "mistral", "legacy", "pattern"}

func readJSON(t testing.TB, to any, path ...string) {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	if err == nil {
		err = json.Unmarshal(data, to)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func load(t testing.TB, kind string) *Tokenizer {
	t.Helper()
	tokenizer, err := LoadTokenizer(filepath.Join("testdata", kind))
	if err != nil {
		t.Fatal(err)
	}
	return tokenizer
}

func decode(tokenizer *Tokenizer, ids []int) string {
	var text []byte
	for _, id := range ids {
		text = append(text, tokenizer.Bytes(id)...)
	}
	return string(text)
}

func TestAgainstThePythonPackages(t *testing.T) {
	var cases struct {
		Texts []string
		Chats []struct{ Messages, Tools, Kwargs json.RawMessage }
	}
	readJSON(t, &cases, "testdata", "cases.json")
	for _, kind := range kinds {
		t.Run(kind, func(t *testing.T) {
			var want struct {
				Size  int
				Texts []struct {
					IDs, Special []int
					Text         string
				}
				Prompts []*string // nil where the template refuses
			}
			readJSON(t, &want, "testdata", kind, "expected.json")
			tokenizer := load(t, kind)
			if tokenizer.Size() != want.Size || tokenizer.Bytes(-1) != nil || tokenizer.Bytes(want.Size) != nil {
				t.Errorf("size %d, want %d and no text outside it", tokenizer.Size(), want.Size)
			}
			// All at once, for the race detector.
			var all sync.WaitGroup
			defer all.Wait()
			for i, text := range cases.Texts {
				all.Go(func() {
					want := want.Texts[i]
					if got := tokenizer.Encode(text, false); !slices.Equal(got, want.IDs) {
						t.Errorf("%q:\n got %v\nwant %v", text, got, want.IDs)
					}
					if got := tokenizer.Encode(text, true); !slices.Equal(got, want.Special) {
						t.Errorf("%q with special tokens:\n got %v\nwant %v", text, got, want.Special)
					}
					if got := decode(tokenizer, want.Special); strings.ToValidUTF8(got, "") == got && got != want.Text {
						t.Errorf("decoded %q, want %q", got, want.Text)
					}
				})
			}
			for i, chat := range cases.Chats {
				all.Go(func() {
					got, err := tokenizer.Chat(chat.Messages, chat.Tools, chat.Kwargs)
					if want := want.Prompts[i]; want == nil && err == nil {
						t.Errorf("chat %d: got %q, want a refusal", i, got)
					} else if want != nil && (err != nil || got != *want) {
						t.Errorf("chat %d: %v\n got %q\nwant %q", i, err, got, *want)
					}
				})
			}
		})
	}
}

func failsWith(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got the error %v, want one with %q", err, part)
		}
	}
}

// folderOf writes files, given as name and text, beside a tokenizer of one token.
func folderOf(t *testing.T, files ...string) string {
	t.Helper()
	dir := t.TempDir()
	for file := range slices.Chunk(append([]string{"tokenizer.json", `{"model":{"vocab":{"a":0}}}`}, files...), 2) {
		if err := os.WriteFile(filepath.Join(dir, file[0]), []byte(file[1]), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestBadFilesAreNamedWithTheReason(t *testing.T) {
	const model = `"model":{"vocab":{"a":0}}}`
	for _, test := range [][3]string{
		{"tokenizer.json", `{"model":`, "JSON"},
		{"tokenizer.json", `{}`, "vocabulary is missing"},
		{"tokenizer.json", `{"model":{"type":"Unigram","vocab":[["a",0.5]]}}`, `"Unigram" is not supported`},
		{"tokenizer.json", `{"model":{"vocab":{"a":4000000000}}}`, "id 4000000000"},
		{"tokenizer.json", `{"model":{"vocab":{"a":0},"merges":["a a"]}}`, `needs the token "aa"`},
		{"tokenizer.json", `{"model":{"vocab":{"a":0},"end_of_word_suffix":"</w>"}}`, "end_of_word_suffix"},
		{"tokenizer.json", `{"normalizer":{"type":"Lowercase"},` + model, `normalizer "Lowercase"`},
		{"tokenizer.json", `{"pre_tokenizer":{"type":"Whitespace"},` + model, `pre-tokenizer "Whitespace"`},
		{"tokenizer.json", `{"pre_tokenizer":{"type":"Split","behavior":"Isolated","pattern":{"Regex":"("}},` + model, "pattern"},
		{"tokenizer.json", `{"decoder":{"type":"WordPiece"},` + model, `decoder "WordPiece"`},
		{"tokenizer.json", `{"post_processor":{"type":"TemplateProcessing","single":[{"SpecialToken":{"id":"<s>"}}]},` + model, `adds "<s>"`},
		{"tokenizer_config.json", `[]`, "not a JSON object"},
		{"tokenizer_config.json", `{"chat_template":3}`, "neither a string nor a list"},
		{"chat_template.jinja", "a\n{{ 'b }}", "line 2: a tag is not closed"},
		{"chat_template.jinja", "a\n{# b\n #}\n{% nonsense %}", "line 4"},
	} {
		_, err := LoadTokenizer(folderOf(t, test[0], test[1]))
		failsWith(t, err, test[0], test[2])
	}
	_, err := LoadTokenizer(t.TempDir())
	failsWith(t, err, "tokenizer.json")
}

func TestChatsThatAreRefused(t *testing.T) {
	const hello = `[{"role":"user","content":"hello"}]`
	for _, test := range []struct{ template, messages, tools, want string }{
		{`{{ raise_exception("not so") }}`, hello, "", "not so"},
		{`{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}`, hello, "", "nested more than"},
		{`{{ range(1000000000000) }}`, hello, "", "range is longer"},
		{`{{ nothing | tojson }}`, hello, "", "undefined"},
		{"x", `[`, "", "messages: not valid JSON"},
		{"x", `[]`, "", "at least one message"},
		{"x", `[3]`, "", "message 1 has no role"},
		{"x", `[{"role":"user","content":[{"type":"image_url"}]}]`, "", "not text"},
		{"x", strings.Repeat("[", 500) + strings.Repeat("]", 500), "", "nested more than"},
		{"x", hello, `{}`, "tools: not a JSON list"},
	} {
		tokenizer, err := LoadTokenizer(folderOf(t, "chat_template.jinja", test.template))
		if err != nil {
			t.Fatal(err)
		}
		_, err = tokenizer.Chat([]byte(test.messages), []byte(test.tools), nil)
		failsWith(t, err, test.want)
	}
	_, err := load(t, "pattern").Chat([]byte(hello), nil, nil)
	failsWith(t, err, "no chat template")
}

// The cases that transformers takes are in cases.json. These are where vLLM has rules of its own.
func TestKwargsAsVLLMMergesThem(t *testing.T) {
	const template = `{{ effort | default("unset") }} {{ add_generation_prompt }} {{ (tools or []) | length }}`
	tokenizer, err := LoadTokenizer(folderOf(t, "chat_template.jinja", template))
	if err != nil {
		t.Fatal(err)
	}
	for kwargs, want := range map[string]string{
		`null`:                                     "unset True 1",
		`{"effort": "low", "other": [1]}`:          "low True 1",
		`{"effort": "auto", "tools": null}`:        "unset True 1",
		`{"add_generation_prompt": false}`:         "unset True 1",
		`{"tools": [{}, {}]}`:                      "unset True 2",
		`{"default": 1, "length": 2, "_texts": 3}`: "unset True 1",
		`{"messages": []}`:                         "chat_template_kwargs: messages would replace",
		`{"chat_template": "x"}`:                   "chat_template_kwargs: chat_template would replace",
		`[]`:                                       "chat_template_kwargs: not a JSON object",
	} {
		got, err := tokenizer.Chat([]byte(`[{"role": "user"}]`), []byte(`[{}]`), []byte(kwargs))
		if err != nil {
			got = err.Error()
		}
		if !strings.HasPrefix(got, want) {
			t.Errorf("%s: got %q, want %q", kwargs, got, want)
		}
	}
}

func FuzzTextComesBack(f *testing.F) {
	tokenizers := []*Tokenizer{load(f, "llama3"), load(f, "pattern")}
	f.Add("It's 12345 caf\xc3 \xff\r\n  x")
	f.Fuzz(func(t *testing.T, text string) {
		text = strings.NewReplacer("<", "", "[", "").Replace(text) // special tokens have no text
		for _, tokenizer := range tokenizers {
			if got := decode(tokenizer, tokenizer.Encode(text, true)); got != text {
				t.Errorf("%q came back as %q", text, got)
			}
		}
	})
}

func FuzzChat(f *testing.F) {
	tokenizers := []*Tokenizer{load(f, "llama3"), load(f, "qwen"), load(f, "mistral"), load(f, "legacy")}
	f.Add(`[{"role":"assistant","content":null,"tool_calls":[{"function":{"name":"f","arguments":"{\"a\":1e999}"}},3]}]`, `[{"function":{"a":[1.5]}}]`)
	f.Fuzz(func(t *testing.T, messages, tools string) {
		for _, tokenizer := range tokenizers {
			if _, err := tokenizer.Chat([]byte(messages), []byte(tools), nil); err == nil && !json.Valid([]byte(messages)) {
				t.Errorf("%q was taken for messages", messages)
			}
		}
	})
}

func BenchmarkEncode(b *testing.B) {
	source, err := os.ReadFile("tokenizer_test.go")
	if err != nil {
		b.Fatal(err)
	}
	for _, kind := range kinds {
		b.Run(kind, func(b *testing.B) {
			tokenizer, text := load(b, kind), string(source)
			b.SetBytes(int64(len(text)))
			for b.Loop() {
				tokenizer.Encode(text, false)
			}
		})
	}
}

func TestALimitCutsOnlyATextThatIsOverIt(t *testing.T) {
	text := strings.Repeat("The 12 quick foxes.\n", 1000)
	for _, kind := range kinds {
		tokenizer := load(t, kind)
		all := tokenizer.Encode(text, true)
		if got := tokenizer.EncodeUpTo(text, true, len(all)); !slices.Equal(got, all) {
			t.Errorf("%s: a text that just fits has %d of its %d ids", kind, len(got), len(all))
		}
		if got := len(tokenizer.EncodeUpTo(text, true, 50)); got <= 50 || got > 100 {
			t.Errorf("%s: a limit of 50 gave %d of %d ids", kind, got, len(all))
		}
	}
}
