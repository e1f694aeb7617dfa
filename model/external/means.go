package external

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"consilium/model/metrics"
)

const (
	maxMeans = 16
	meanUnit = 1 << 30
	// maxCases keeps the sum over the largest federation within an int64.
	maxCases = 1 << 24
)

// MacroF1 is the name of the score that picks a classifier's best checkpoint. No mean may take it.
const MacroF1 = "macro_f1"

var meanName = regexp.MustCompile(`^[a-z][a-z0-9_]{0,31}$`)

// A Mean is a score that a trainer gives each case, such as Dice. Worst may lie above Best, as for a distance.
type Mean struct {
	Name  string  `json:"name"`
	Worst float64 `json:"worst"`
	Best  float64 `json:"best"`
}

func checkMeans(means []Mean) error {
	if len(means) > maxMeans {
		return fmt.Errorf("it names %d means, and the limit is %d", len(means), maxMeans)
	}
	for i, m := range means {
		switch span := math.Abs(m.Best - m.Worst); {
		case !meanName.MatchString(m.Name) || m.Name == MacroF1:
			return fmt.Errorf("a mean cannot be called %q; use up to 32 small letters, digits and _, as in dice", m.Name)
		case slices.ContainsFunc(means[:i], func(earlier Mean) bool { return earlier.Name == m.Name }):
			return fmt.Errorf("the mean %s is named twice", m.Name)
		case !(span > 0 && span < math.MaxFloat32):
			return fmt.Errorf("the mean %s needs a worst and a best value that are finite and differ", m.Name)
		}
	}
	return nil
}

// FormatMeans spells means as a charter does: dice=0:1,distance=100:0.
func FormatMeans(means []Mean) string {
	parts := make([]string, len(means))
	for i, m := range means {
		parts[i] = fmt.Sprintf("%s=%g:%g", m.Name, m.Worst, m.Best)
	}
	return strings.Join(parts, ",")
}

// ParseMeans undoes FormatMeans.
func ParseMeans(text string) (means []Mean, err error) {
	for part := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' }) {
		name, ends, _ := strings.Cut(part, "=")
		worst, best, _ := strings.Cut(ends, ":")
		m := Mean{Name: strings.TrimSpace(name)}
		if m.Worst, err = strconv.ParseFloat(strings.TrimSpace(worst), 64); err == nil {
			m.Best, err = strconv.ParseFloat(strings.TrimSpace(best), 64)
		}
		if err != nil {
			return nil, fmt.Errorf("%q is no mean; write NAME=WORST:BEST, as in dice=0:1", part)
		}
		means = append(means, m)
	}
	return means, checkMeans(means)
}

// A Sum holds a mean in integers that add up across sites.
type Sum struct {
	// Shares adds up how far each case lies from the worst value to the best, in units of 2⁻³⁰.
	Shares int64
	Cases  int64
}

func (m Mean) sum(mean float64, cases int64) Sum {
	share := min(max((mean-m.Worst)/(m.Best-m.Worst), 0), 1)
	return Sum{int64(math.Round(share*meanUnit)) * cases, cases}
}

// Share runs from 0 at the worst to 1 at the best, whatever a liar has added. It is the same on every CPU.
func (s Sum) Share() float64 {
	if s.Cases <= 0 {
		return 0
	}
	return min(max(float64(s.Shares)/float64(float64(s.Cases)*meanUnit), 0), 1)
}

// Within reports whether a sum lies in its range, give or take a case for each site's noise.
func (s Sum) Within(sites int) bool {
	return s.Cases >= 0 && s.Shares >= 0 && s.Shares/meanUnit <= s.Cases+int64(sites)
}

// At is the value that lies a share of the way from the worst to the best.
func (m Mean) At(share float64) float64 { return m.Worst + float64(share*(m.Best-m.Worst)) }

// AddTo puts the mean in the metrics, if it has any cases.
func (m Mean) AddTo(scores *metrics.Metrics, sum Sum) {
	if sum.Cases <= 0 {
		return
	}
	if scores.Means == nil {
		scores.Means = map[string]float64{}
	}
	if scores.Means[m.Name] = m.At(sum.Share()); len(scores.Classes) == 0 {
		scores.Count = max(scores.Count, int(sum.Cases))
	}
}
