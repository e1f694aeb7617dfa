package metrics

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// drawDetections has three findings, with ties, unknown labels and two images for each patient. The last never occurs.
func drawDetections(seed uint64, patients int) Detections {
	random, d := rand.New(rand.NewPCG(seed, 0)), Detections{Findings: []string{"a", "b", "c"}, Thresholds: []float64{0.1, 0.4, 1}}
	for image := range 2 * patients {
		marks, probabilities := make([]int8, 3), make([]float64, 3)
		for finding, prior := range []float64{-2.5, -0.4, -5} {
			if probabilities[finding] = Sigmoid(prior + math.Round(15*random.NormFloat64())/10); finding < 2 && random.Float64() < probabilities[finding] {
				marks[finding] = 1
			}
			if random.IntN(6) == 0 {
				marks[finding] = -1
			}
		}
		if d.Marks, d.Probabilities = append(d.Marks, marks), append(d.Probabilities, probabilities); image%2 == 1 {
			d.Units = append(d.Units, []int{image - 1, image})
		}
	}
	return d
}

const scikitLearnFindings = `
import json, sys, numpy as np
from sklearn import metrics as m
d = json.load(sys.stdin)
out = []
for k in range(2):
    y, p = np.array(d["Marks"])[:, k], np.array(d["Probabilities"])[:, k]
    y, p = y[y >= 0], p[y >= 0]
    named = p > d["Thresholds"][k]
    out.append([m.roc_auc_score(y, p), m.average_precision_score(y, p), m.brier_score_loss(y, p), m.recall_score(y, named), m.precision_score(y, named), m.f1_score(y, named)])
print(json.dumps(out))
`

func TestFindingsAreScoredAsScikitLearnDoes(t *testing.T) {
	d := drawDetections(1, 200)
	input, _ := json.Marshal(d)
	python := exec.CommandContext(t.Context(), "python3", "-c", scikitLearnFindings)
	python.Stdin = strings.NewReader(string(input))
	output, err := python.Output()
	if err != nil {
		t.Skipf("it needs python3 with scikit-learn: %v", err)
	}
	var want [][]float64
	if err := json.Unmarshal(output, &want); err != nil {
		t.Fatal(err)
	}
	r := d.Result()
	for finding, c := range r.Classes[:2] {
		got := []float64{*c.AUC, *c.AveragePrecision, c.Calibration.Brier, c.Sensitivity, c.Precision, c.F1}
		if !slices.EqualFunc(got, want[finding], func(a, b float64) bool { return math.Abs(a-b) < 1e-12 }) {
			t.Errorf("finding %d has %v, and %v in scikit-learn", finding, got, want[finding])
		}
	}
	if math.Abs(r.AUC-(want[0][0]+want[1][0])/2) > 1e-12 || r.Classes[2].AUC != nil || r.Classifies() {
		t.Errorf("the mean AUC is %v, and that of a finding that never occurs %v", r.AUC, r.Classes[2].AUC)
	}
}

func addLanes(sum *[]int64, part []int64) {
	if *sum == nil {
		*sum = make([]int64, len(part))
	}
	for i, lane := range part {
		(*sum)[i] += lane
	}
}

func TestTheSitesSumsGiveEachFindingsResult(t *testing.T) {
	d := drawDetections(2, 300)
	var sites []Detections
	var lanes, first, second []int64
	for units := range slices.Chunk(d.Units, 100) {
		site := d
		site.Units = units
		_, tallies := site.Measure()
		addLanes(&lanes, tallies.Lanes())
		addLanes(&first, site.FirstSum())
		sites = append(sites, site)
	}
	for _, site := range sites {
		addLanes(&second, site.SecondSum(first))
	}
	got, want := SummedResult(ReadTallies(lanes, 3).Metrics(d.Findings), first, second), d.Result()
	for finding, c := range got.Classes[:2] {
		exact := want.Classes[finding]
		if c.Confusion != exact.Confusion || math.Abs(*c.AUC-*exact.AUC) > 1e-9 || math.Abs(*c.AveragePrecision-*exact.AveragePrecision) > 1e-9 ||
			math.Abs(c.Intervals["auc"][0]-exact.Intervals["auc"][0]) > 1e-6 || math.Abs(*c.Calibration.Slope-*exact.Calibration.Slope) > 0.02 {
			t.Errorf("the sums give\n%v\n%v\nand one place\n%v\n%v", got.FindingsTable(), got.DiagnosticTable(), want.FindingsTable(), want.DiagnosticTable())
		}
	}
	if mean := Mean([]Metrics{got.Metrics, want.Metrics}); got.Count != want.Count || math.Abs(*mean.Classes[1].AUC-*want.Classes[1].AUC) > 1e-9 {
		t.Errorf("there are %d images against %d, and a mean of %+v", got.Count, want.Count, mean)
	}
}

func TestNoisedTalliesStayConsistent(t *testing.T) {
	for seed := range uint64(50) {
		exact, tallies := drawDetections(seed, 1+int(seed*seed/10)).Measure()
		draw := func(of ...any) *rand.Rand {
			var key [32]byte
			copy(key[:], fmt.Sprint(seed, of))
			return rand.New(rand.NewChaCha8(key))
		}
		noised := tallies.Noised(draw)
		if !noised.Consistent(1) || !noised.Thinned(1+noised.Images/2, draw()).Consistent(1) {
			t.Fatalf("seed %d is not consistent", seed)
		}
		m := noised.Metrics([]string{"a", "b", "c"})
		if moved := m.Classes[1].Present - exact.Classes[1].Present; exact.Classes[1].Present > 1 && (moved == 0 || max(moved, -moved) > 2) || m.Classes[2].Present != 0 {
			t.Fatalf("seed %d moves a finding's images by %d, or makes one up", seed, moved)
		}
		if tallies.Each[0].Counts[0]++; tallies.Consistent(1) {
			t.Fatal("a count that was made up passes")
		}
	}
}

func TestPrivateTalliesShareTheNoiseAmongFindings(t *testing.T) {
	d := drawDetections(3, 3000)
	exact, _ := d.Measure()
	m := d.Private(5, rand.New(rand.NewPCG(1, 1))).Metrics(d.Findings)
	if math.Abs(m.Noise-5*math.Sqrt(2*3)) > 0.1 || math.Abs(m.AUC-exact.AUC) > 0.06 || m.Ranked() != 2 {
		t.Errorf("the noise is %.1f, and the AUC of %d findings %.3f against %.3f", m.Noise, m.Ranked(), m.AUC, exact.AUC)
	}
}
