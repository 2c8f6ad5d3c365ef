package hf

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"github.com/tmbench/tmbench/internal/hf/internal/bpe"
	"github.com/tmbench/tmbench/internal/hf/internal/chat"
)

// A Tokenizer turns text and chats into a model's tokens. It is safe for
// concurrent use.
type Tokenizer struct {
	bpe  *bpe.Tokenizer
	chat *chat.Templates
}

// LoadTokenizer reads tokenizer.json from a model's folder, and the chat template
// if there is one.
func LoadTokenizer(dir string) (*Tokenizer, error) {
	path := filepath.Join(dir, "tokenizer.json")
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("reading the tokenizer: %w", err)
	}
	t := new(Tokenizer)
	if t.bpe, err = bpe.Parse(data); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if t.chat, err = chat.Load(dir); err != nil {
		return nil, err
	}
	return t, nil
}

// Encode returns the ids of text, in which special tokens may be written out.
// addSpecial adds those that the model expects around a plain prompt, such as BOS.
// A rendered chat has them already.
func (t *Tokenizer) Encode(text string, addSpecial bool) []int {
	return t.bpe.Encode(text, addSpecial)
}

// EncodeUpTo is Encode for a text of at most so many ids. Of a longer one it returns more
// than that many, but not all.
func (t *Tokenizer) EncodeUpTo(text string, addSpecial bool, most int) []int {
	return t.bpe.EncodeUpTo(text, addSpecial, most)
}

// Bytes returns what a token adds to decoded text, which may be part of a
// character. It is nil for special tokens and unknown ids, and must not be changed.
func (t *Tokenizer) Bytes(id int) []byte { return t.bpe.Bytes(id) }

// Size returns the highest id plus one. A model's embedding table may be larger.
func (t *Tokenizer) Size() int { return t.bpe.Size() }

// Chat renders the messages and tools of an OpenAI request, up to where the reply
// begins. kwargs is the request's chat_template_kwargs; it and tools may be nil.
// Chat fails if there is no template, or the template refuses.
func (t *Tokenizer) Chat(messages, tools, kwargs json.RawMessage) (string, error) {
	return t.chat.Render(messages, tools, kwargs)
}
