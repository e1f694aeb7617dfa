// Package metrics scores a model from its predictions: exactly at one site, or from tallies that add up across sites.
package metrics

// Metrics say how well a model labels a set of images. No field is ever NaN: a ratio with nothing
// to divide by is zero.
type Metrics struct {
	Accuracy float64 `json:"accuracy"`
	// Precision, Recall and MacroF1 are means over the classes that occur or are predicted.
	Precision  float64 `json:"precision"`
	Recall     float64 `json:"recall"`
	MacroF1    float64 `json:"macro_f1"`
	WeightedF1 float64 `json:"weighted_f1"`
	// AUC is the mean one-vs-rest area under the ROC curve, over the classes that occur. It is
	// undefined, and given as zero, unless HasAUC.
	AUC float64 `json:"auc"`
	// AveragePrecision is the mean over a multi-label model's findings.
	AveragePrecision float64 `json:"average_precision,omitempty"`
	// Loss is the mean cross-entropy, with no class weights.
	Loss  float64 `json:"loss"`
	Count int     `json:"count"`
	// Confusion[i][j] counts the images of class i that were called j.
	Confusion [][]int `json:"confusion"`
	// MajorityAccuracy is what always naming the set's commonest class would score.
	MajorityAccuracy float64        `json:"majority_accuracy"`
	Classes          []ClassMetrics `json:"classes"`
	// Sites names those whose images a summed score covers.
	Sites []string `json:"sites,omitempty"`
	// Noise is the deviation of the privacy noise on each count of Confusion.
	Noise float64 `json:"noise,omitempty"`
	// Noised says that each site has moved its counts by a few, so that no two sums give its own away.
	Noised bool `json:"noised,omitempty"`
	// Means are a trainer's own scores. With no classes, Count is the number of their cases.
	Means map[string]float64 `json:"means,omitempty"`
	// Tables are a task's scores that need controls. Reports is one too, under the keys that it was released with.
	Tables  []Table `json:"tables,omitempty"`
	Reports *Drafts `json:"reports,omitempty"`
}

// Images is the number of images of a class.
func (m Metrics) Images(class int) (count int) {
	if m.Multilabel() {
		return m.Classes[class].Present
	}
	for _, n := range m.Confusion[class] {
		count += n
	}
	return count
}

// Legible reports whether there are images, and enough of them to show through any privacy noise.
func (m Metrics) Legible() bool {
	const deviations = 10
	return len(m.Means) > 0 || m.Count > 0 && float64(m.Count) >= deviations*m.Noise
}

// HasAUC reports whether two classes occur, and their ranking was summed and shows through any privacy noise.
func (m Metrics) HasAUC() bool {
	if m.Multilabel() {
		return m.Ranked() > 0
	}
	return m.Count > 0 && m.MajorityAccuracy < 1 && (m.Noise == 0 || m.AUC > 0)
}

// ClassMetrics score one class against the rest.
type ClassMetrics struct {
	Name        string  `json:"name"`
	Sensitivity float64 `json:"sensitivity"`
	Specificity float64 `json:"specificity"`
	Precision   float64 `json:"precision"`
	F1          float64 `json:"f1"`
	*Diagnostic         // only in a Result
	*Finding            // only of a multi-label model
}

// fromConfusion fills in all but AUC and Loss. Sites choose the best checkpoint by MacroF1, so it
// must come out the same on every CPU: it uses only integers, division and addition.
func fromConfusion(confusion [][]int, classes []string) Metrics {
	m := Metrics{Confusion: confusion, Classes: make([]ClassMetrics, len(classes))}
	actual, called := make([]int, len(classes)), make([]int, len(classes))
	for i, row := range confusion {
		for j, n := range row {
			actual[i] += n
			called[j] += n
			m.Count += n
		}
	}
	var correct, commonest, seen int
	for i, name := range classes {
		hits, others := confusion[i][i], m.Count-actual[i]
		class := ClassMetrics{
			Name:        name,
			Sensitivity: ratio(float64(hits), actual[i]),
			Specificity: ratio(float64(others-(called[i]-hits)), others),
			Precision:   ratio(float64(hits), called[i]),
			F1:          ratio(float64(2*hits), actual[i]+called[i]),
		}
		m.Classes[i] = class
		if actual[i]+called[i] > 0 {
			seen++
		}
		correct += hits
		commonest = max(commonest, actual[i])
		m.Precision += class.Precision
		m.Recall += class.Sensitivity
		m.MacroF1 = float64(m.MacroF1 + class.F1)
		m.WeightedF1 += float64(class.F1 * float64(actual[i])) // the conversion forbids a fused multiply-add
	}
	m.Accuracy = ratio(float64(correct), m.Count)
	m.MajorityAccuracy = ratio(float64(commonest), m.Count)
	m.Precision = ratio(m.Precision, seen)
	m.Recall = ratio(m.Recall, seen)
	m.MacroF1 = ratio(m.MacroF1, seen)
	m.WeightedF1 = ratio(m.WeightedF1, m.Count)
	return m
}

func ratio(sum float64, count int) float64 {
	if count == 0 {
		return 0
	}
	return float64(sum / float64(count))
}
