package textmetrics

// Objective is the mean of the model's ROUGE-L and finding F1, with the most that its variance can be. Words alone
// would favour one normal report for all, and findings alone a mere list. It is the same on every CPU.
func (c Comparison) Objective() (value, variance float64) {
	return (c.Model.RougeL + c.Model.FindingF1) / 2, (c.Variance.RougeL + c.Variance.FindingF1) / 2
}

// ScoreNames head the figures of List.
var ScoreNames = [...]string{"BLEU-1", "BLEU-2", "BLEU-3", "BLEU-4", "ROUGE-L", "METEOR", "finding F1", "hallucination"}

// List gives the scores for a table.
func (s Scores) List() [len(ScoreNames)]float64 {
	return [...]float64{s.BLEU1, s.BLEU2, s.BLEU3, s.BLEU4, s.RougeL, s.Meteor, s.FindingF1, s.Hallucination}
}
