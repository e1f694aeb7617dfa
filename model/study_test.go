package model

import (
	"slices"
	"testing"
)

func TestAnotherModelIsScoredOnTheSameImagesAndClasses(t *testing.T) {
	spec := testSpec(32, 3)
	spec.Classes = []string{"malignant", "normal", "benign"}
	m, prepared := must(New(spec, 1)), noise(spec, 6)
	like := noise(testSpec(28, 1), 6).Subset([]int{5, 1})
	got, own := must(m.OutcomesLike(t.Context(), like, prepared)), must(m.Outcomes(t.Context(), prepared))
	for i, want := range []int{5, 1} {
		p := own[want].Scores
		if o := got[i]; o.Label != like.Label(i) || !slices.Equal(o.Scores, []float64{p[1], p[2], p[0]}) || o.Predicted != (own[want].Predicted+2)%3 {
			t.Errorf("image %d gives %+v, from %+v", want, o, own[want])
		}
	}
	_, err := m.OutcomesLike(t.Context(), like, prepared.Subset([]int{5}))
	expectError(t, err, "1 is left out")
}
