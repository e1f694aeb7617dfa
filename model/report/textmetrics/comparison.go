package textmetrics

import (
	"math"

	"consilium/model/metrics"
)

// Comparison gives finite figures for any lanes at all. Sites choose a checkpoint by ROUGE-L and
// finding F1, so those, their variances and the gains come out the same on every CPU: the
// conversions around products forbid a fused multiply-add.
func (t Tally) Comparison() (c metrics.Drafts) {
	if t[CountLane] <= 0 {
		return c
	}
	c.Model, c.Constant, c.Shuffled = t.scores(model), t.scores(constant), t.scores(shuffled)
	c.Count = int(min(t[CountLane], math.MaxInt32))
	c.FindingF1Gain.Constant, c.FindingF1Gain.Shuffled = t.gainOver(constant), t.gainOver(shuffled)
	spread := t.mean(rougeSquaresLane) - float64(c.Model.RougeL*c.Model.RougeL)
	c.Variance.RougeL, c.Variance.FindingF1 = share(spread, t.sum(CountLane)-1), t.f1Variance([generators]float64{model: 1})
	return c
}

func (t *Tally) sum(lane int) float64 { return float64(max(0, t[lane])) }

// mean is the mean over cases of a score that was summed in units.
func (t *Tally) mean(lane int) float64 { return share(t.sum(lane), unit*t.sum(CountLane)) }

func (t *Tally) scores(generator int) metrics.TextScores {
	first := generator * generatorLanes
	var precisions [orders]float64
	for i := range precisions {
		precisions[i] = share(t.sum(first+sharedGramsLane+i), t.sum(first+draftedGramsLane+i))
	}
	b := bleu(precisions, t.sum(first+draftedGramsLane), t.sum(referenceWordsLane))
	f1, _ := t.f1(generator)
	claims := t.sum(first + claimsLane)
	return metrics.TextScores{
		BLEU1: b[0], BLEU2: b[1], BLEU3: b[2], BLEU4: b[3],
		RougeL:        t.mean(first + rougeLane),
		Meteor:        t.mean(first + meteorLane),
		FindingF1:     f1,
		Hallucination: share(claims-t.sum(first+hitsLane), claims),
	}
}

func (t *Tally) f1(generator int) (f1, denominator float64) {
	first := generator * generatorLanes
	denominator = t.sum(first+claimsLane) + t.sum(referenceFindingsLane)
	return share(2*t.sum(first+hitsLane), denominator), denominator
}

// f1Variance is the variance of a weighted sum of the generators' F1s, by the delta method. A case
// moves a ratio N/D by (n − d·N/D)/D. Those moves sum to zero, so their squares sum to the variance.
func (t *Tally) f1Variance(weights [generators]float64) float64 {
	var slopes [f1Parts]float64
	for generator, weight := range weights {
		if f1, denominator := t.f1(generator); denominator > 0 {
			slopes[2*generator], slopes[2*generator+1] = weight/denominator, -weight*f1/denominator
		}
	}
	var squares float64
	for i, a := range slopes {
		for j, b := range slopes {
			squares += float64(a * b * t.sum(productLane(i, j)))
		}
	}
	return share(squares*t.sum(CountLane), t.sum(CountLane)-1)
}

func (t *Tally) gainOver(control int) [2]float64 {
	if t[CountLane] < 2 {
		return [2]float64{-1, 1}
	}
	const deviations = 1.959964
	weights := [generators]float64{model: 1}
	weights[control] = -1
	margin := float64(deviations * math.Sqrt(t.f1Variance(weights)))
	ours, _ := t.f1(model)
	theirs, _ := t.f1(control)
	return [2]float64{max(-1, ours-theirs-margin), min(1, ours-theirs+margin)}
}

// Objective is the mean of the model's ROUGE-L and finding F1, with the most that its variance can be. Words alone
// would favour one normal report for all, and findings alone a mere list. It is the same on every CPU.
func Objective(c metrics.Drafts) (value, variance float64) {
	return (c.Model.RougeL + c.Model.FindingF1) / 2, (c.Variance.RougeL + c.Variance.FindingF1) / 2
}
