package mask

import "regexp"

// Where capitals do not show a name, or its lead also has a medical sense, the words that follow decide.

const (
	anyCase = `(?:\pL\.\p{Zs}*)*\pL[\pL'’-]*`
	// lineBreak is where a sentence may have been wrapped.
	lineBreak = `[\t\p{Zs}]*\r?\n[\t\p{Zs}]*`
	afterStop = `(?:\.?` + lineBreak + `|\.?` + blank + `|\.)`
)

// A lead is what may stand before a name. The name is its pattern's group.
type lead struct {
	kind    string
	pattern func() *regexp.Regexp
}

// newLead takes a word and up to so many more. A wider gap than one space starts another field.
func newLead(kind, before, word, more string) lead {
	return lead{kind, lazily(`\b` + before + `(` + word + `(?:,?\p{Zs}` + word + `){0,` + more + `})`)}
}

// MR and MS are no leads: as titles they cannot be told from magnetic resonance and multiple sclerosis.
var leads = []lead{
	newLead(Name, `(?:`+title+`|DRS?|MRS|PROF|mr)`+afterStop, person, "1"),
	newLead(Name, `(?:Dr|dr|Mrs|mrs|Prof|prof|Mr)`+afterStop, anyCase, "1"),
	newLead(Name, `(?:DOCTOR|PROFESSOR|doctor|professor)`+blank, person, "1"),
	newLead(Name, `(?i:(?:patient(?:['’]s)? |sur|fore)?name)\p{Zs}?:[\t\p{Zs}]*`, anyCase, "3"),
	newLead(Name, `(?i:(?:patient(?:['’]s)? )?name|patient):\s*`, person, "3"),
	newLead(Signature, `(?i:`+signer+`):\s*`, person, "3"),
	newLead(Signature, `(?i:`+reading+blank+`by)(?::\s*|\s+)`, person, "2"),
}

// ordinary finds a word that ends a name, or shows that none follows, as in DR CHEST, MRS SHOWS and VERIFIED BY CT.
var ordinary = lazily(`(?i)(?:^|,?\p{Zs})(?:the|and|or|of|at|on|in|by|for|with|about|regarding|is|was|were|has|had|who|no|not|there|` +
	`shows?|showed|demonstrates?|reveals?|noted|aware|informed|notified|findings?|impression|history|indication|comparison|patient|prior|previous|` +
	`ct|mri?|pet|us|ultrasound|biopsy|pa|ap|lateral|portable|views?|images?|imaging|study|exam|examination|system|radiographs?|x-ray|` +
	`chest|abdomen|brain|spine|heart|lungs?|left|right|small|large|mild|moderate|severe|stable|normal|clear|` +
	`pneumothorax|pneumonia|effusion|mass|nodule|fracture|cardiomegaly)(?:$|[\p{Zs},])`)

// ledNames finds each name with its lead.
func ledNames(report string) (found []span) {
	for _, l := range leads {
		for _, at := range l.pattern().FindAllStringSubmatchIndex(report, -1) {
			start, end := at[2], at[3]
			if word := ordinary().FindStringIndex(report[start:end]); word != nil {
				end = start + word[0]
			}
			if end > start {
				found = append(found, span{l.kind, at[0], end})
			}
		}
	}
	return found
}
