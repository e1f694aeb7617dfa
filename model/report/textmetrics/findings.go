package textmetrics

import (
	"math/bits"
	"regexp"
	"slices"
)

// A findingSet has one bit for each finding of a list of terms.
type findingSet uint64

func (s findingSet) size() int64 { return int64(bits.OnesCount64(uint64(s))) }

var (
	decimalPoint = regexp.MustCompile(`(\d)\.(\d)`)
	// A single line break may be only a wrapped line, so it takes an empty one to end a sentence.
	sentenceEnd = regexp.MustCompile(`[.;!?]|\n\s*\n`)
	wordOrComma = regexp.MustCompile(`[\pL\pN\pM]+|,`)
)

// Names lists every finding, in alphabetical order.
func (t *Terms) Names() []string { return slices.Clone(t.findings) }

// Findings names the findings that a report mentions and does not deny, in alphabetical order.
func (t *Terms) Findings(report string) []string {
	var names []string
	found := t.read(report)
	for i, name := range t.findings {
		if found&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	return names
}

func (t *Terms) read(report string) (found findingSet) {
	for _, sentence := range sentenceEnd.Split(decimalPoint.ReplaceAllString(fold(report), "$1 $2"), -1) {
		text := t.withoutIgnored(wordOrComma.FindAllString(sentence, -1))
		clauseStart := 0
		for start := range occurrences(t.phrases[endsNegation], text) {
			found |= t.readClause(text[clauseStart:start])
			clauseStart = start
		}
		found |= t.readClause(text[clauseStart:])
	}
	return found
}

// withoutIgnored blanks the phrases that only look like a finding or a cue.
func (t *Terms) withoutIgnored(text []string) []string {
	kept := slices.Clone(text)
	for start, end := range occurrences(t.phrases[ignored], text) {
		clear(kept[start:end])
	}
	return kept
}

func (t *Terms) readClause(clause []string) (found findingSet) {
	// A term stands if its last word lies within clause[from:to], so "heart is not enlarged" does not.
	from, to := 0, len(clause)
	for _, end := range occurrences(t.phrases[negatesNext], clause) {
		to = min(to, end)
	}
	for start := range occurrences(t.phrases[negatesPrevious], clause) {
		from = start
	}
	for i, name := range t.findings {
		for _, end := range occurrences(t.phrases[name], clause[:to]) {
			if end > from {
				found |= 1 << i
			}
		}
	}
	return found
}
