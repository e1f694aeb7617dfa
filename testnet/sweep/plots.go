package sweep

import (
	"bytes"
	"encoding/xml"
	"fmt"
	"math"
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/dustin/go-humanize"

	"consilium/node/admin/scale"
)

// A plot's measures, in pixels.
const (
	margin, titleHeight   = 16.0, 56.0
	plotWidth, plotHeight = 440.0, 260.0
	lineHeight, runeWidth = 18.0, 7.5
)

// colours can be told apart with any common colour blindness.
var colours = []string{"#0072b2", "#b36b00", "#009e73", "#cc79a7", "#000", "#56b4e9"}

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
	var models []string
	var estimates []Estimate
	var widest float64
	for _, model := range s.Models() {
		for _, p := range s.Points {
			if e, defined := p.Scores[model][metric]; defined {
				models, estimates = append(models, model), append(estimates, e)
			}
			widest = max(widest, textWidth(s.label(p)))
		}
	}
	models = slices.Compact(models)
	left, rowHeight := 2*margin+widest, lineHeight*(1+float64(len(models))/2)
	bottom := titleHeight + rowHeight*float64(len(s.Points))
	x := axisOver(estimates, left, left+plotWidth)

	c := newCanvas(metric)
	c.across(x, metric, titleHeight, bottom)
	for i, p := range s.Points {
		top := titleHeight + rowHeight*float64(i)
		c.text(left-margin, top+rowHeight/2, "end", s.label(p))
		for j, model := range models {
			if e, defined := p.Scores[model][metric]; defined {
				y := top + rowHeight/2 + (float64(j)-float64(len(models)-1)/2)*lineHeight/2
				c.line(x.At(e.ends()[0]), y, x.At(e.ends()[1]), y, colour(j))
				c.dot(x.At(e.Mean), y, colour(j))
			}
		}
	}
	return c.finish(left+plotWidth, c.legend(left, bottom, models))
}

// against sets one of the federation's metrics against another. It is nil if no point has both.
func against(s *Summary, up, across string) []byte {
	var xs, ys []Estimate
	var labels []string
	for _, p := range s.Points {
		if x, y := p.Scores[federation][across], p.Scores[federation][up]; x.N > 0 && y.N > 0 {
			if across == updateBytes { // which spans decades, and hardly moves with the seed
				x = Estimate{Mean: math.Log10(max(1, x.Mean))}
			}
			xs, ys, labels = append(xs, x), append(ys, y), append(labels, fmt.Sprintf("%d: %s", len(labels)+1, s.label(p)))
		}
	}
	if labels == nil {
		return nil
	}
	const left, bottom = 4 * margin, titleHeight + plotHeight
	x, y := axisOver(xs, left, left+plotWidth), axisOver(ys, bottom, titleHeight)
	c := newCanvas(up + " against " + across)
	if across == updateBytes {
		low, high := extent(xs)
		x, c.logarithmic = scale.New(low, high, 1, left, left+plotWidth), true
	}
	c.across(x, across, titleHeight, bottom)
	for _, tick := range y.Ticks() {
		c.line(left, tick.At, left+plotWidth, tick.At, gridColour)
		c.text(left-margin/2, tick.At, "end", tick.Label)
	}
	for i := range labels {
		atX, atY := x.At(xs[i].Mean), y.At(ys[i].Mean)
		c.line(x.At(xs[i].ends()[0]), atY, x.At(xs[i].ends()[1]), atY, colour(i))
		c.line(atX, y.At(ys[i].ends()[0]), atX, y.At(ys[i].ends()[1]), colour(i))
		c.dot(atX, atY, colour(i))
		c.text(atX+margin/3, atY-margin/2, "start", fmt.Sprint(i+1))
	}
	return c.finish(left+plotWidth, c.legend(left, bottom, labels))
}

