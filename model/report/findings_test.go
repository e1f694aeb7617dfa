package report

import (
	"bytes"
	"reflect"
	"slices"
	"testing"

	"consilium/model/data"
	"consilium/model/head"
	"consilium/model/report/textmetrics"
)

// withFractures has the bright images' effusion, and a fracture that nothing in an image shows.
func withFractures(seed uint64, n int) *data.Set {
	return cases(seed, n).WithReports(func(i int) string {
		return []string{"Small effusion.", "No effusion."}[i%2] + []string{" Fracture.", " No fracture."}[i/2%2]
	})
}

func TestFinishedDraftsStickToTheHead(t *testing.T) {
	spec, set, unseen := tiny, withFractures(1, 48), withFractures(3, 8)
	spec.Terms = must(textmetrics.ParseTerms("fluid: effusion*; fracture: fracture*; nodule: nodule*"))
	m := train(t, must(New(spec, 1, tinyFiles...)), withFractures(1, 16), 8, nil)
	raw := must(m.Evaluate(t.Context(), unseen, Scoring{})).Drafts[0]
	if !slices.Contains(spec.Terms.Findings(raw.Text+" "), "fluid") || len(sentences(raw.Text)) < 2 || raw.NotAssessed != nil {
		t.Fatalf("before it is finished, the model should speak of both findings: %+v", raw)
	}
	m.Finish(spec.Finishing().Local(must(m.Cases(t.Context(), set, nil)), must(m.Cases(t.Context(), withFractures(2, 40), nil))))
	drafts := must(m.Evaluate(t.Context(), unseen, Scoring{})).Drafts
	for i, d := range drafts {
		want := []string{"Small effusion.", "No effusion."}[i%2] + " Not assessed: fracture, nodule."
		if d.String() != want || len(d.Findings) != 1 || d.Findings[0].Verdict != []string{Present, Absent}[i%2] {
			t.Errorf("draft %d is %q, with %+v", i, d, d.Findings)
		}
	}

	file := saved(m)
	again := must(Load(fileOf(t, file)))
	if got := must(again.Evaluate(t.Context(), unseen, Scoring{})).Drafts; !reflect.DeepEqual(got, drafts) || !bytes.Equal(saved(again), file) {
		t.Errorf("once loaded it gives other bytes, or %+v", got)
	}
	for from, to := range map[string]string{`"detectors"`: `"detectorz"`, "calibrated.bias": "calibrated.gone"} {
		_, err := Load(fileOf(t, bytes.Replace(file, []byte(from), []byte(to), 1)))
		expectError(t, err, "again")
	}
	if check(t, m.SetState(m.State())); m.Finished() {
		t.Error("the head outlives the state")
	}
}

func TestNothingIsAssessedWithoutValidation(t *testing.T) {
	m := newTiny()
	m.Finish(tiny.Finishing().Local(must(m.Cases(t.Context(), cases(1, 8), nil)), head.Cases{}))
	if got := m.NotAssessed(); !slices.Equal(got, m.spec.Terms.Names()) {
		t.Errorf("only %q are not assessed", got)
	}
}

func TestAnEmptyReportIsNoEvidenceOfAbsence(t *testing.T) {
	set := cases(1, 4).WithReports(func(i int) string { return []string{"", written[0]}[i%2] })
	if c := must(newTiny().Cases(t.Context(), set, nil)); len(c.Marks) != 2 || len(c.Units) != 2 || !slices.Contains(c.Marks[1], head.Present) {
		t.Errorf("the marks are %v", c.Marks)
	}
}

// A federation's stored head is in these terms.
func TestTheSketchNeverChanges(t *testing.T) {
	features := make([]float32, 2*sketchWidth)
	for i := range features {
		features[i] = float32(i)
	}
	if got := sketch(features)[:6]; !slices.Equal(got, []float32{3071, 1535, -1539, -1541, -1543, -1535}) {
		t.Errorf("got %v", got)
	}
}

func TestTheMeanFeaturesSingleNoImageOut(t *testing.T) {
	// Of six images, so many have a report and so many are in the mean.
	for reported, measured := range map[int]int{5: 5, 1: 6, 0: 6} {
		set := cases(1, 6).WithReports(func(i int) string { return map[bool]string{true: "Clear."}[i < reported] })
		m := newTiny()
		check(t, NewTrainer(m, set, DefaultTraining()).prepare(t.Context(), 1, nil))
		want := newTiny()
		want.measureOnce(m.features[set][:measured])
		if !slices.Equal(m.State(), want.State()) {
			t.Errorf("with %d reports, the statistics are not those of the first %d images", reported, measured)
		}
	}
}
