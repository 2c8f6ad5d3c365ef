// Package bpe encodes text as a tokenizer.json of the byte-pair kind says, over
// bytes (Llama 3, SmolLM2, Qwen) or over characters with byte fallback (Mistral).
//
// Text is cut at added tokens, normalized, and split into words. Each word is then
// merged on its own. The time is O(n log n) in the longest word.
package bpe

import (
	"math"
	"strings"
)

// A Tokenizer does not change once it is parsed.
type Tokenizer struct {
	// verbatim tokens are looked for before the text is normalized, the rest after.
	verbatim, normalized addedTokens
	normalizers          []func(string) string
	splitters            []splitter
	model                model
	before, after        []int
	decoded              [][]byte
}

// Size returns the highest id plus one.
func (t *Tokenizer) Size() int { return len(t.decoded) }

// Bytes returns a token's text, or nil if it is special or unknown.
func (t *Tokenizer) Bytes(id int) []byte {
	if id < 0 || id >= len(t.decoded) {
		return nil
	}
	return t.decoded[id]
}

// Encode returns the ids of text.
func (t *Tokenizer) Encode(text string, addSpecial bool) []int {
	return t.EncodeUpTo(text, addSpecial, math.MaxInt)
}

// EncodeUpTo is Encode for a text of at most so many ids. Of a longer one it returns more
// than that many, but not all.
func (t *Tokenizer) EncodeUpTo(text string, addSpecial bool, most int) []int {
	e := encoder{model: &t.model, most: most, ids: make([]int, 0, min(most, len(text)/4)+8), seen: map[string][2]int{}}
	if addSpecial {
		e.ids = append(e.ids, t.before...)
	}
	// Only the first word of the whole text is at its start.
	atStart := true
	emit := func(word string) {
		if len(e.ids) <= most {
			e.word(word)
		}
		atStart = false
	}
	for i := len(t.splitters) - 1; i >= 0; i-- {
		split, next := t.splitters[i], emit
		emit = func(text string) { split(text, atStart, next) }
	}
	token := func(id int) {
		if len(e.ids) <= most {
			e.ids = append(e.ids, id)
		}
		atStart = false
	}
	t.verbatim.cut(text, token, func(text string) { t.normalized.cut(t.normalize(text), token, emit) })
	if addSpecial {
		e.ids = append(e.ids, t.after...)
	}
	return e.ids
}

func (t *Tokenizer) normalize(text string) string {
	for _, normalize := range t.normalizers {
		text = normalize(text)
	}
	return text
}

// space is how SentencePiece vocabularies write one.
const space = "▁"

// splitBeforeSpaces cuts where a run of spaces begins.
func splitBeforeSpaces(text string, _ bool, emit func(string)) {
	for text != "" {
		word := strings.TrimLeft(text, space)
		end := strings.Index(word, space)
		if end < 0 {
			emit(text)
			return
		}
		end += len(text) - len(word)
		emit(text[:end])
		text = text[end:]
	}
}
