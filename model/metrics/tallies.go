package metrics

import (
	"math"
	"math/rand/v2"
	"slices"
)

// Tallies hold a Tally of two classes for each finding, and the images on which any is known.
type Tallies struct {
	Images int64
	Each   []Tally
}

// TalliesLen is the length of Tallies.Lanes.
func TalliesLen(findings int) int { return 1 + findings*(2+TallyLen(2)) }

// Lanes lays the tallies out for a sum, with the images first.
func (t Tallies) Lanes() []int64 {
	lanes := []int64{t.Images}
	for _, own := range t.Each {
		lanes = append(append(lanes, own.Loss, own.Variance), own.Counts...)
	}
	return lanes
}

// ReadTallies undoes Lanes. Those of the wrong length count as empty.
func ReadTallies(lanes []int64, findings int) Tallies {
	if len(lanes) != TalliesLen(findings) {
		lanes = make([]int64, TalliesLen(findings))
	}
	t := Tallies{Images: lanes[0]}
	for own := range slices.Chunk(lanes[1:], 2+TallyLen(2)) {
		t.Each = append(t.Each, Tally{Loss: own[0], Variance: own[1], Counts: slices.Clone(own[2:])})
	}
	return t
}

// Metrics is as Tally's, and takes any sum likewise.
func (t Tallies) Metrics(findings []string) Metrics {
	var each []Metrics
	var precisions []float64
	for _, own := range t.Each {
		each, precisions = append(each, own.Metrics(sides)), append(precisions, averagePrecision(own.sane(2).histograms(1, 2)))
	}
	return joinFindings(findings, int(min(max(t.Images, 0), math.MaxInt32)), each, precisions)
}

// ROC gives the curve of each finding that has an AUC.
func (t Tallies) ROC(findings []string) []Curve {
	curves := []Curve{}
	for finding, class := range t.Metrics(findings).Classes {
		if both := t.Each[finding].ROC(sides); class.AUC != nil && len(both) == len(sides) {
			curves = append(curves, Curve{class.Name, both[1].Points})
		}
	}
	return curves
}

// Consistent is as Tally's, and no finding may be known on more images than there are, but for the noise of so many sites.
func (t Tallies) Consistent(sites int) bool {
	const mostNoise = 6 // on the images, and on each side of a finding
	return t.Images >= 0 && !slices.ContainsFunc(t.Each, func(own Tally) bool {
		return !own.Consistent(2) || own.Variance != 0 || sum(own.Images(2))-t.Images > int64(mostNoise*sites)
	})
}

// Noised is as Tally's for each finding. draw gives the same stream for the same arguments.
func (t Tallies) Noised(draw func(of ...any) *rand.Rand) Tallies {
	noised := Tallies{Images: t.Images}
	if t.Images > 0 {
		noised.Images = max(1, t.Images+CountNoise(t.Images, draw("images", t.Images)))
	}
	for finding, own := range t.Each {
		perAnswer := draw("matrix", finding, own.Counts[:4])
		own = own.Noised(2, draw("images", finding, own.Images(2)), perAnswer)
		if reach := own.Loss / max(1, 2*sum(own.Images(2))); reach > 0 { // half of what a mean image adds
			own.Loss += draw("loss", finding, own.Loss).Int64N(2*reach+1) - reach
		}
		noised.Each = append(noised.Each, own)
	}
	return noised
}

// Thinned returns the tallies of so many of the images.
func (t Tallies) Thinned(images int64, random *rand.Rand) Tallies {
	thinned := Tallies{Images: images}
	for _, own := range t.Each {
		thinned.Each = append(thinned.Each, own.Thinned(2, min(images, sum(own.Images(2))*images/max(1, t.Images)), random))
	}
	return thinned
}
