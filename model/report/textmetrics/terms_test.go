package textmetrics

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func TestFindings(t *testing.T) {
	for report, want := range map[string]string{
		"":                                                     "",
		ConstantReport:                                         "",
		"Small left pleural EFFUSIONS":                         "effusion",
		"No edema, effusion, or pneumothorax.":                 "",
		"No effusion. Mild edema.":                             "edema",
		"No effusion.Mild edema":                               "edema",
		"No effusion; mild edema":                              "edema",
		"No effusion\r\n\r\nMild edema":                        "edema",
		"No effusion or\nedema":                                "",
		"No 1.5 cm nodule":                                     "",
		"No effusion, but mild edema":                          "edema",
		"Cardiomegaly without edema":                           "cardiomegaly",
		"The heart is mildly enlarged":                         "cardiomegaly",
		"The heart is not enlarged":                            "",
		"Heart normal, hila enlarged":                          "",
		"The effusion has resolved":                            "",
		"The nodule is not clearly seen":                       "",
		"No change in the nodule":                              "nodule",
		"Pneumonia cannot be excluded":                         "airspace disease",
		"A pericardial effusion":                               "",
		"A massive hiatal hernia":                              "hiatal hernia",
		"Air-space disease":                                    "airspace disease",
		"Scarring/atelectasis, more scarring":                  "atelectasis,scarring",
		"An e\ufb00usion":                                      "effusion",
		"Heart as seen on this film and the hila are enlarged": "",
	} {
		if got := strings.Join(DefaultTerms().Findings(report), ","); got != want {
			t.Errorf("%q has findings %q, want %q", report, got, want)
		}
	}
}

func TestAListReplacesFindingsAndTheCuesThatItNames(t *testing.T) {
	terms := must(ParseTerms("Erguss: Pleuraerg*\nÖdem: Ödem\nnegates next: kein*\nignored:"))
	for report, want := range map[string][]string{
		"Pleuraergüsse, kein Ödem": {"erguss"},
		"No O\u0308dem. Effusion.": {"ödem"},
		"Ödem resolved":            nil,
	} {
		if got := terms.Findings(report); !slices.Equal(got, want) {
			t.Errorf("%q has findings %q, want %q", report, got, want)
		}
	}
}

const (
	sampleCues = "\nnegates next: no\nnegates previous:\nends negation: but\nignored:\n"
	sampleList = "effusion: effusion*, pleural fluid\nlarge heart: heart ... enlarged" + sampleCues
)

func TestAListHasOneSpellingHoweverItWasSaved(t *testing.T) {
	const want = "version: 1; effusion: effusion*, pleural fluid; large heart: heart ... enlarged; " +
		"negates next: no; negates previous:; ends negation: but; ignored:"
	for name, text := range map[string]string{
		"plain":         sampleList,
		"canonical":     want,
		"CRLF and BOM":  "\ufeff" + strings.ReplaceAll(sampleList, "\n", "\r\n"),
		"CR":            strings.ReplaceAll(sampleList, "\n", "\r"),
		"UTF-16":        must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(sampleList)),
		"capitals":      strings.ToUpper(sampleList),
		"autocorrected": strings.NewReplacer(" ... ", "…", " ", "\u00a0").Replace(sampleList),
		"untidy":        "# ours; new\n\n\tLarge_heart : heart...enlarged,\neffusion: pleural-fluid # too\neffusion:effusion*,effusion*" + sampleCues,
	} {
		if terms, err := ParseTerms(text); err != nil || terms.String() != want {
			t.Errorf("%s: got %v, %v", name, terms, err)
		}
	}
}

func numberedFindings(n int) (list string) {
	for i := range n {
		list += fmt.Sprintf("finding %02d: term%d\n", i, i)
	}
	return list
}

func TestTheLastOfTheMostFindingsIsRead(t *testing.T) {
	if got := must(ParseTerms(numberedFindings(maxFindings))).Findings("term63"); !slices.Equal(got, []string{"finding 63"}) {
		t.Errorf("got %q", got)
	}
}

func TestBadListsAreRefusedWithTheCause(t *testing.T) {
	for text, want := range map[string]string{
		"":                                       "has 0 findings",
		"negates next: no":                       "has 0 findings",
		"a: b\r\n\r\neffusion":                   `line 3 of the list of terms: "effusion" names no finding`,
		": b":                                    "names no finding",
		"a: b; c":                                `"c" names no finding`,
		"a:\nb":                                  `"a" has no terms`,
		"a: b c: d":                              "commas between terms",
		"a: b\tc":                                "has a tab",
		"a: *b":                                  "* only at the end",
		"a: *":                                   "* only at the end",
		"a: -":                                   "has no word",
		"a: ... b":                               "misplaces a gap",
		"a: b ...":                               "misplaces a gap",
		"a: b ... c ... d":                       "misplaces a gap",
		"a: b\nignore: c":                        `write "ignored"`,
		"version: 2\na: b":                       "upgrade",
		"a: \xd6dem":                             "save it as UTF-8",
		"a\x00:\x00b\x00":                        "save it as UTF-8",
		numberedFindings(65):                     "has 65 findings",
		"a: " + strings.Repeat("b", maxSpelling): "remove some terms",
	} {
		if _, err := ParseTerms(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %q", text, err, want)
		}
	}
}

func FuzzParseTerms(f *testing.F) {
	f.Add(defaultList, "The heart is enlarged, but no effusion is seen.")
	f.Add(sampleList, "Pleural fluid")
	f.Add("İ ℌ: ǅ…ﬁ*, a-\u0301", "ǆ x fin")
	f.Fuzz(func(t *testing.T, list, report string) {
		terms, err := ParseTerms(list)
		if err != nil {
			return
		}
		spelling := terms.String()
		again, err := ParseTerms(spelling)
		if err != nil || again.String() != spelling || strings.ContainsAny(spelling, "\r\n") {
			t.Fatalf("%q reads back as %q, %v", spelling, again, err)
		}
		if got, want := again.Findings(report), terms.Findings(report); !slices.Equal(got, want) {
			t.Fatalf("the spelling finds %q, and the list %q", got, want)
		}
		if reward := terms.Reward(report, list, DefaultWeights()); !(reward >= -0.1 && reward <= 0.9+1e-9) {
			t.Fatalf("the reward is %v", reward)
		}
	})
}
