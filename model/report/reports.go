package report

import (
	"slices"
	"strings"
	"unicode"

	"consilium/model/data"
	"consilium/model/report/mask"
)

// Counts say what becomes of a set's reports in training.
type Counts struct {
	// Reports are learned from, and Cut of them only as far as Spec.Longest.
	Reports int `json:"reports"`
	Cut     int `json:"cut"`
	// Empty ones are passed over. Their images train only the class head.
	Empty int `json:"empty"`
	// Garbled ones held bytes that are not UTF-8.
	Garbled int `json:"garbled"`
}

// Count needs no features.
func (m *Model) Count(set *data.Set) Counts {
	_, counts := m.examples(set)
	return counts
}

// An example is what the model learns of one image's report. It is zero for an empty one.
type example struct {
	tokens     []int32
	findings   []float32 // 1 for each that the report has, and 0 for the others
	typicality float32
}

func hasReport(set *data.Set, i int) bool { return strings.TrimSpace(set.Report(i)) != "" }

// learned is all of a report that the decoder may see.
func (m *Model) learned(set *data.Set, i int) string {
	text := strings.TrimSpace(set.Report(i))
	if !m.Unmasked {
		text, _ = mask.Apply(text)
	}
	return text
}

func (m *Model) examples(set *data.Set) (all []example, c Counts) {
	all = make([]example, set.Len())
	var texts []string
	var learned, kinds []int
	for i := range all {
		if !hasReport(set, i) {
			c.Empty++
			continue
		}
		if c.Reports++; strings.ContainsRune(set.Report(i), unicode.ReplacementChar) {
			c.Garbled++
		}
		found := m.spec.Terms.Findings(set.Report(i))
		e := example{tokens: append(m.tokenizer.Encode(m.learned(set, i)), m.tokenizer.End()), findings: m.flagsOf(found)}
		if len(e.tokens) > m.spec.Longest { // it then has no end token, so the model does not learn to stop there
			e.tokens = slices.Clone(e.tokens[:m.spec.Longest])
			c.Cut++
		}
		// Findings make a report less typical. Rating it among those with as many keeps the two cues from pulling apart.
		all[i], learned, kinds, texts = e, append(learned, i), append(kinds, min(len(found), 3)), append(texts, m.tokenizer.Decode(e.tokens))
	}
	for i, rating := range typicality(texts, kinds) {
		all[learned[i]].typicality = rating
	}
	return all, c
}
