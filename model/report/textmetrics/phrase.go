package textmetrics

import (
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

const (
	anyEnding = "*"
	gap       = "..."
	// maxGap is the most words that a gap stands for.
	maxGap = 4
	comma  = ","
)

// A phrase is the words of one term. It may have a gap between two of them.
type phrase []string

// fold makes equal the spellings that differ only in case or in how Unicode composes them.
func fold(text string) string {
	return norm.NFKC.String(strings.ToLower(norm.NFKC.String(text)))
}

// joins reports whether r ties words together, as in "air-space" and "scar/atelectasis".
func joins(r rune) bool {
	return unicode.Is(unicode.Pd, r) || strings.ContainsRune("/'’", r)
}

func parsePhrase(term string) (phrase, error) {
	if strings.Contains(term, "\t") {
		return nil, errors.New("has a tab: put a space between its words, and commas between terms")
	}
	term = strings.ReplaceAll(term, gap, " "+gap+" ")
	p := strings.FieldsFunc(term, func(r rune) bool { return unicode.IsSpace(r) || joins(r) })
	for i, word := range p {
		if word == gap {
			if i == 0 || i == len(p)-1 || slices.Contains(p[:i], gap) {
				return nil, errors.New("misplaces a gap: use ... once at most, between two words")
			}
			continue
		}
		stem := strings.TrimSuffix(word, anyEnding)
		if stem == "" || strings.ContainsFunc(stem, func(r rune) bool { return !inWord(r) }) {
			return nil, fmt.Errorf("has %.30q: use letters and digits, with * only at the end of a word, and commas between terms", word)
		}
	}
	if len(p) == 0 {
		return nil, errors.New("has no word: remove it")
	}
	return p, nil
}

// match gives the length of the shortest match at the start of text. A gap spans no comma.
func (p phrase) match(text []string) (length int, ok bool) {
	for i, word := range p {
		if word == gap {
			for end := i; end <= i+maxGap && end < len(text) && text[end] != comma; end++ {
				if rest, ok := p[i+1:].match(text[end:]); ok {
					return end + rest, true
				}
			}
			return 0, false
		}
		stem, open := strings.CutSuffix(word, anyEnding)
		if i == len(text) || !strings.HasPrefix(text[i], stem) || !open && len(text[i]) > len(stem) {
			return 0, false
		}
	}
	return len(p), true
}

// occurrences yields the start and the end of every match of the phrases, in order of start.
func occurrences(phrases []phrase, text []string) iter.Seq2[int, int] {
	return func(yield func(int, int) bool) {
		for start := range text {
			for _, p := range phrases {
				if length, ok := p.match(text[start:]); ok && !yield(start, start+length) {
					return
				}
			}
		}
	}
}
