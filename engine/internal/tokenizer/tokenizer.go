// Package tokenizer turns text and chats into tokens. Codec is the seam behind
// which stand a real model's tokenizer and the built-in one, described here.
//
// A cache benchmark needs about a token a word on any text, and different ids
// for different text. A fixed vocabulary cannot give the first, hashing cannot
// promise the second, and a vocabulary that learns grows without bound. So a
// token spells its own text in its 64 bits, and there is no state at all:
//
//	1 s cc  then 12 letters of 5 bits   a word; s is a leading space, cc its case
//	0 1 ... then a length and 7 bytes   digits, punctuation, white space, other scripts
//	0 0 ... then a small number         EOS, a reply word, or a marker of the chat template
//
// The model replies with a few hundred common words, each with a leading space.
// A token always ends before such a word, so a reply encodes back to the ids
// that were generated, whatever text it follows.
package tokenizer

import (
	_ "embed"
	"math"
	"strings"

	"github.com/tmbench/tmbench/engine/internal/backend"
)

const (
	// EOS ends a reply, and every message of a chat.
	EOS backend.Token = 0
	// Vocabulary is the number of tokens that the model chooses from: EOS, then
	// the reply words.
	Vocabulary = 512
)

const (
	wordBit    backend.Token = 1 << 63
	spaceBit   backend.Token = 1 << 62 // in a word
	capitalBit backend.Token = 1 << 61 // the first letter is upper case
	upperBit   backend.Token = 1 << 60 // so are the others
	bytesBit   backend.Token = 1 << 62 // outside a word

	maxLetters = 12
	maxBytes   = 7
)

//go:embed words.txt
var wordList string

// Tokenizer is safe for concurrent use.
type Tokenizer struct {
	replies []string                        // by id
	ids     map[backend.Token]backend.Token // of the reply words, by spelling
	most    int                             // see Codec.UpTo
}

// New returns the built-in model's tokenizer.
func New() *Tokenizer {
	t := &Tokenizer{replies: []string{EOS: ""}, ids: map[backend.Token]backend.Token{}, most: math.MaxInt}
	for word := range strings.FieldsSeq(wordList) {
		spelling, _ := next(" " + word)
		t.ids[spelling] = backend.Token(len(t.replies))
		t.replies = append(t.replies, " "+word)
	}
	return t
}

// UpTo implements Codec.
func (t *Tokenizer) UpTo(most int) Codec { return t.upTo(most) }

func (t *Tokenizer) upTo(most int) *Tokenizer { return &Tokenizer{t.replies, t.ids, most} }

// Append appends the tokens of text. No text encodes to EOS or to a marker.
func (t *Tokenizer) Append(tokens []backend.Token, text string) []backend.Token {
	for text != "" && len(tokens) <= t.most {
		token, n := next(text)
		if id, ok := t.ids[token]; ok {
			token = id
		}
		tokens, text = append(tokens, token), text[n:]
	}
	return tokens
}

// Text returns the text of a token. EOS and markers have none.
func (t *Tokenizer) Text(token backend.Token) string {
	var text []byte
	switch {
	case token < Vocabulary:
		return t.replies[token]
	case token&wordBit != 0:
		if token&spaceBit != 0 {
			text = append(text, ' ')
		}
		upper := token&capitalBit != 0
		for letters := token & (upperBit - 1); letters != 0; letters >>= 5 {
			c := byte(letters&31) + 'A' - 1
			if !upper {
				c += 'a' - 'A'
			}
			text, upper = append(text, c), token&upperBit != 0
		}
	case token&bytesBit != 0:
		for i := range int(token >> (8 * maxBytes) & 7) {
			text = append(text, byte(token>>(8*i)))
		}
	}
	return string(text)
}

type class int

const (
	lower class = iota
	upper
	digit
	blank
	symbol
	nonASCII
)

func classOf(c byte) class {
	switch {
	case 'a' <= c && c <= 'z':
		return lower
	case 'A' <= c && c <= 'Z':
		return upper
	case '0' <= c && c <= '9':
		return digit
	case c <= ' ':
		return blank
	case c < 0x80:
		return symbol
	}
	return nonASCII
}

// opensToken reports whether text starts with a space that belongs to what
// follows it.
func opensToken(text string) bool {
	return len(text) > 1 && text[0] == ' ' && classOf(text[1]) != blank
}

// next spells the first token of text, and returns its length in bytes.
func next(text string) (backend.Token, int) {
	start := 0
	if opensToken(text) {
		start = 1
	}
	kind := classOf(text[start])
	if kind == lower || kind == upper {
		return nextWord(text, start)
	}
	end := start + 1
	for end < min(len(text), maxBytes) && classOf(text[end]) == kind && !opensToken(text[end:]) {
		end++
	}
	token := bytesBit | backend.Token(end)<<(8*maxBytes)
	for i := range end {
		token |= backend.Token(text[i]) << (8 * i)
	}
	return token, end
}

// nextWord spells "word", "Word" or "WORD", so camelCase comes apart.
func nextWord(text string, start int) (backend.Token, int) {
	token, rest := wordBit, lower
	if start > 0 {
		token |= spaceBit
	}
	if classOf(text[start]) == upper {
		token |= capitalBit
		if start+1 < len(text) && classOf(text[start+1]) == upper {
			token, rest = token|upperBit, upper
		}
	}
	end := start + 1
	for end < min(len(text), start+maxLetters) && classOf(text[end]) == rest {
		end++
	}
	for i := range end - start {
		token |= backend.Token(text[start+i]&31) << (5 * i)
	}
	return token, end
}
