//go:build e2e

package e2e

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/tmbench/tmbench/internal/hf"
)

type tokenizerCases struct {
	Texts []string `json:"texts"`
	Chats []struct {
		Messages json.RawMessage `json:"messages"`
		Tools    json.RawMessage `json:"tools,omitempty"`
		Kwargs   json.RawMessage `json:"kwargs,omitempty"`
	} `json:"chats"`
}

// variedCases adds source files and random mixtures of scripts to the unit tests' cases.
func variedCases(t *testing.T) (cases tokenizerCases) {
	read := func(path string) []byte {
		data, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		return data
	}
	if err := json.Unmarshal(read("../../../internal/hf/testdata/cases.json"), &cases); err != nil {
		t.Fatal(err)
	}
	parts := strings.Fields(strings.Join(cases.Texts, " "))
	for _, path := range []string{"../../../loadgen/run.go", "../tools/write_gguf.py", "../tools/install.sh", "../../../docs/metrics.md"} {
		cases.Texts = append(cases.Texts, string(read(path)))
	}
	blocks := [][2]rune{{0, 0x7F}, {0x80, 0x2FF}, {0x300, 0x34E}, {0x370, 0x4FF}, {0x621, 0x669}, {0x905, 0x96F},
		{0x2000, 0x206F}, {0x3041, 0x30FF}, {0x4E00, 0x9FA5}, {0xAC00, 0xD7A3}, {0x1F600, 0x1F64F}}
	random, n := rand.New(rand.NewPCG(1, 2)), 1000
	if *full {
		n = 50_000
	}
	for range n {
		var text strings.Builder
		for range random.IntN(20) {
			switch block := blocks[random.IntN(len(blocks))]; random.IntN(3) {
			case 0:
				text.WriteString(parts[random.IntN(len(parts))])
			case 1:
				text.WriteByte("   \n\r\t'"[random.IntN(7)])
			default:
				text.WriteRune(block[0] + random.Int32N(block[1]-block[0]+1))
			}
		}
		cases.Texts = append(cases.Texts, text.String())
	}
	return cases
}

func TestTokenizersAgainstPython(t *testing.T) {
	cases := variedCases(t)
	encoded, err := json.Marshal(cases)
	if err != nil {
		t.Fatal(err)
	}
	casesFile := filepath.Join(t.TempDir(), "cases.json")
	if err := os.WriteFile(casesFile, encoded, 0o666); err != nil {
		t.Fatal(err)
	}
	models := []string{"HuggingFaceTB/SmolLM2-135M-Instruct"}
	for _, kind := range []string{"llama3", "qwen", "mistral", "legacy", "pattern"} {
		models = append(models, "../../../internal/hf/testdata/"+kind)
	}
	models = append(models, strings.Fields(os.Getenv("TMBENCH_E2E_TOKENIZERS"))...)
	args := []string{"../tools/tokenizer_reference.py", "expect", casesFile}
	for _, model := range models {
		dir, err := hf.ModelFolder(t.Context(), model, false, t.Output())
		if err != nil {
			t.Fatal(err)
		}
		args = append(args, dir)
	}
	python := exec.CommandContext(t.Context(), tool(t, "reference/bin/python"), args...)
	python.Env, python.Stderr = append(os.Environ(), "HF_HUB_DISABLE_TELEMETRY=1", "HF_HUB_OFFLINE=1"), t.Output()
	out, err := python.Output()
	if err != nil {
		t.Fatal(err)
	}
	answers := json.NewDecoder(bytes.NewReader(out))
	for i, dir := range args[3:] {
		t.Run(filepath.Base(models[i]), func(t *testing.T) { compareTokenizer(t, dir, cases, answers) })
	}
}

func compareTokenizer(t *testing.T, dir string, cases tokenizerCases, answers *json.Decoder) {
	var want struct {
		Texts []struct {
			IDs, Special []int
			Text         string
		}
		Prompts []*string // nil where the template refuses
	}
	if err := answers.Decode(&want); err != nil {
		t.Fatal(err)
	}
	tokenizer, err := hf.LoadTokenizer(dir)
	if err != nil {
		t.Fatal(err)
	}
	for i, chat := range cases.Chats {
		got, err := tokenizer.Chat(chat.Messages, chat.Tools, chat.Kwargs)
		if want := want.Prompts[i]; want == nil && err == nil {
			t.Errorf("chat %d: got %q, want a refusal", i, got)
		} else if want != nil && (err != nil || got != *want) {
			t.Errorf("chat %d: %v\n got %q\nwant %q", i, err, got, *want)
		}
	}
	tokens := 0
	for i, text := range cases.Texts {
		want := want.Texts[i]
		got := tokenizer.Encode(text, false)
		if !slices.Equal(got, want.IDs) || !slices.Equal(tokenizer.Encode(text, true), want.Special) {
			t.Fatalf("%+q:\n got %v\nwant %v, or with special tokens %v", text, got, want.IDs, want.Special)
		}
		var decoded []byte
		for _, id := range got {
			decoded = append(decoded, tokenizer.Bytes(id)...)
		}
		if utf8.Valid(decoded) && string(decoded) != want.Text {
			t.Fatalf("decoded %+q, want %+q", decoded, want.Text)
		}
		tokens += len(got)
	}
	t.Logf("compared %d texts, of %d tokens, and %d chats", len(cases.Texts), tokens, len(cases.Chats))
}
