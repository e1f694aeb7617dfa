package textmetrics

// Weights set the share of each score in a reward. Hallucination's is subtracted.
type Weights struct {
	BLEU, RougeL, FindingF1, Hallucination float64
}

// DefaultWeights count the findings for as much as the words.
func DefaultWeights() Weights {
	return Weights{BLEU: 0.3, RougeL: 0.2, FindingF1: 0.4, Hallucination: 0.1}
}

// Reward scores one draft, with a smoothed BLEU-4. Finding F1 is 1 when neither text has a finding,
// since the draft is then right. The reward is 0 if either has no words, so silence earns nothing.
func (t *Terms) Reward(draft, reference string, weights Weights) float64 {
	drafted, wanted := t.reading(draft), t.reading(reference)
	if len(drafted.words) == 0 || len(wanted.words) == 0 {
		return 0
	}
	hits, claims := float64((drafted.findings & wanted.findings).size()), float64(drafted.findings.size())
	f1 := 1.0
	if drafted.findings|wanted.findings != 0 {
		f1 = share(2*hits, claims+float64(wanted.findings.size()))
	}
	return weights.BLEU*smoothedBLEU(drafted.words, wanted.words) +
		weights.RougeL*float64(rougeL(drafted.words, wanted.words))/unit +
		weights.FindingF1*f1 -
		weights.Hallucination*share(claims-hits, claims)
}
