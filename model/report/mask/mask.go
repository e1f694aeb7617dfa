// Package mask takes out of a report what could identify a person, before a model can learn it by heart.
// It goes by patterns, so it misses a name that stands alone.
package mask

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"
)

// Mark stands for what was masked, as in public collections of reports.
const Mark = "XXXX"

// The kinds of what is masked.
const (
	Signature = "signature"
	Name      = "name"
	Address   = "address"
	Date      = "date"
	Number    = "number"
)

// Parts of the patterns.
const (
	blank   = `[\t\p{Zs}]+`
	word    = `\p{Lu}[\pL'’-]*` // with a capital
	title   = `(?:Drs?|Prof|Mr|Mrs|Ms|Mx)`
	person  = `(?:\p{Lu}\.[\t\p{Zs}]*)*(?:(?:van|von|de|der|den|del|di|da|al|el)[ -])*` + word
	signing = `(?i:(?:electronically|digitally)` + blank + `|e-?)?`
	// restOfSentence passes the full stops of titles and initials.
	restOfSentence = `(?:\b(?:(?i:` + title + `)|\p{Lu})\.|\.[^\s.]|[^.\r\n])*`
	// opening is where a sentence, a line or a form's field starts. A pattern that has it masks only its group.
	opening = `(?m:^|[.;!?|\t]|\p{Zs}{2})[\s*_-]*`
	signer  = `(?:radiologist|physician|consultant|resident|attending|signature)`
	reading = `(?:read|reported|reviewed|interpreted|verified|validated|approved|finali[sz]ed|authori[sz]ed|requested|referred)`

	month = `(?:(?i:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)|May|MAY)`
	day   = `[0-3]?\d(?i:st|nd|rd|th)?`
	year  = `(?:19|20)\d\d`
	apart = `[\s\p{Zs},./-]`

	// Short forms count only as they are usually written, since CT and ST mean other things.
	street = `(?:(?i:street|road|avenue|boulevard|lane|drive|highway)|St|Rd|Ave|Blvd|Ln|Way|Court|Place|Square)\b`
)

type rule struct {
	kind    string
	pattern func() *regexp.Regexp
	// applies, if set, has the last word on a match, given the text that follows it.
	applies func(match, rest string) bool
}

// lazily spares the start of every command, and few of them mask.
func lazily(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

func newRule(kind string, patterns ...string) rule {
	return rule{kind: kind, pattern: lazily(strings.Join(patterns, "|"))}
}

var rules = []rule{
	newRule(Signature, `\b`+signing+`(?i:signed|dictated|transcribed|authenticated)(?i:(?: off)?\s+(?:by|on)\b:?|:)\s*`+restOfSentence,
		`\b(?i:`+reading+blank+`by):?\s*\p{Lu}[\p{Ll}.]`+restOfSentence),
	newRule(Signature, opening+`(`+signing+`(?i:`+reading+blank+`by\b:?|(?:\pL+ )?`+signer+`:)\s*`+restOfSentence+`)`),
	newRule(Name, opening+`((?i:(?:patient(?:['’]s)? )?name|patient):\s*`+person+`(?:,?`+blank+person+`){0,3})`),
	newRule(Name, `\b(?:`+title+`\b\.?|DR\.|Doctor\b|Professor\b|Miss\b)[\t\p{Zs}]*`+person+`(?:`+blank+person+`){0,2}`,
		`(?:`+person+blank+`){0,2}`+person+`,?`+blank+`(?:M\.D\b|D\.O\b|(?:MD|MBBS|FRCR|PhD)\b)`),
	newRule(Address, `[\pL\pN._+-]+@[\pL\pN-]+(?:\.[\pL\pN-]+)+`, `(?i:https?://|www\.)\S*[^\s.,;)]`,
		`\b\d+[A-Za-z]?,?`+blank+`(?:[\pL\pN'’-]+`+blank+`){1,3}`+street+`(?:\.?,`+blank+word+`(?:`+blank+word+`){0,2}){0,3}`,
		`\p{Lu}[\pL-]*(?i:stra(?:ß|ss)e|straat|gatan)`+blank+`\d+`, `\b(?i:p\.? ?o\.? box)`+blank+`\d+`, `\b[A-Z]{1,2}\d[A-Z\d]? \d[A-Z]{2}\b`),
	newRule(Date, `\b`+year+`[-/.]\d\d?[-/.]\d\d?`, `\b\d\d?[-/.]\d\d?[-/.]`+year+`\b`, `\b\d\d?(?:/\d\d?/|-\d\d?-|\.\d\d?\.)\d\d\b`, `\b\d\d?/`+year+`\b`,
		`\b`+day+`(?: of)?`+apart+`?`+month+`(?:`+apart+`{0,2}`+year+`|[-/ ]?\d\d)?\b`,
		`\b`+month+apart+`{1,2}(?:`+year+`|`+day+`(?:`+apart+`{1,2}`+year+`)?)\b`,
		`\b`+year+`\b`, `\b[0-2]?\d:[0-5]\d(?::[0-5]\d)?\b`),
	{Number, lazily(`\+?\(?[\pL\p{Nd}]*\p{Nd}[\pL\p{Nd}]*(?:(?:[\p{Pd}\p{Zs}./_]|\) ?| \(| \p{Pd} )\p{Nd}[\pL\p{Nd}]*)*`), isLongNumber},
}

// leastDigits make a number long, however they are spaced.
const leastDigits = 5

var (
	size  = regexp.MustCompile(`^\(?\d{1,3}(?:\.\d\d?)?(?:(?:x| ?\p{Pd} ?)\d{1,3}(?:\.\d\d?)?){1,2}(?i:[cm]m)?$`)
	ratio = regexp.MustCompile(`^\(?\d\d?\.\d/\d\d?(?:\.\d)?$`)
	unit  = regexp.MustCompile(`^\s?(?i:[cm]m)\b`)
)

// isLongNumber spares a size such as 10.5-12.5 cm, and a cardiothoracic ratio such as 14.5/31.
func isLongNumber(match, rest string) bool {
	digits := 0
	for _, r := range match {
		if unicode.IsDigit(r) {
			digits++
		}
	}
	isSize := size.MatchString(match) && (unit.MatchString(rest) || strings.HasSuffix(strings.ToLower(match), "m"))
	return digits >= leastDigits && !isSize && !ratio.MatchString(match)
}

// A Passage is a stretch of a report that was masked.
type Passage struct{ Kind, Text string }

type span struct {
	kind       string
	start, end int
}

// spans are in order. Those that overlap are joined, under the kind of the first.
func spans(report string) (joined []span) {
	var all []span
	for _, r := range rules {
		for _, at := range r.pattern().FindAllStringSubmatchIndex(report, -1) {
			if start, end := at[len(at)-2], at[len(at)-1]; r.applies == nil || r.applies(report[start:end], report[end:]) {
				all = append(all, span{r.kind, start, end})
			}
		}
	}
	all = append(all, ledNames(report)...)
	slices.SortStableFunc(all, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	for _, s := range all {
		if last := len(joined) - 1; last >= 0 && s.start < joined[last].end {
			joined[last].end = max(joined[last].end, s.end)
		} else {
			joined = append(joined, s)
		}
	}
	return joined
}

// Apply returns the report with a Mark for each passage, and those passages.
func Apply(report string) (masked string, passages []Passage) {
	var text strings.Builder
	done := 0
	for _, s := range spans(report) {
		text.WriteString(report[done:s.start] + Mark)
		done, passages = s.end, append(passages, Passage{s.kind, report[s.start:s.end]})
	}
	return text.String() + report[done:], passages
}
