package admin

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"consilium/model/metrics"
	"consilium/model/report/textmetrics"
	"consilium/node/admin/scale"
)

// A chart's plot lies within these edges of its 400×220 picture.
const plotLeft, plotRight, plotTop, plotBottom = 44.0, 390.0, 10.0, 185.0

// A chart is laid out for the template to draw.
type chart struct {
	Title, Across  string
	Lines          []line
	XTicks, YTicks []scale.Tick
	Marks          []float64 // where there were alerts
}

type line struct {
	Name, Points, Band string
	Style              int
	EndX, EndY         float64
}

// A series is a line's values, each with a spread that may be zero.
type series struct {
	name   string
	points []point
}

type point struct{ x, y, spread float64 }

// newChart is nil if there is nothing to draw.
func newChart(title, across string, leastStep float64, marks []float64, all ...series) *chart {
	const styles = 6
	all = slices.DeleteFunc(all, func(s series) bool { return len(s.points) == 0 })
	if len(all) == 0 {
		return nil
	}
	right, low, high := 0.0, 0.0, 0.0
	for _, s := range all {
		for _, p := range s.points {
			right, low, high = max(right, p.x), min(low, p.y-p.spread), max(high, p.y+p.spread)
		}
	}
	x, y := scale.New(0, right, leastStep, plotLeft, plotRight), scale.New(low, high, 0.01, plotBottom, plotTop)
	c := &chart{Title: title, Across: across, XTicks: x.Ticks(), YTicks: y.Ticks()}
	for _, mark := range marks {
		c.Marks = append(c.Marks, x.At(min(mark, x.High)))
	}
	for i, s := range all {
		path := func(side float64) (places []string) {
			for _, p := range s.points {
				places = append(places, fmt.Sprintf("%g,%g", x.At(p.x), y.At(p.y+side*p.spread)))
			}
			return places
		}
		end, under := s.points[len(s.points)-1], path(-1)
		slices.Reverse(under)
		c.Lines = append(c.Lines, line{s.name, strings.Join(path(0), " "), strings.Join(append(path(1), under...), " "), i % styles, x.At(end.x), y.At(end.y)})
	}
	return c
}

// curves draws the history. Validation loss is capped, so that one ruined round does not flatten the rest.
func curves(history []Round, alerts []Alert) []*chart {
	const mostLoss = 5
	var marks []float64
	for _, a := range alerts {
		marks = append(marks, float64(a.Round))
	}
	var training, loss, f1, accuracy, deletion, faithfulness, increase []point
	others := map[string][]point{}
	for _, r := range history {
		x := float64(r.Round)
		if r.Validation != nil {
			for _, score := range r.Validation.Others() {
				others[score.Name] = append(others[score.Name], point{x, score.Value, 0})
			}
		}
		if r.TrainLoss > 0 {
			training = append(training, point{x, min(r.TrainLoss, mostLoss), 0})
		}
		if v := r.Validation; v != nil && v.Legible() && v.Classifies() {
			f1, accuracy = append(f1, point{x, v.MacroF1, 0}), append(accuracy, point{x, v.Accuracy, 0})
			if v.Noise == 0 {
				loss = append(loss, point{x, min(v.Loss, mostLoss), 0})
			}
		}
		if r.Faithfulness != nil {
			deletion = append(deletion, point{x, *r.DeletionAUC, *r.DeletionAUCStd})
			faithfulness, increase = append(faithfulness, point{x, *r.Faithfulness, *r.FaithfulnessStd}), append(increase, point{x, *r.IncreaseInConfidence, 0})
		}
	}
	charts := []*chart{
		newChart("Loss", "round", 1, marks, series{"validation", loss}, series{"training", training}),
		newChart("Validation scores", "round", 1, marks, series{"macro-F1", f1}, series{"accuracy", accuracy}),
		newChart("Deletion AUC: low is good", "round", 1, marks, series{"mean ± deviation", deletion}),
		newChart("Faithfulness: 0 is chance", "round", 1, marks, series{"mean ± deviation", faithfulness}, series{"increase in confidence", increase}),
	}
	charts = append(charts, draftChart("ROUGE-L", history, marks, func(s textmetrics.Scores) float64 { return s.RougeL }),
		draftChart("finding F1", history, marks, func(s textmetrics.Scores) float64 { return s.FindingF1 }))
	for _, name := range slices.Sorted(maps.Keys(others)) {
		charts = append(charts, newChart("Validation "+name, "round", 1, marks, series{name, others[name]}))
	}
	return slices.DeleteFunc(charts, func(c *chart) bool { return c == nil })
}

func draftChart(name string, history []Round, marks []float64, score func(textmetrics.Scores) float64) *chart {
	lines := []series{{name: "the model"}, {name: "shuffled"}, {name: "one normal report"}}
	for _, r := range history {
		if v := r.Validation; v != nil && v.Reports != nil && v.Reports.Count > 0 {
			for i, scores := range []textmetrics.Scores{v.Reports.Model, v.Reports.Shuffled, v.Reports.Constant} {
				lines[i].points = append(lines[i].points, point{float64(r.Round), score(scores), 0})
			}
		}
	}
	return newChart("Drafts: "+name, "round", 1, marks, lines...)
}

func rocChart(roc []metrics.Curve) *chart {
	if len(roc) == 2 { // each mirrors the other
		roc = roc[1:]
	}
	var all []series
	for _, curve := range roc {
		s := series{name: curve.Class}
		for _, p := range curve.Points {
			s.points = append(s.points, point{p[0], p[1], 0})
		}
		all = append(all, s)
	}
	return newChart("ROC: sensitivity, each class against the rest", "1 − specificity", 0.1, nil, all...)
}
