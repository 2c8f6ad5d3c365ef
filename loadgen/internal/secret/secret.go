// Package secret keeps credentials out of text that is stored or shown.
package secret

import (
	"encoding/base64"
	"encoding/json"
	"html"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Mask stands in for a secret.
const Mask = "[redacted]"

const (
	// shortest is the least length that is masked. Masking a dummy key such as
	// "x" would shred every message.
	shortest = 4
	// piece is the length from which a part of a secret is masked too. Servers
	// echo keys cut short, and escaped in ways that cannot all be listed.
	piece = 12
)

var secretName = regexp.MustCompile(`(?i)auth|key|token$|secret|cookie|passw|credential|signature|^sig$|^code$`)

// Name reports whether a header, parameter or field of this name holds a secret.
func Name(name string) bool { return secretName.MatchString(name) }

// A Set is the secrets of a run. Its zero value is empty.
type Set struct {
	forms []string
}

// Add adds a secret, in the spellings that a server may echo it in.
func (s *Set) Add(value string) {
	quoted, _ := json.Marshal(value)
	// Go's JSON escapes < > and &, which that of other languages leaves alone.
	plainly := strconv.Quote(value)
	forms := []string{
		value, url.QueryEscape(value), html.EscapeString(value), string(quoted[1 : len(quoted)-1]), plainly[1 : len(plainly)-1],
		base64.RawStdEncoding.EncodeToString([]byte(value)),
	}
	if len(value) < shortest {
		return
	}
	for _, form := range forms {
		if !slices.Contains(s.forms, form) {
			s.forms = append(s.forms, form)
		}
	}
}

// AddFields adds the strings with a secret's name, at any depth of decoded JSON.
func (s *Set) AddFields(name string, value any) {
	switch v := value.(type) {
	case string:
		if Name(name) {
			s.Add(v)
		}
	case []any:
		for _, item := range v {
			s.AddFields(name, item)
		}
	case map[string]any:
		for name, member := range v {
			s.AddFields(name, member)
		}
	}
}

// Scrub returns text with every secret, and every long piece of one, masked.
func (s *Set) Scrub(text string) string { return s.ScrubStart(text, len(text)) }

// ScrubStart scrubs the first limit bytes of text. It looks past them, so that
// the cut cannot leave the start of a secret.
func (s *Set) ScrubStart(text string, limit int) string {
	text = text[:min(len(text), limit+piece)]
	hidden := make([]bool, len(text))
	for _, form := range s.forms {
		n := min(len(form), piece)
		for from := 0; from+n <= len(form); from++ {
			for at := 0; ; at++ {
				next := strings.Index(text[at:], form[from:from+n])
				if next < 0 {
					break
				}
				at += next
				for i := range n {
					hidden[at+i] = true
				}
			}
		}
	}
	var b strings.Builder
	for i, hide := range hidden[:min(len(text), limit)] {
		switch {
		case !hide:
			b.WriteByte(text[i])
		case i == 0 || !hidden[i-1]:
			b.WriteString(Mask)
		}
	}
	return b.String()
}
