// Package textmetrics scores drafts of radiology reports against the reports that were really written:
// by the words they share, and by the findings that a list of terms reads in both.
package textmetrics

import (
	"strings"
	"unicode"
)

const (
	fullStop = "."
	// maxWords bounds the quadratic cost of ROUGE-L.
	maxWords = 2000
)

// words splits a report as R2Gen does, so that scores compare with published ones: lower case, no
// punctuation but hyphens, no list numbers, and a full stop as the last word of every sentence.
func words(text string) []string {
	var all []string
	endSentence := func() {
		if len(all) > 0 && all[len(all)-1] != fullStop {
			all = append(all, fullStop)
		}
	}
	for field := range strings.FieldsSeq(text) {
		if len(all) >= maxWords {
			break
		}
		if word := strings.Map(spell, field); word != "" && !isListNumber(field) {
			all = append(all, word)
		}
		if strings.HasSuffix(field, fullStop) {
			endSentence()
		}
	}
	endSentence()
	return all[:min(len(all), maxWords)]
}

func spell(r rune) rune {
	if inWord(r) || r == '-' {
		return unicode.ToLower(r)
	}
	return -1
}

func inWord(r rune) bool {
	return unicode.IsLetter(r) || unicode.IsNumber(r) || unicode.IsMark(r)
}

func isListNumber(field string) bool {
	return len(field) == 2 && '1' <= field[0] && field[0] <= '5' && field[1] == '.'
}
