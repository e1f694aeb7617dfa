package metrics

import "fmt"

// TextScores say how near one generator's drafts come to the references. Each lies within 0 to 1.
type TextScores struct {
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

// Drafts sets the scores of a model's reports beside those of two controls that ignore the image.
type Drafts struct {
	Model TextScores `json:"model"`
	// Constant scores one normal report as the draft for every image.
	Constant TextScores `json:"constant"`
	// Shuffled scores the model's drafts, each against the reference of another image.
	Shuffled TextScores `json:"shuffled"`
	Count    int        `json:"count"`
	// FindingF1Gain holds the 95% intervals, low end first, of the model's score minus each control's.
	FindingF1Gain struct {
		Constant [2]float64 `json:"constant"`
		Shuffled [2]float64 `json:"shuffled"`
	} `json:"finding_f1_gain"`
	// Variance holds the squared standard errors of two of the model's scores.
	Variance struct {
		RougeL    float64 `json:"rouge_l"`
		FindingF1 float64 `json:"finding_f1"`
	} `json:"variance"`
}

func (s TextScores) values() []float64 {
	return []float64{s.BLEU1, s.BLEU2, s.BLEU3, s.BLEU4, s.RougeL, s.Meteor, s.FindingF1, s.Hallucination}
}

func (d *Drafts) table() Table {
	gain := d.FindingF1Gain
	return Table{
		Key: "reports", Name: "Drafts", Count: d.Count,
		Columns: []Column{
			{"bleu1", "BLEU-1", 0}, {"bleu2", "BLEU-2", 0}, {"bleu3", "BLEU-3", 0}, {"bleu4", "BLEU-4", 0},
			{"rouge_l", "ROUGE-L", 2}, {"meteor", "METEOR", 0}, {"finding_f1", "finding F1", 1}, {"hallucination", "hallucination", 0},
		},
		Values: d.Model.values(),
		Controls: []Control{
			{Key: "shuffled", Name: "shuffled among the images", Short: "shuffled", Values: d.Shuffled.values()},
			{Key: "constant", Name: "one normal report for all", Short: "one normal report", Values: d.Constant.values(), Fixed: true},
		},
		Verdict: fmt.Sprintf("With 95%% confidence, the finding F1 of {model} less that of its shuffled drafts is %+.3f to %+.3f,\nand less that of the normal report %+.3f to %+.3f.",
			gain.Shuffled[0], gain.Shuffled[1], gain.Constant[0], gain.Constant[1]),
		Note: "Drafts depend on the image only as far as they beat both controls. Findings are read by a list of terms, not by a radiologist.",
	}
}
