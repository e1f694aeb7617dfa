package textmetrics

import (
	"slices"
	"unicode"
	"unicode/utf8"
)

// Edit makes a draft assert the findings that are present, and deny none but those that are absent. It drops each
// sentence that says anything else, and adds a plain one for what is then missing.
func (t *Terms) Edit(sentences, present, absent []string) []string {
	mayAssert, mayDeny := t.setOf(present), t.setOf(absent)
	var kept []string
	var asserted, denied, dropped findingSet
	for _, sentence := range sentences {
		s := t.statement(sentence)
		if s.asserts&^mayAssert != 0 || (s.denies|s.implies)&^mayDeny != 0 {
			dropped |= s.denies
			continue
		}
		kept, asserted, denied = append(kept, sentence), asserted|s.asserts, denied|s.denies
	}
	for _, name := range t.namesOf(mayAssert &^ asserted) {
		first, size := utf8.DecodeRuneInString(name)
		kept = append(kept, string(unicode.ToUpper(first))+name[size:]+".")
	}
	for _, name := range t.namesOf(mayDeny & dropped &^ denied) {
		// Only where the list reads it so, as one for another language will not.
		if denial := "No " + name + "."; t.statement(denial) == (statement{denies: t.setOf([]string{name})}) {
			kept = append(kept, denial)
		}
	}
	return kept
}

func (t *Terms) setOf(names []string) (set findingSet) {
	for i, name := range t.findings {
		if slices.Contains(names, name) {
			set |= 1 << i
		}
	}
	return set
}