func (s *Summary) label(p Point) string {
	var summed point
	for _, key := range s.Vary {
		summed.choices = append(summed.choices, Choice{key, p.Values[key]})
	}
	return summed.label()
}

func (e Estimate) ends() [2]float64 {
	if e.Interval == nil {
		return [2]float64{e.Mean, e.Mean}
	}
	return *e.Interval
}

func extent(estimates []Estimate) (low, high float64) {
	low, high = math.Inf(1), math.Inf(-1)
	for _, e := range estimates {
		low, high = min(low, e.ends()[0]), max(high, e.ends()[1])
	}
	return low, high
}

func axisOver(estimates []Estimate, from, to float64) scale.Axis {
	low, high := extent(estimates)
	// Ticks stay far enough apart for their labels to differ.
	return scale.New(low, high, max(0.001, high/10, -low/10), from, to)
}

func colour(i int) string { return colours[i%len(colours)] }

func textWidth(text string) float64 { return runeWidth * float64(utf8.RuneCountInString(text)) }

const gridColour = "#ddd"

// A canvas gathers the elements of an SVG file.
type canvas struct {
	body        bytes.Buffer
	title       string
	right       float64 // of the text so far
	logarithmic bool
}

func newCanvas(title string) *canvas {
	c := &canvas{title: title}
	c.text(margin, margin, "start", title)
	c.text(margin, margin+lineHeight, "start", "Mean over seeds, with its 95% interval")
	return c
}

func escape(text string) string {
	var escaped strings.Builder
	_ = xml.EscapeText(&escaped, []byte(text)) // a builder does not fail
	return escaped.String()
}

func (c *canvas) text(x, y float64, anchor, text string) {
	if anchor == "start" {
		c.right = max(c.right, x+textWidth(text))
	}
	fmt.Fprintf(&c.body, `<text x="%g" y="%g" dy="4" text-anchor="%s">%s</text>`+"\n", x, y, anchor, escape(text))
}

func (c *canvas) line(x1, y1, x2, y2 float64, colour string) {
	fmt.Fprintf(&c.body, `<line x1="%g" y1="%g" x2="%g" y2="%g" stroke="%s" stroke-width="1.5"/>`+"\n", x1, y1, x2, y2, colour)
}

func (c *canvas) dot(x, y float64, colour string) {
	fmt.Fprintf(&c.body, `<circle cx="%g" cy="%g" r="3.5" fill="%s"/>`+"\n", x, y, colour)
}

// across draws the horizontal axis and its grid.
func (c *canvas) across(x scale.Axis, metric string, top, bottom float64) {
	for _, tick := range x.Ticks() {
		if c.logarithmic {
			tick.Value = math.Pow(10, tick.Value)
		}
		if strings.Contains(metric, "bytes") && !strings.Contains(metric, meanPrefix) {
			tick.Label = humanize.SIWithDigits(tick.Value, 3, "B")
		}
		c.line(tick.At, top, tick.At, bottom, gridColour)
		c.text(tick.At, bottom+margin, "middle", tick.Label)
	}
	c.text(x.At((x.Low+x.High)/2), bottom+margin+lineHeight, "middle", metric)
}

// legend goes under a plot's axis, and returns where it ends.
func (c *canvas) legend(left, bottom float64, names []string) float64 {
	y := bottom + margin + lineHeight
	for i, name := range names {
		y += lineHeight
		c.dot(left, y, colour(i))
		c.text(left+margin/2, y, "start", name)
	}
	return y
}

func (c *canvas) finish(right, bottom float64) []byte {
	return fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="%[1]g" height="%[2]g" viewBox="0 0 %[1]g %[2]g" font-family="sans-serif" font-size="13">`+
		"\n<title>%[3]s</title>\n"+`<rect width="100%%" height="100%%" fill="#fff"/>`+"\n%[4]s</svg>\n",
		max(right, c.right)+2*margin, bottom+margin, escape(c.title), c.body.Bytes())
}
