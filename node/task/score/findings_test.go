package score

import (
	"crypto/sha256"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"consilium/model/metrics"
)

func TestTheScoresOfFindingsAreNoisedAndThinnedAsWholes(t *testing.T) {
	d, random := metrics.Detections{Findings: []string{"a", "b"}, Thresholds: []float64{0.5, 0.5}}, rand.New(rand.NewPCG(1, 1))
	for image := range 400 {
		p := random.Float64()
		d.Marks, d.Probabilities = append(d.Marks, []int8{int8(p + random.Float64()), int8(image%3 - 1)}), append(d.Probabilities, []float64{p, p})
		d.Units = append(d.Units, []int{image})
	}
	schema := OfFindings(d.Findings, 0)
	exact, tallies := d.Measure()
	e := schema.Empty()
	e.Extra = tallies.Lanes()
	draw := func(of ...any) *rand.Rand { return rand.New(rand.NewChaCha8(sha256.Sum256(fmt.Append(nil, of...)))) }

	noised := schema.Noised(e, draw, nil)
	if again := schema.Noised(e, draw, nil); !slices.Equal(noised.Extra, again.Extra) || !slices.Equal(e.Extra, tallies.Lanes()) {
		t.Error("asking again gives another answer, or changes the first")
	}
	if m := schema.Metrics(&noised); !schema.Consistent(&noised, 1) || m.Count == 400 || m.Classes[0].Present == exact.Classes[0].Present {
		t.Errorf("the noised scores are not consistent, or show the counts: %v", m.FindingsTable())
	}
	thinned := schema.Thinned(noised, 200, random)
	if estimate := schema.Objective.Estimate(&thinned); !schema.Consistent(&thinned, 1) || schema.Cases(&thinned) != 200 || math.Abs(estimate.Value-exact.AUC) > 0.03 {
		t.Errorf("%d thinned cases give %+v, and all %.3f", schema.Cases(&thinned), estimate, exact.AUC)
	}
	if empty := schema.Empty(); schema.Objective.Estimate(&empty).Known || len(schema.ROC(&e)) != 2 {
		t.Error("no cases give an AUC, or a finding has no curve")
	}
}
