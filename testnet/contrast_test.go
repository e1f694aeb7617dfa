package testnet

import (
	"testing"

	"consilium/model/metrics"
)

func TestCorrectionsGoImageByImage(t *testing.T) {
	named := func(classes ...int) (outcomes []metrics.Outcome) {
		for _, class := range classes {
			outcomes = append(outcomes, metrics.Outcome{Label: 1, Predicted: class})
		}
		return outcomes
	}
	got := corrections("a", named(1, 0, 0, 2, 0, 1), named(1, 1, 1, 0, 0, 2))
	if want := (Corrections{Site: "a", Errors: 4, Corrected: 2, Introduced: 1}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
