package sweep

import (
	"bytes"
	"fmt"
	"image/color"
	"math"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"github.com/dustin/go-humanize"
	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/text"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"
)

// A plot's measures, in points.
const margin, plotWidth, plotHeight, lineHeight = 12, 380, 260, 14

// colours can be told apart with any common colour blindness.
var colours = []color.RGBA{{0, 114, 178, 255}, {179, 107, 0, 255}, {0, 158, 115, 255}, {204, 121, 167, 255}, {0, 0, 0, 255}, {86, 180, 233, 255}}

// plots draws each metric at every point, and the chief one against its costs. The keys name the files.
func plots(s *Summary) map[string][]byte {
	all := map[string][]byte{}
	for _, metric := range s.metrics() {
		all[url.QueryEscape(metric)] = byPoint(s, metric)
	}
	leading := s.Leading()
	for _, cost := range []string{updateBytes, faithfulness} {
		if chief := leading[0]; chief != cost {
			if svg := against(s, chief, cost); svg != nil {
				all[url.QueryEscape(chief)+"-against-"+cost] = svg
			}
		}
	}
	return all
}

// byPoint has a row for each point, so that names and grids plot as numbers do.
func byPoint(s *Summary, metric string) []byte {
	models := slices.DeleteFunc(s.Models(), func(model string) bool {
		return !slices.ContainsFunc(s.Points, func(p Point) bool { return p.Scores[model][metric].N > 0 })
	})
	c := newChart(metric, metric)
	var rows plot.ConstantTicks
	var widest vg.Length
	for i, p := range s.Points {
		label := printable(p.label)
		rows, widest = append(rows, plot.Tick{Value: float64(-i), Label: label}), max(widest, c.Y.Tick.Label.Width(label))
		for j, model := range models {
			if e, defined := p.Scores[model][metric]; defined {
				c.mark(e, Estimate{Mean: float64(-i) + 0.5 - float64(j+1)/float64(len(models)+1)}, j)
			}
		}
	}
	c.Y.Min, c.Y.Max, c.Y.Tick.Marker = 0.5-float64(len(rows)), 0.5, rows
	return c.svg(plotWidth+widest, lineHeight*vg.Length(5+len(rows)*(2+len(models))/2), models)
}

// against sets one of the federation's metrics against another. It is nil if no point has both.
func against(s *Summary, up, across string) []byte {
	c := newChart(up+" against "+across, across)
	var labels []string
	for _, p := range s.Points {
		if x, y := p.Scores[federation][across], p.Scores[federation][up]; x.N > 0 && y.N > 0 {
			if across == updateBytes { // which spans decades, and hardly moves with the seed
				x = Estimate{Mean: max(1, x.Mean)}
			}
			c.mark(x, y, len(labels))
			labels = append(labels, fmt.Sprintf("%d: %s", len(labels)+1, p.label))
			c.Add(&plotter.Labels{XYs: plotter.XYs{{X: x.Mean, Y: y.Mean}}, Labels: []string{fmt.Sprint(len(labels))},
				TextStyle: []text.Style{c.Legend.TextStyle}, Offset: vg.Point{X: 4, Y: 3}})
		}
	}
	if labels == nil {
		return nil
	}
	if across == updateBytes {
		c.X.Scale, c.X.Tick.Marker = plot.LogScale{}, ticksOf(across, plot.LogTicks{})
		c.X.Min, c.X.Max = math.Pow(10, math.Floor(math.Log10(c.X.Min))), math.Pow(10, math.Floor(math.Log10(c.X.Max))+1)
	}
	c.Y.Label.Text, c.Y.Tick.Marker = printable(up), ticksOf(up, plot.DefaultTicks{})
	widen(&c.Y)
	return c.svg(plotWidth, plotHeight, labels)
}

func (e Estimate) ends() [2]float64 {
	if e.Interval == nil {
		return [2]float64{e.Mean, e.Mean}
	}
	return *e.Interval
}

// printable replaces what XML cannot hold. The canvas escapes the rest.
func printable(s string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsGraphic(r) || unicode.Is(unicode.Cf, r) {
			return r
		}
		return unicode.ReplacementChar
	}, s)
}

type chart struct{ *plot.Plot }

func newChart(title, across string) chart {
	c := chart{plot.New()}
	c.Title.Text, c.Title.Padding, c.X.Label.Text = printable(title)+"\nMean over seeds, with its 95% interval", margin, printable(across)
	c.X.Tick.Marker = ticksOf(across, plot.DefaultTicks{})
	c.Add(plotter.NewGrid())
	return c
}

// ticksOf labels the ticks anew, since the library writes 1.025 as 1.03.
func ticksOf(metric string, ticker plot.Ticker) plot.TickerFunc {
	return func(low, high float64) []plot.Tick {
		ticks := ticker.Ticks(low, high)
		for i, tick := range ticks {
			switch {
			case tick.IsMinor():
			case strings.Contains(metric, "bytes") && !strings.Contains(metric, meanPrefix):
				ticks[i].Label = humanize.SIWithDigits(tick.Value, 3, "B")
			default:
				ticks[i].Label = humanize.Ftoa(tick.Value)
			}
		}
		return ticks
	}
}

// widen keeps an axis's ticks far enough apart for their labels to differ.
func widen(a *plot.Axis) {
	if spare := max(0.001, a.Max/10, -a.Min/10) - (a.Max - a.Min); spare > 0 {
		a.Min, a.Max = a.Min-spare/2, a.Max+spare/2
	}
}

func dot(series int, at ...plotter.XY) *plotter.Scatter {
	return &plotter.Scatter{XYs: at, GlyphStyle: draw.GlyphStyle{Color: colours[series%len(colours)], Radius: 2.5, Shape: draw.CircleGlyph{}}}
}

// mark draws a mean, with its interval each way.
func (c chart) mark(x, y Estimate, series int) {
	mean := dot(series, plotter.XY{X: x.Mean, Y: y.Mean})
	style := draw.LineStyle{Color: mean.Color, Width: 1}
	c.Add(mean,
		&plotter.Line{XYs: plotter.XYs{{X: x.ends()[0], Y: y.Mean}, {X: x.ends()[1], Y: y.Mean}}, LineStyle: style},
		&plotter.Line{XYs: plotter.XYs{{X: x.Mean, Y: y.ends()[0]}, {X: x.Mean, Y: y.ends()[1]}}, LineStyle: style})
}

// svg puts the legend under the plot, where it hides no point.
func (c chart) svg(width, height vg.Length, series []string) []byte {
	widen(&c.X)
	legend := plot.NewLegend()
	legend.Left, legend.Padding = true, 3
	for i, name := range series {
		legend.Add(printable(name), dot(i))
	}
	under := legend.Rectangle(draw.Canvas{}).Size()
	canvas := vgsvg.New(max(width, under.X, c.Title.TextStyle.Width(c.Title.Text))+2*margin, height+under.Y+3*margin)
	page := draw.New(canvas)
	page.SetColor(color.White)
	page.Fill(page.Path())
	page = draw.Crop(page, margin, -margin, margin, -margin)
	legend.Draw(page)
	c.Draw(draw.Crop(page, 0, 0, under.Y+margin, 0))
	var file bytes.Buffer
	_, _ = canvas.WriteTo(&file) // a buffer does not fail
	return file.Bytes()
}
