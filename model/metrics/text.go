package metrics

import (
	"fmt"
	"strings"
)

// mostClassesShown keeps a table of classes brief.
const mostClassesShown = 20

// A Figure is a score that has an interval, under its Key.
type Figure struct {
	Key string
	Score
}

// Leading lists accuracy, AUC and macro-F1.
func (m Metrics) Leading() []Figure {
	return []Figure{{"accuracy", Score{"accuracy", m.Accuracy}}, {"auc", Score{"AUC", m.AUC}}, {"macro_f1", Score{"macro-F1", m.MacroF1}}}
}

// Text gives three places, or a dash for what is undefined.
func Text(figure *float64) string {
	if figure == nil {
		return "-"
	}
	return fmt.Sprintf("%.3f", *figure)
}

func (i *Interval) String() string {
	if i == nil {
		return "-"
	}
	return fmt.Sprintf("%.3f to %.3f", i[0], i[1])
}

// Sentences give the patients, the intervals and the scores by patient, for a terminal or a page.
func (r Result) Sentences() []string {
	if r.Patients == nil {
		return nil
	}
	cohort := fmt.Sprintf("The images are of %d patients.", *r.Patients)
	switch *r.Patients {
	case 1:
		cohort = "The images are of one patient."
	case r.Count:
		cohort = fmt.Sprintf("Each of the %d images counts as a patient, as no two share a patient id.", r.Count)
	}
	if *r.Patients < LeastPatients {
		return []string{fmt.Sprintf("%s That is too few for an interval, which needs %d.", cohort, LeastPatients)}
	}
	if r.Multilabel() {
		return []string{cohort, r.findingsSentence()}
	}
	var intervals, byPatient []string
	for _, f := range r.Leading() {
		if interval := r.Intervals[f.Key]; interval != nil {
			intervals = append(intervals, f.Name+" "+interval.String())
		}
	}
	sentences := []string{cohort, "95% intervals: " + strings.Join(intervals, ", ") + "."}
	if r.Intervals["macro_f1"] == nil {
		sentences[1] += fmt.Sprintf(" AUC and macro-F1 need %d patients in each class.", LeastPatients)
	}
	if r.ByPatient == nil || *r.Patients == r.Count {
		return sentences
	}
	for _, f := range r.ByPatient.Leading() {
		if f.Key != "auc" || r.ByPatient.HasAUC() {
			byPatient = append(byPatient, f.Name+" "+Text(&f.Value))
		}
	}
	return append(sentences, "With one answer for each patient: "+strings.Join(byPatient, ", ")+".")
}

// DiagnosticTable has a heading, and a row for each class. It is nil where the classes are many, or the patients too few.
func (r Result) DiagnosticTable() [][]string {
	if r.Multilabel() {
		return r.findingsDiagnostics()
	}
	if r.Intervals["accuracy"] == nil || len(r.Classes) > mostClassesShown {
		return nil
	}
	rows := [][]string{{"class", "sensitivity", "specificity", "PPV", "NPV"}}
	for i, class := range r.Classes {
		figures, row := [...]*float64{ppv: class.PPV, npv: class.NPV}, []string{class.Name}
		if r.Images(i) > 0 {
			figures[sensitivity] = &class.Sensitivity
		}
		if r.Images(i) < r.Count {
			figures[specificity] = &class.Specificity
		}
		for j, key := range diagnosticKeys {
			cell := Text(figures[j])
			if interval := class.Intervals[key]; interval != nil {
				cell += fmt.Sprintf(" (%.2f-%.2f)", interval[0], interval[1])
			}
			row = append(row, cell)
		}
		rows = append(rows, row)
	}
	return rows
}

// Sentence gives the figures that are defined.
func (c Calibration) Sentence() string {
	text := fmt.Sprintf("Calibration: error %.3f, Brier %.3f", c.Error, c.Brier)
	for i, figure := range []*float64{c.Slope, c.Intercept, c.ObservedOverExpected} {
		if figure != nil {
			text += ", " + []string{"slope", "intercept", "observed over expected"}[i] + " " + Text(figure)
		}
	}
	return text + "."
}
