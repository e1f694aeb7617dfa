package admin

import (
	"cmp"
	"maps"
	"slices"

	"consilium/model/metrics"
)

// performance has a row for each figure of the test.
func (r Report) performance() Table {
	t := Table{Name: "performance", Rows: [][]string{{"of", "class", "metric", "value", "95% low", "95% high"}}}
	test := r.Status.Test
	if test == nil {
		return t
	}
	t.addScores("test", test.Metrics, test.Intervals)
	if test.Patients != nil {
		t.addFigure("test", "", "patients", *test.Patients, nil)
	}
	if c := test.Calibration; c != nil {
		t.addFigure("test", "", "calibration error", c.Error, nil)
		t.addFigure("test", "", "Brier score", c.Brier, nil)
		for _, class := range append([]metrics.ClassCalibration{{WeakCalibration: c.WeakCalibration}}, c.Classes...) {
			t.addFigure("test", class.Name, "calibration slope", class.Slope, nil)
			t.addFigure("test", class.Name, "calibration intercept", class.Intercept, nil)
			t.addFigure("test", class.Name, "observed over expected", class.ObservedOverExpected, nil)
		}
	}
	if test.ByPatient != nil {
		t.addScores("test, by patient", *test.ByPatient, nil)
	}
	for _, name := range slices.Sorted(maps.Keys(r.Compare)) {
		t.addScores(name, r.Compare[name], nil)
	}
	return t
}

func (t *Table) addFigure(of, class, metric string, value any, interval *metrics.Interval) {
	var low, high *float64
	if interval != nil {
		low, high = &interval[0], &interval[1]
	}
	t.add(of, class, metric, value, low, high)
}

// addScores leaves out the figures that the cases leave undefined.
func (t *Table) addScores(of string, m metrics.Metrics, intervals map[string]*metrics.Interval) {
	t.addFigure(of, "", "count", m.Count, nil)
	for _, h := range headlines(metrics.Result{Metrics: m, Intervals: intervals}) {
		t.addFigure(of, "", h.Name, h.Value, h.Interval)
	}
	for _, table := range m.AllTables() {
		for i, column := range table.Columns {
			t.addFigure(of, "", column.Name, table.Values[i], nil)
		}
	}
	for i, class := range m.Classes {
		d := cmp.Or(class.Diagnostic, new(metrics.Diagnostic))
		others := m.Count - m.Images(i)
		if class.Finding != nil {
			others = class.Absent
			t.addFinding(of, class, d.Intervals["auc"])
		}
		if m.Images(i) > 0 {
			t.addFigure(of, class.Name, "sensitivity", class.Sensitivity, d.Intervals["sensitivity"])
		}
		if others > 0 {
			t.addFigure(of, class.Name, "specificity", class.Specificity, d.Intervals["specificity"])
		}
		if d.PPV != nil {
			t.addFigure(of, class.Name, "PPV", d.PPV, d.Intervals["ppv"])
		}
		if d.NPV != nil {
			t.addFigure(of, class.Name, "NPV", d.NPV, d.Intervals["npv"])
		}
	}
}

func (t *Table) addFinding(of string, class metrics.ClassMetrics, interval *metrics.Interval) {
	t.addFigure(of, class.Name, "present", class.Present, nil)
	t.addFigure(of, class.Name, "absent", class.Absent, nil)
	if class.AUC != nil {
		t.addFigure(of, class.Name, "AUC", class.AUC, interval)
		t.addFigure(of, class.Name, "average precision", class.AveragePrecision, nil)
	}
	if class.Threshold != nil {
		t.addFigure(of, class.Name, "threshold", class.Threshold, nil)
	}
}

func (r Report) confusion() Table {
	t := Table{Name: "confusion", Rows: [][]string{{"true class", "called", "count"}}}
	if test := r.Status.Test; test != nil {
		for i, row := range test.Confusion {
			for j, count := range row {
				t.add(test.Classes[i].Name, test.Classes[j].Name, count)
			}
		}
	}
	return t
}

// filledBins are those of the test's calibration that hold an image.
func (r Report) filledBins() []metrics.ConfidenceBin {
	if r.Status.Test == nil || r.Status.Test.Calibration == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(r.Status.Test.Calibration.Bins), func(bin metrics.ConfidenceBin) bool { return bin.Count == 0 })
}

func (r Report) reliability() Table {
	t := Table{Name: "calibration", Rows: [][]string{{"confidence", "accuracy", "images"}}}
	for _, bin := range r.filledBins() {
		t.add(bin.Confidence, bin.Accuracy, bin.Count)
	}
	return t
}

func reliabilityChart(r Report) *chart {
	observed := series{name: "the model, by tenths of confidence"}
	for _, bin := range r.filledBins() {
		observed.points = append(observed.points, point{bin.Confidence, bin.Accuracy, 0})
	}
	if observed.points == nil {
		return nil
	}
	return newChart("Calibration: how often the likeliest class is right", "its probability", 0.1, uncapped, nil, observed, series{"if perfect", []point{{0, 0, 0}, {1, 1, 0}}})
}

func (r Report) roc() Table {
	t := Table{Name: "roc", Rows: [][]string{{"class", "false positive rate", "sensitivity"}}}
	for _, curve := range r.ROC {
		for _, p := range curve.Points {
			t.add(curve.Class, p[0], p[1])
		}
	}
	return t
}

func (r Report) rounds() Table {
	t := Table{Name: "rounds", Rows: [][]string{{"round", "metric", "value"}}}
	for _, round := range r.History {
		if round.TrainLoss > 0 {
			t.add(round.Round, "training loss", round.TrainLoss)
		}
		if round.Faithfulness != nil {
			t.add(round.Round, "faithfulness", round.Faithfulness)
		}
		v := round.Validation
		if v == nil || !v.Legible() {
			continue
		}
		if v.Classifies() {
			t.add(round.Round, "validation accuracy", v.Accuracy)
			t.add(round.Round, "validation macro-F1", v.MacroF1)
		}
		for _, score := range v.Others() {
			t.add(round.Round, "validation "+score.Name, score.Value)
		}
	}
	return t
}
