package admin

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"consilium/model/metrics"
)

// A chart's plot lies within these edges of its 400×220 picture.
const plotLeft, plotRight, plotTop, plotBottom = 44.0, 390.0, 10.0, 185.0

const uncapped = math.MaxFloat64

// A chart is laid out for the template to draw.
type chart struct {
	Title, Across  string
	Lines          []line
	XTicks, YTicks []tick
	Marks          []float64 // where there were alerts

	// These are of a chart of rounds.
	Best      float64 // its place, or zero
	Stops     []stop
	Newest    stop
	Live      bool // a script reads the stops
	bestRound int

	series []series
	across axis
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

// newChart is nil if there is nothing to draw. Values over the ceiling are drawn at it.
func newChart(title, across string, leastStep, ceiling float64, marks []float64, all ...series) *chart {
	const styles = 6
	all = slices.DeleteFunc(all, func(s series) bool { return len(s.points) == 0 })
	if len(all) == 0 {
		return nil
	}
	right, low, high := 0.0, 0.0, 0.0
	for _, s := range all {
		for _, p := range s.points {
			right, low, high = max(right, p.x), min(low, p.y-p.spread), max(high, min(p.y+p.spread, ceiling))
		}
	}
	x, y := newAxis(0, right, leastStep, plotLeft, plotRight), newAxis(low, high, 0.01, plotBottom, plotTop)
	c := &chart{Title: title, Across: across, XTicks: x.Ticks(), YTicks: y.Ticks(), series: all, across: x}
	for _, mark := range marks {
		c.Marks = append(c.Marks, x.At(min(mark, x.High)))
	}
	for i, s := range all {
		path := func(side float64) (places []string) {
			for _, p := range s.points {
				places = append(places, fmt.Sprintf("%g,%g", x.At(p.x), y.At(min(p.y+side*p.spread, ceiling))))
			}
			return places
		}
		end, under := s.points[len(s.points)-1], path(-1)
		slices.Reverse(under)
		c.Lines = append(c.Lines, line{s.name, strings.Join(path(0), " "), strings.Join(append(path(1), under...), " "), i % styles, x.At(end.x), y.At(min(end.y, ceiling))})
	}
	return c
}

// curves draws the history. Loss is drawn capped, so that one ruined round does not flatten the rest.
func curves(r Report, live bool) (charts []*chart) {
	const mostLoss = 5
	const loss, scores, deletion, faithfulness = "Loss", "Validation scores", "Deletion AUC: low is good", "Faithfulness: 0 is chance"
	titles, lines := []string{scores, loss, deletion, faithfulness}, map[string][]series{loss: {{name: "validation"}}}
	for _, r := range r.History {
		add := func(title, name string, value, spread float64) {
			if !slices.Contains(titles, title) {
				titles = append(titles, title)
			}
			i := slices.IndexFunc(lines[title], func(s series) bool { return s.name == name })
			if i < 0 {
				i, lines[title] = len(lines[title]), append(lines[title], series{name: name})
			}
			lines[title][i].points = append(lines[title][i].points, point{float64(r.Round), value, spread})
		}
		if r.TrainLoss > 0 {
			add(loss, "training", r.TrainLoss, 0)
		}
		if r.Faithfulness != nil {
			add(deletion, "mean ± deviation", *r.DeletionAUC, *r.DeletionAUCStd)
			add(faithfulness, "mean ± deviation", *r.Faithfulness, *r.FaithfulnessStd)
			add(faithfulness, "increase in confidence", *r.IncreaseInConfidence, 0)
		}
		v := cmp.Or(r.Validation, new(metrics.Metrics))
		if v.Legible() && v.Classifies() {
			add(scores, "macro-F1", v.MacroF1, 0)
			if add(scores, "accuracy", v.Accuracy, 0); v.Noise == 0 {
				add(loss, "validation", v.Loss, 0)
			}
		}
		if !v.Legible() && v.Noise > 0 {
			continue
		}
		for _, t := range v.AllTables() {
			for _, i := range t.Ranked() {
				title := t.Name + ": " + t.Columns[i].Name
				add(title, "the model", t.Values[i], 0)
				for _, control := range t.Controls {
					add(title, control.Short, control.Values[i], 0)
				}
			}
		}
		for _, score := range v.Others() {
			add("Validation "+score.Name, score.Name, score.Value, 0)
		}
	}
	var marks []float64
	for _, a := range r.Status.Alerts {
		marks = append(marks, float64(a.Round))
	}
	for _, title := range titles {
		ceiling := uncapped
		if title == loss {
			ceiling = mostLoss
		}
		if c := newChart(title, "round", 1, ceiling, marks, lines[title]...); c != nil {
			c.readOut(r.BestRound)
			c.Live = live
			charts = append(charts, c)
		}
	}
	return charts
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
	return newChart("ROC: sensitivity, each class against the rest", "1 − specificity", 0.1, uncapped, nil, all...)
}
