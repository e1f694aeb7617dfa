package textmetrics

import "math"

// Scores say how near one generator's drafts come to the references. Each lies within 0 to 1.
type Scores struct {
	BLEU1  float64 `json:"bleu1"`
	BLEU2  float64 `json:"bleu2"`
	BLEU3  float64 `json:"bleu3"`
	BLEU4  float64 `json:"bleu4"`
	RougeL float64 `json:"rouge_l"`
	Meteor float64 `json:"meteor"`
	// FindingF1 is micro-averaged over the findings.
	FindingF1 float64 `json:"finding_f1"`
	// Hallucination is the share of the drafts' findings that their references lack.
	Hallucination float64 `json:"hallucination"`
}

// A Comparison sets a model's scores beside those of two controls that ignore the image.
type Comparison struct {
	Model Scores `json:"model"`
	// Constant scores ConstantReport as the draft for every image.
	Constant Scores `json:"constant"`
	// Shuffled scores the model's drafts, each against the reference of another image.
	Shuffled      Scores   `json:"shuffled"`
	Count         int      `json:"count"`
	FindingF1Gain Gain     `json:"finding_f1_gain"`
	Variance      Variance `json:"variance"`
}

// Gain holds the 95% intervals, low end first, of the model's score minus each control's.
type Gain struct {
	Constant [2]float64 `json:"constant"`
	Shuffled [2]float64 `json:"shuffled"`
}

// Variance holds the squared standard errors of two of the model's scores.
type Variance struct {
	RougeL    float64 `json:"rouge_l"`
	FindingF1 float64 `json:"finding_f1"`
}

// Comparison gives finite figures for any lanes at all. Sites choose a checkpoint by ROUGE-L and
// finding F1, so those, their variances and the gains come out the same on every CPU: the
// conversions around products forbid a fused multiply-add.
func (t Tally) Comparison() Comparison {
	if t[CountLane] <= 0 {
		return Comparison{}
	}
	c := Comparison{
		Model:         t.scores(model),
		Constant:      t.scores(constant),
		Shuffled:      t.scores(shuffled),
		Count:         int(min(t[CountLane], math.MaxInt32)),
		FindingF1Gain: Gain{Constant: t.gainOver(constant), Shuffled: t.gainOver(shuffled)},
	}
	spread := t.mean(rougeSquaresLane) - float64(c.Model.RougeL*c.Model.RougeL)
	c.Variance = Variance{RougeL: share(spread, t.sum(CountLane)-1), FindingF1: t.f1Variance([generators]float64{model: 1})}
	return c
}

func (t *Tally) sum(lane int) float64 { return float64(max(0, t[lane])) }

// mean is the mean over cases of a score that was summed in units.
func (t *Tally) mean(lane int) float64 { return share(t.sum(lane), unit*t.sum(CountLane)) }

func (t *Tally) scores(generator int) Scores {
	first := generator * generatorLanes
	var precisions [orders]float64
	for i := range precisions {
		precisions[i] = share(t.sum(first+sharedGramsLane+i), t.sum(first+draftedGramsLane+i))
	}
	b := bleu(precisions, t.sum(first+draftedGramsLane), t.sum(referenceWordsLane))
	f1, _ := t.f1(generator)
	claims := t.sum(first + claimsLane)
	return Scores{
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

// Mean averages several comparisons field by field, and rounds the count. The intervals and
// variances are then those of a typical member, not those of the mean.
func Mean(all []Comparison) (mean Comparison) {
	if len(all) == 0 {
		return mean
	}
	var count float64
	sums := mean.figures()
	for _, c := range all {
		count += float64(c.Count)
		for i, figure := range c.figures() {
			*sums[i] += *figure
		}
	}
	for _, sum := range sums {
		*sum /= float64(len(all))
	}
	mean.Count = int(math.Round(count / float64(len(all))))
	return mean
}

func (c *Comparison) figures() []*float64 {
	gain := &c.FindingF1Gain
	all := []*float64{&gain.Constant[0], &gain.Constant[1], &gain.Shuffled[0], &gain.Shuffled[1], &c.Variance.RougeL, &c.Variance.FindingF1}
	for _, s := range []*Scores{&c.Model, &c.Constant, &c.Shuffled} {
		all = append(all, &s.BLEU1, &s.BLEU2, &s.BLEU3, &s.BLEU4, &s.RougeL, &s.Meteor, &s.FindingF1, &s.Hallucination)
	}
	return all
}
