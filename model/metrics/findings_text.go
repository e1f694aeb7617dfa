package metrics

import (
	"fmt"
	"strconv"
)

// findingsInBrief are the leading scores of a multi-label model.
func (m Metrics) findingsInBrief() []Score {
	if m.Ranked() == 0 {
		return nil
	}
	return []Score{{"AUC", m.AUC}, {"average precision", m.AveragePrecision}, {"macro-F1", m.MacroF1}}
}

// FindingsTable has a heading, and a row for each finding. It is nil unless the model is multi-label.
func (m Metrics) FindingsTable() [][]string {
	if !m.Multilabel() || m.Count == 0 {
		return nil
	}
	rows := [][]string{{"finding", "present", "absent", "AUC", "average precision", "threshold", "sensitivity", "specificity", "precision"}}
	share := func(value float64, of int) string {
		if of == 0 {
			return Text(nil)
		}
		return Text(&value)
	}
	for _, c := range m.Classes {
		rows = append(rows, []string{
			c.Name, strconv.Itoa(c.Present), strconv.Itoa(c.Absent), Text(c.AUC), Text(c.AveragePrecision), Text(c.Threshold),
			share(c.Sensitivity, c.Present), share(c.Specificity, c.Absent), share(c.Precision, c.Confusion[0][1]+c.Confusion[1][1]),
		})
	}
	return rows
}

// findingsDiagnostics is DiagnosticTable for findings.
func (r Result) findingsDiagnostics() [][]string {
	if r.Patients == nil {
		return nil
	}
	rows := [][]string{{"finding", "AUC", "sensitivity", "specificity", "calibration error", "Brier", "slope", "observed over expected"}}
	for _, class := range r.Classes {
		c, row := class.Calibration, []string{class.Name}
		if c == nil {
			continue
		}
		for _, key := range []string{"auc", "sensitivity", "specificity"} {
			if row = append(row, Text(nil)); class.Intervals[key] != nil {
				row[len(row)-1] = fmt.Sprintf("%.2f-%.2f", class.Intervals[key][0], class.Intervals[key][1])
			}
		}
		rows = append(rows, append(row, Text(&c.Error), Text(&c.Brier), Text(c.Slope), Text(c.ObservedOverExpected)))
	}
	return rows
}

func (r Result) findingsSentence() string {
	if interval := r.Intervals["auc"]; interval != nil {
		return fmt.Sprintf("The mean AUC's 95%% interval lies within %s. Each finding's intervals and calibration:", interval)
	}
	return fmt.Sprintf("Each finding's 95%% intervals, which need %d patients with it and without, and its calibration:", LeastPatients)
}
