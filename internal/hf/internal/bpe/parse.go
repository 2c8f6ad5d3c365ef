package bpe

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
)

type file struct {
	AddedTokens   []addedToken `json:"added_tokens"`
	Normalizer    *step
	PreTokenizer  *step `json:"pre_tokenizer"`
	PostProcessor *step `json:"post_processor"`
	Decoder       *step
	Model         struct {
		Type         string
		Vocab        map[string]int
		Merges       []mergeRule
		Dropout      float64
		Unknown      string `json:"unk_token"`
		FuseUnknown  bool   `json:"fuse_unk"`
		ByteFallback bool   `json:"byte_fallback"`
		IgnoreMerges bool   `json:"ignore_merges"`
		Prefix       string `json:"continuing_subword_prefix"`
		Suffix       string `json:"end_of_word_suffix"`
	}
}

// A mergeRule is written as "a b" in older files, and as ["a", "b"] in newer ones.
type mergeRule [2]string

func (m *mergeRule) UnmarshalJSON(data []byte) error {
	var joined string
	if data[0] != '"' {
		return json.Unmarshal(data, (*[2]string)(m))
	}
	err := json.Unmarshal(data, &joined)
	m[0], m[1], _ = strings.Cut(joined, " ")
	return err
}

// Parse reads a tokenizer.json.
func Parse(data []byte) (*Tokenizer, error) {
	var f file
	// Another kind of model has fields of other types, and its name says more than they do.
	switch err := json.Unmarshal(data, &f); {
	case f.Model.Type != "BPE" && f.Model.Type != "":
		return nil, fmt.Errorf("the model type %q is not supported, only BPE", f.Model.Type)
	case err != nil:
		return nil, fmt.Errorf("not a BPE tokenizer in JSON: %w", err)
	case len(f.Model.Vocab) == 0:
		return nil, errors.New("the vocabulary is missing")
	case f.Model.Dropout != 0 || f.Model.Prefix != "" || f.Model.Suffix != "":
		return nil, errors.New("dropout, continuing_subword_prefix and end_of_word_suffix are not supported")
	}
	t := new(Tokenizer)
	if err := cmp.Or(
		f.Normalizer.each(t.addNormalizer), t.readTokens(&f), f.PreTokenizer.each(t.addPreTokenizer),
		f.PostProcessor.each(t.addPostProcessor), t.model.read(&f),
	); err != nil {
		return nil, err
	}
	if !t.model.byteLevel && !t.model.wholeWords && keepsWordsApart(&f) {
		t.splitters = append(t.splitters, splitBeforeSpaces)
	}
	return t, nil
}

// readTokens checks every id, and notes each token's text. It needs the normalizers.
func (t *Tokenizer) readTokens(f *file) error {
	decode, err := tokenDecoder(f.Decoder.flat())
	if err != nil {
		return err
	}
	const spareIDs = 1 << 16
	limit := len(f.Model.Vocab) + len(f.AddedTokens) + spareIDs
	set := func(token string, id int, special bool) error {
		if id < 0 || id >= limit {
			return fmt.Errorf("the token %q has the id %d, far outside the vocabulary", token, id)
		}
		if id >= len(t.decoded) {
			t.decoded = append(t.decoded, make([][]byte, id+1-len(t.decoded))...)
		}
		t.decoded[id] = nil
		if !special {
			text := []byte(decode(token))
			t.decoded[id] = text[:len(text):len(text)] // so that appending to it copies
		}
		return nil
	}
	for token, id := range f.Model.Vocab {
		if err := set(token, id, false); err != nil {
			return err
		}
	}
	for _, token := range f.AddedTokens {
		if token.SingleWord {
			return fmt.Errorf("the added token %q has single_word, which is not supported", token.Content)
		}
		among := &t.verbatim
		if token.Normalized {
			among, token.Content = &t.normalized, t.normalize(token.Content)
		}
		among.add(token.Content, token)
		if err := set(token.Content, token.ID, token.Special); err != nil {
			return err
		}
	}
	return nil
}

func (m *model) read(f *file) error {
	vocab := f.Model.Vocab
	m.unknown, m.fuseUnknown, m.wholeWords = none, f.Model.FuseUnknown, f.Model.IgnoreMerges
	if id, ok := vocab[f.Model.Unknown]; ok && f.Model.Unknown != "" {
		m.unknown = int32(id)
	}
	m.vocab = make(map[string]int32, len(vocab))
	for token, id := range vocab {
		ok := true
		if m.byteLevel {
			token, ok = unmapBytes(token)
		}
		if ok {
			m.vocab[token], m.longest = int32(id), max(m.longest, len(token))
		}
	}
	for b := range m.bytes {
		token := fmt.Sprintf("<0x%02X>", b)
		if m.byteLevel {
			token = string([]byte{byte(b)})
		}
		m.bytes[b] = none
		if id, ok := m.vocab[token]; ok && (m.byteLevel || f.Model.ByteFallback) {
			m.bytes[b] = id
		}
	}
	m.merges = make(map[uint64]merge, len(f.Model.Merges))
	for rank, rule := range f.Model.Merges {
		var ids [3]int32
		for i, token := range [...]string{rule[0], rule[1], rule[0] + rule[1]} {
			id, ok := vocab[token]
			if !ok {
				return fmt.Errorf("merge number %d needs the token %q, which is not in the vocabulary", rank+1, token)
			}
			ids[i] = int32(id)
		}
		m.merges[pair(ids[0], ids[1])] = merge{int32(rank), ids[2]}
	}
	return nil
}

// keepsWordsApart reports whether no merge joins a word to the space after it.
// SentencePiece files take a whole prompt as one word; cutting it there gives the
// same ids, from short words that repeat.
func keepsWordsApart(f *file) bool {
	for _, rule := range f.Model.Merges {
		if strings.HasPrefix(rule[1], space) && !strings.HasSuffix(rule[0], space) {
			return false
		}
	}
	_, ok := f.Model.Vocab[space]
	return ok
}

// mappedBytes undoes GPT-2's way of writing bytes: a visible one stands for
// itself, and the others take the characters from U+0100 on, in order.
var mappedBytes = func() map[rune]byte {
	bytes, next := map[rune]byte{}, rune(0x100)
	for b := range rune(0x100) {
		if b > ' ' && b < 0x7F || b > 0xA0 && b != 0xAD {
			bytes[b] = byte(b)
		} else {
			bytes[next] = byte(b)
			next++
		}
	}
	return bytes
}()

func unmapBytes(token string) (string, bool) {
	raw := make([]byte, 0, len(token))
	for _, r := range token {
		b, ok := mappedBytes[r]
		if !ok {
			return "", false
		}
		raw = append(raw, b)
	}
	return string(raw), true
}

// unspellByte turns <0x0A> into that byte, and leaves other tokens as they are.
func unspellByte(token string) string {
	if len(token) == len("<0x0A>") && strings.HasPrefix(token, "<0x") && token[5] == '>' {
		if b, err := strconv.ParseUint(token[3:5], 16, 8); err == nil {
			return string([]byte{byte(b)})
		}
	}
	return token
}
