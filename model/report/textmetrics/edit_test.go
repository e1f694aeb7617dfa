package textmetrics

import (
	"slices"
	"strings"
	"testing"
)

func TestEditKeepsToTheVerdicts(t *testing.T) {
	for _, c := range []struct{ draft, present, absent, want string }{
		{"Small effusion.|Old fracture.|Trachea is midline.", "effusion", "", "Small effusion.|Trachea is midline."},
		{"No effusion or pneumothorax.", "", "effusion", "No effusion."},
		{"No effusion or pneumothorax.", "", "effusion|pneumothorax", "No effusion or pneumothorax."},
		{"Heart size is normal.|No effusion.", "cardiomegaly|effusion", "", "Cardiomegaly.|Effusion."},
		{"The lungs are clear.|Heart size is normal.", "", "cardiomegaly|opacity", "Heart size is normal."},
		{"No acute bony abnormality.|No acute cardiopulmonary process.", "", "effusion", ""},
		{"Heart size is enlarged.|Nodule and atelectasis.", "cardiomegaly|atelectasis", "", "Heart size is enlarged.|Atelectasis."},
	} {
		got := DefaultTerms().Edit(strings.Split(c.draft, "|"), strings.Split(c.present, "|"), strings.Split(c.absent, "|"))
		if strings.Join(got, "|") != c.want {
			t.Errorf("%q becomes %q, and should be %q", c.draft, got, c.want)
		}
	}
}

func TestEveryFindingCanBeStated(t *testing.T) {
	terms := DefaultTerms()
	if got := terms.Findings(strings.Join(terms.Edit(nil, terms.Names(), nil), " ")); !slices.Equal(got, terms.Names()) {
		t.Errorf("only %q are read", got)
	}
}

func TestDenialsAreNoFindings(t *testing.T) {
	terms, err := ParseTerms("erguss: erguss; denies erguss: winkel frei; denies pain: schmerzfrei; negates next: kein")
	if err != nil {
		t.Fatal(err)
	}
	again, err := ParseTerms(terms.String())
	if err != nil || !slices.Equal(again.Names(), []string{"denies pain", "erguss"}) {
		t.Fatalf("%q is read as %v, with the error %v", terms, again, err)
	}
	if got := again.Edit([]string{"Winkel frei."}, nil, nil); got != nil {
		t.Errorf("got %q", got)
	}
	if got := again.Edit([]string{"Schmerzfrei, kein Erguss."}, nil, []string{"erguss"}); got != nil {
		t.Errorf("a denial is added in English: %q", got)
	}
}
