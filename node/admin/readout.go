package admin

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
)

// A stop is a round of a chart, with its values in words.
type stop struct {
	Round int     `json:"round"`
	At    float64 `json:"at"`
	Text  string  `json:"text"`
}

// figure keeps a trainer's small scores from reading as zero.
func figure(value float64) string {
	if value != 0 && math.Abs(value) < 0.01 {
		return fmt.Sprintf("%.2g", value)
	}
	return fmt.Sprintf("%.3f", value)
}

func (p point) String() string {
	if p.spread > 0 {
		return figure(p.y) + " ± " + figure(p.spread)
	}
	return figure(p.y)
}

// byRound has each series' value at each round that any has, and the rounds in order.
func byRound(all []series) (rounds []int, values map[int][]string) {
	values = map[int][]string{}
	for i, s := range all {
		for _, p := range s.points {
			if values[int(p.x)] == nil {
				values[int(p.x)] = make([]string, len(all))
			}
			values[int(p.x)][i] = p.String()
		}
	}
	return slices.Sorted(maps.Keys(values)), values
}

// readOut gives a chart of rounds its stops. The newest is the last round at which the first line has a value, since validation lags training.
func (c *chart) readOut(best int) {
	c.bestRound = best
	rounds, values := byRound(c.series)
	for _, round := range rounds {
		var parts []string
		for i, value := range values[round] {
			if value != "" {
				parts = append(parts, strings.TrimSuffix(c.series[i].name, " ± deviation")+" "+value)
			}
		}
		s, name := stop{Round: round, At: c.across.At(float64(round))}, fmt.Sprint("Round ", round)
		if round == best {
			c.Best, name = s.At, name+", the best"
		}
		s.Text = name + ": " + strings.Join(parts, ", ")
		if c.Stops = append(c.Stops, s); values[round][0] != "" {
			c.Newest = s
		}
	}
}

// Last is the round of the last stop.
func (c *chart) Last() int { return c.Stops[len(c.Stops)-1].Round }

// Rows are the chart's newest rounds as a table, with the best wherever it is.
func (c *chart) Rows() [][]string {
	const most = 50
	rows := [][]string{{"round"}}
	for _, s := range c.series {
		rows[0] = append(rows[0], s.name)
	}
	_, values := byRound(c.series)
	for i, s := range slices.Backward(c.Stops) {
		if name := fmt.Sprint(s.Round); s.Round == c.bestRound {
			rows = append(rows, append([]string{name + ", best"}, values[s.Round]...))
		} else if i >= len(c.Stops)-most {
			rows = append(rows, append([]string{name}, values[s.Round]...))
		}
	}
	return rows
}
