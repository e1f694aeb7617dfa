package score

import (
	"consilium/aggregate"
	"consilium/model/metrics"
)

// An Objective is the score that picks the best checkpoint and that the gate watches, from 0 to 1.
// Its estimate must have the same bits on every CPU, so each product is rounded explicitly.
type Objective interface {
	Name() string
	Estimate(*Evaluation) aggregate.Estimate
}

// A Ranged objective is a share of the way from the worst to the best value of a score with units of its own.
type Ranged interface {
	// At is the value in those units.
	At(share float64) float64
	// AtWorst reports whether an evaluation is about as bad as one can be.
	AtWorst(*Evaluation) bool
}

// MacroF1 is the objective of a classifier with these classes.
type MacroF1 []string

// Name is the one that alerts give.
func (MacroF1) Name() string { return "macro-F1" }

// Estimate is unknown where noise hides the counts.
func (classes MacroF1) Estimate(e *Evaluation) aggregate.Estimate {
	m := e.Tally.Metrics(classes)
	return aggregate.Estimate{Known: m.Legible(), Value: m.MacroF1, Variance: e.macroF1Variance(m), AUC: m.AUC}
}

// macroF1Variance takes each class's F1 for a share of that class's images.
func (e *Evaluation) macroF1Variance(m metrics.Metrics) float64 {
	var sum, classes float64
	for i, class := range m.Classes {
		if images := float64(m.Images(i)); images > 0 {
			sum += ShareVariance(class.F1, images) + float64(m.Noise*m.Noise)/float64(images*images) + e.NoiseVariance(images)
			classes++
		}
	}
	return sum / max(1, float64(classes*classes))
}

// ShareVariance is the most that a mean of cases from 0 to 1 can have. The share is pulled a little
// towards one half, so that a perfect score on a few cases is not certain.
func ShareVariance(share, cases float64) float64 {
	share = (float64(share*cases) + 1) / (cases + 2)
	return float64(float64(share*(1-share)) / cases)
}

// NoiseVariance bounds what the sites' own noise adds to a mean over so many cases: each moves it by one case at most.
func (e *Evaluation) NoiseVariance(cases float64) float64 {
	if !e.Noised {
		return 0
	}
	return float64(float64(len(e.Sites)) / max(1, float64(cases*cases)))
}
