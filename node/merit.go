package node

import (
	"consilium/aggregate"
	"consilium/model"
	"consilium/model/external"
	"consilium/model/report/wording"
	"consilium/node/charter"
)

// extraLanes is the length of evaluation.extra under a charter.
func extraLanes(rules *charter.Charter) int {
	if rules.Drafts() {
		return wording.Lanes
	}
	return 2 * len(rules.Means())
}

func (e *evaluation) drafts() wording.Comparison {
	var tally wording.Tally
	copy(tally[:], e.extra)
	return tally.Comparison()
}

func (e *evaluation) sumOf(mean int) external.Sum {
	if 2*mean+1 >= len(e.extra) {
		return external.Sum{}
	}
	return external.Sum{Merit: e.extra[2*mean], Cases: e.extra[2*mean+1]}
}

func (e *evaluation) metrics(rules *charter.Charter) model.Metrics {
	metrics := e.tally.Metrics(rules.Classes)
	metrics.Sites, metrics.Noised = e.sites, e.inexact
	for i, mean := range rules.Means() {
		mean.AddTo(&metrics, e.sumOf(i))
	}
	if rules.Drafts() {
		metrics.Reports = new(e.drafts())
	}
	return metrics
}

// merit is the score that picks the best checkpoint and that the gate watches, from 0 to 1. All CPUs must agree on it.
func (e *evaluation) merit(rules *charter.Charter) aggregate.Estimate {
	if rules.Drafts() {
		drafts := e.drafts()
		value, variance := drafts.Merit()
		return aggregate.Estimate{Known: drafts.Count > 0, Value: value, Variance: variance + e.noiseVariance(float64(drafts.Count))}
	}
	if mean := rules.BestMean(); mean >= 0 {
		sum := e.sumOf(mean)
		cases := float64(max(1, sum.Cases))
		return aggregate.Estimate{Known: sum.Cases > 0, Value: sum.Share(), Variance: shareVariance(sum.Share(), cases) + e.noiseVariance(cases)}
	}
	metrics := e.tally.Metrics(rules.Classes)
	return aggregate.Estimate{Known: metrics.Legible(), Value: metrics.MacroF1, Variance: e.macroF1Variance(metrics), AUC: metrics.AUC}
}

// ruined reports whether the model that a site has scored is far worse than one that merely guesses.
func (e *evaluation) ruined(rules *charter.Charter) bool {
	const ruinedLoss, ruinedShare = 10, 0.01
	if rules.BestMean() >= 0 {
		merit := e.merit(rules)
		return merit.Known && merit.Value < ruinedShare
	}
	if rules.Private() { // the exact loss may decide nothing that the members see
		return true
	}
	return e.own != nil && e.own.Validation.Loss > ruinedLoss
}

// shareVariance is the most that a mean of cases from 0 to 1 can have. The share is pulled a little
// towards one half, so that a perfect score on a few cases is not certain.
func shareVariance(share, cases float64) float64 {
	share = (float64(share*cases) + 1) / (cases + 2)
	return float64(float64(share*(1-share)) / cases)
}

// noiseVariance bounds what the sites' own noise adds to a mean over so many cases: each moves it by one case at most.
func (e *evaluation) noiseVariance(cases float64) float64 {
	if !e.inexact {
		return 0
	}
	return float64(float64(len(e.sites)) / max(1, float64(cases*cases)))
}

// macroF1Variance takes each class's F1 for a share of that class's images.
func (e *evaluation) macroF1Variance(m model.Metrics) float64 {
	var sum, classes float64
	for i, class := range m.Classes {
		if images := float64(m.Images(i)); images > 0 {
			sum += shareVariance(class.F1, images) + float64(m.Noise*m.Noise)/float64(images*images) + e.noiseVariance(images)
			classes++
		}
	}
	return sum / max(1, float64(classes*classes))
}
