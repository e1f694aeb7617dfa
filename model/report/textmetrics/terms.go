package textmetrics

import (
	_ "embed"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// maxFindings lets a set of findings fit one word.
	maxFindings = 64
	// maxSpelling bounds what a list adds to a charter, and the time to read a report by it.
	maxSpelling = 16 << 10

	// maxSlip is the edit distance within which a name is taken for a misspelt cue.
	maxSlip = 2

	versionKey, version = "version", "1"

	negatesNext     = "negates next"
	negatesPrevious = "negates previous"
	endsNegation    = "ends negation"
	ignored         = "ignored"
	// denies starts the heading of the phrases that deny a finding without naming it.
	denies = "denies "
)

// cueNames head the lines of a list that are not findings.
var cueNames = []string{negatesNext, negatesPrevious, endsNegation, ignored}

//go:embed terms.txt
var defaultList string

// Terms read the findings in a report. They never change, so goroutines may share them.
type Terms struct {
	findings []string            // in order of name
	phrases  map[string][]phrase // by the name of a finding or a cue
}

// DefaultTerms is the built-in list, for chest X-rays reported in English.
func DefaultTerms() *Terms { return defaultTerms() }

var defaultTerms = sync.OnceValue(func() *Terms {
	terms, err := parseList(defaultList)
	if err != nil {
		panic(err)
	}
	return terms
})

// ParseTerms reads the contents of a file of lines such as "effusion: effusion*, pleural fluid", or
// what String wrote. A kind of cue that the list has no line for is taken from the default list.
func ParseTerms(text string) (*Terms, error) {
	text, _, err := transform.String(unicode.BOMOverride(transform.Nop), text)
	if err != nil || !utf8.ValidString(text) || strings.ContainsRune(text, 0) {
		return nil, errors.New("the list of terms is not UTF-8 text: save it as UTF-8")
	}
	terms, err := parseList(text)
	if err != nil {
		return nil, err
	}
	for _, cue := range cueNames {
		if _, given := terms.phrases[cue]; !given {
			terms.phrases[cue] = DefaultTerms().phrases[cue]
		}
	}
	if size := len(terms.String()); size > maxSpelling {
		return nil, fmt.Errorf("the list of terms takes %d bytes, and the limit is %d: remove some terms", size, maxSpelling)
	}
	return terms, nil
}

func parseList(text string) (*Terms, error) {
	t := &Terms{phrases: map[string][]phrase{}}
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
	for i, line := range strings.Split(text, "\n") {
		line, _, _ = strings.Cut(fold(line), "#")
		for entry := range strings.SplitSeq(line, ";") {
			if err := t.addEntry(strings.TrimSpace(entry)); err != nil {
				return nil, fmt.Errorf("line %d of the list of terms: %w", i+1, err)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(t.phrases)) {
		slices.SortFunc(t.phrases[name], slices.Compare)
		t.phrases[name] = slices.CompactFunc(t.phrases[name], slices.Equal)
		if finding, ok := strings.CutPrefix(name, denies); !slices.Contains(cueNames, name) && (!ok || t.phrases[finding] == nil) {
			t.findings = append(t.findings, name)
		}
	}
	if n := len(t.findings); n == 0 || n > maxFindings {
		return nil, fmt.Errorf(`the list of terms has %d findings: give 1 to %d, each on a line such as "effusion: effusion*, pleural fluid"`, n, maxFindings)
	}
	return t, nil
}

func (t *Terms) addEntry(entry string) error {
	if entry == "" {
		return nil
	}
	heading, list, found := strings.Cut(entry, ":")
	name := strings.Join(strings.FieldsFunc(heading, func(r rune) bool { return !inWord(r) }), " ")
	if !found || name == "" {
		return fmt.Errorf(`%.60q names no finding: write "finding: term, term", or start a comment with #`, entry)
	}
	if name == versionKey {
		if list = strings.TrimSpace(list); list != version {
			return fmt.Errorf("this program reads version %s, not %.20q: upgrade it", version, list)
		}
		return nil
	}
	for _, cue := range cueNames {
		if name != cue && levenshtein.ComputeDistance(name, cue) <= maxSlip {
			return fmt.Errorf("%q would be read as a finding: write %q, or choose another name", name, cue)
		}
	}
	phrases := t.phrases[name]
	for term := range strings.SplitSeq(list, ",") {
		if term = strings.TrimSpace(term); term == "" {
			continue
		}
		parsed, err := parsePhrase(term)
		if err != nil {
			return fmt.Errorf("the term %.60q %w", term, err)
		}
		phrases = append(phrases, parsed)
	}
	if len(phrases) == 0 && !slices.Contains(cueNames, name) {
		return fmt.Errorf("%.60q has no terms: put them after the colon, on the same line", name)
	}
	t.phrases[name] = phrases
	return nil
}

// String spells the list on one line. Order, case, spacing, repeats and comments leave no trace.
func (t *Terms) String() string {
	entries := []string{versionKey + ": " + version}
	headings := slices.Clone(t.findings)
	for _, name := range t.findings {
		if t.phrases[denies+name] != nil {
			headings = append(headings, denies+name)
		}
	}
	for _, name := range append(headings, cueNames...) {
		var terms []string
		for _, p := range t.phrases[name] {
			terms = append(terms, strings.Join(p, " "))
		}
		entries = append(entries, strings.TrimSpace(name+": "+strings.Join(terms, ", ")))
	}
	return strings.Join(entries, "; ")
}
