package metrics

import "slices"

// A Result is what a paper would report of a model on its test cases. What could not be had is nil.
type Result struct {
	Metrics
	Patients *int `json:"patients"`
	// Intervals has accuracy, macro_f1 and auc.
	Intervals   map[string]*Interval `json:"intervals"`
	ByPatient   *Metrics             `json:"by_patient"`
	Calibration *Calibration         `json:"calibration"`
	// BySite has the rows that sites have published. Only a federation's result has the key.
	BySite []SiteResult `json:"by_site,omitzero"`
}

// A SiteResult is a model's result at one site.
type SiteResult struct {
	Name string `json:"name"`
	// External says that the site had no part in the model, and is in no sum.
	External bool   `json:"external"`
	Metrics  Result `json:"metrics"`
}

// Diagnostic is what a Result adds to a class's metrics.
type Diagnostic struct {
	// PPV is nil if the class is never named, and NPV if it always is.
	PPV *float64 `json:"ppv"`
	NPV *float64 `json:"npv"`
	// Intervals has sensitivity, specificity, ppv and npv.
	Intervals map[string]*Interval `json:"intervals"`
}

// Predictions are a model's outcomes on one set.
type Predictions struct {
	Classes  []string
	Outcomes []Outcome
	// Units lists the outcomes of each patient.
	Units [][]int
	// Decide is the model's decision rule. Without one, the likeliest class is named.
	Decide func(scores []float64) int
}

// Result scores the predictions exactly, and tallies them.
func (p Predictions) Result() (Result, Tally) {
	m, tally := Measure(p.Outcomes, p.Classes)
	r := NewResult(m)
	if !m.Classifies() {
		return r, tally
	}
	places := exactPlaces(p)
	pooled := p.count(places)
	r.setIntervals(pooled, p.squares(pooled, places))
	byPatient, _ := Measure(p.byPatient(), p.Classes)
	r.ByPatient, r.Calibration = &byPatient, new(calibration(p.Outcomes, p.Classes))
	return r, tally
}

// NewResult has only what follows from the confusion matrix.
func NewResult(m Metrics) Result {
	if m.Multilabel() {
		return summedFindings(m, nil, nil)
	}
	m.Classes = slices.Clone(m.Classes)
	for class := range m.Classes {
		var called int
		for _, row := range m.Confusion {
			called += row[class]
		}
		d := new(Diagnostic)
		if called > 0 {
			d.PPV = new(m.Classes[class].Precision)
		}
		if cleared := m.Count - called; cleared > 0 {
			d.NPV = new(ratio(float64(cleared-m.Images(class)+m.Confusion[class][class]), cleared))
		}
		m.Classes[class].Diagnostic = d
	}
	return Result{Metrics: m}
}

// byPatient gives each patient the mean of their images' scores, and the commonest of their labels.
func (p Predictions) byPatient() (patients []Outcome) {
	for _, unit := range p.Units {
		if len(unit) == 1 {
			patients = append(patients, p.Outcomes[unit[0]])
			continue
		}
		patient, labels := Outcome{Scores: make([]float64, len(p.Classes))}, make([]int, len(p.Classes))
		for _, image := range unit {
			labels[p.Outcomes[image].Label]++
			for class, score := range p.Outcomes[image].Scores {
				patient.Scores[class] += score
			}
		}
		for class := range patient.Scores {
			patient.Scores[class] /= float64(len(unit))
		}
		if patient.Label, patient.Predicted = slices.Index(labels, slices.Max(labels)), patient.likeliest(); p.Decide != nil {
			patient.Predicted = p.Decide(patient.Scores)
		}
		patients = append(patients, patient)
	}
	return patients
}
