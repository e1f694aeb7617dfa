package sweep

import (
	"math"
	"strconv"
	"testing"

	"gonum.org/v1/plot"
)

func TestTickLabelsGiveTheirValues(t *testing.T) {
	for _, span := range [][2]float64{{1.01, 1.13}, {-0.0005, 0.0005}, {0.85, 0.95}, {2e7, 3e7}} {
		labelled := 0
		for _, tick := range ticksOf("loss", plot.DefaultTicks{})(span[0], span[1]) {
			if tick.IsMinor() {
				continue
			}
			if labelled++; math.Abs(must(strconv.ParseFloat(tick.Label, 64))-tick.Value) > 1e-9 {
				t.Errorf("%g is labelled %s", tick.Value, tick.Label)
			}
		}
		if labelled < 2 {
			t.Errorf("%v has %d labels", span, labelled)
		}
	}
}
