package textmetrics

import (
	"math/bits"
	"regexp"
	"slices"
	"strings"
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
func (t *Terms) Findings(report string) []string { return t.namesOf(t.read(report)) }

func (t *Terms) namesOf(set findingSet) (names []string) {
	for i, name := range t.findings {
		if set&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	return names
}

// A statement is what a text says. It implies that a finding is absent by a phrase such as "lungs are clear".
type statement struct{ asserts, denies, implies findingSet }

func (t *Terms) read(report string) findingSet { return t.statement(report).asserts }

func (t *Terms) statement(report string) (s statement) {
	for _, sentence := range sentenceEnd.Split(decimalPoint.ReplaceAllString(fold(report), "$1 $2"), -1) {
		all := wordOrComma.FindAllString(sentence, -1)
		if i, named := slices.BinarySearch(t.findings, strings.Join(all, " ")); named { // a name need not be among its terms
			s.asserts |= 1 << i
			continue
		}
		text, clauseStart := t.withoutIgnored(all), 0
		for start := range occurrences(t.phrases[endsNegation], text) {
			t.readClause(&s, text[clauseStart:start])
			clauseStart = start
		}
		t.readClause(&s, text[clauseStart:])
	}
	return s
}

// withoutIgnored blanks the phrases that only look like a finding or a cue.
func (t *Terms) withoutIgnored(text []string) []string {
	kept := slices.Clone(text)
	for start, end := range occurrences(t.phrases[ignored], text) {
		clear(kept[start:end])
	}
	return kept
}

func (t *Terms) readClause(s *statement, clause []string) {
	// A term stands if its last word lies within clause[from:to], so "heart is not enlarged" does not.
	from, to := 0, len(clause)
	for _, end := range occurrences(t.phrases[negatesNext], clause) {
		to = min(to, end)
	}
	for start := range occurrences(t.phrases[negatesPrevious], clause) {
		from = start
	}
	for i, name := range t.findings {
		stands, mentioned := false, false
		for _, end := range occurrences(t.phrases[name], clause) {
			stands, mentioned = stands || from < end && end <= to, true
		}
		if stands {
			s.asserts |= 1 << i
			continue
		}
		if mentioned {
			s.denies |= 1 << i
		}
		for range occurrences(t.phrases[denies+name], clause) {
			s.implies |= 1 << i
		}
	}
}
