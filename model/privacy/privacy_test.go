package privacy

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/stat/distuv"
)

func TestEpsilonLiesBetweenOpacussFigures(t *testing.T) {
	if exec.Command("python3", "-c", "import importlib.util as u; assert u.find_spec('opacus')").Run() != nil {
		t.Skip("this test needs python3 with opacus")
	}
	type setting struct {
		Mechanism
		Delta float64
	}
	settings := []setting{{Mechanism{1.5, 1, 100}, 1e-5}, {Mechanism{1.1, 0.01, 5000}, 1e-5}, {Mechanism{1, 0.004, 15000}, 1e-5}, {Mechanism{4, 0.125, 240}, 1e-5}}
	random := rand.New(rand.NewPCG(1, 1))
	between := func(low, high float64) float64 { return low * math.Pow(high/low, random.Float64()) }
	for range 20 {
		settings = append(settings, setting{Mechanism{between(0.7, 10), between(0.001, 0.2), int(between(10, 3000))}, between(1e-8, 1e-4)})
	}
	question, _ := json.Marshal(settings)
	answer, err := exec.CommandContext(t.Context(), "python3", "testdata/accountants.py", string(question)).Output()
	var figures []struct{ RDP, LeastPRV float64 }
	if err != nil || json.Unmarshal(answer, &figures) != nil || len(figures) != len(settings) {
		t.Fatalf("%v: %s", err, answer)
	}
	for i, s := range settings {
		got, err := s.Epsilon(s.Delta)
		report := t.Logf
		if err != nil || got < figures[i].LeastPRV || got > 1.01*figures[i].RDP {
			report = t.Errorf
		}
		report("%.4g: ε is %.4f (%v); Opacus has %+v", s.Noise, got, err, figures[i])
	}
}

func TestNoiseForInvertsEpsilon(t *testing.T) {
	for _, m := range []Mechanism{{1.1, 0.01, 5000}, {0.4, 0.001, 10}, {300, 1, 50}} {
		epsilon, _ := m.Epsilon(1e-5)
		if noise, err := NoiseFor(epsilon, 1e-5, m.Rate, m.Steps); err != nil || math.Abs(noise/m.Noise-1) > 1e-4 {
			t.Errorf("%v has ε %g, for which the noise is %g (%v)", m, epsilon, noise, err)
		}
	}
}

// The account here is a second one: it adds up every mechanism that a plan hands out.
func TestAPlanSpendsItsBudgetAndNoMore(t *testing.T) {
	for _, p := range []Plan{{Budget{2, 1e-5, 0.2, 50}, 1, 900}, {Budget{0.1, 1e-5, 0.5, 3}, 1, 20}, {Budget{10, 1e-8, 0.01, 200}, 1, 100000}} {
		validation, test := p.Closing()
		order, _ := p.divergence()
		round := p.Training(64, 2).divergence(order) + Mechanism{p.Validation(), 1, 1}.divergence(order) + p.Probe(4).divergence(order)
		once := Mechanism{p.fit(sizeShare, 1, 1).Noise, 1, Sizes}.divergence(order) + Mechanism{validation, 1, 1}.divergence(order) + Mechanism{test, 1, 1}.divergence(order)
		scores, _ := p.Finishing(true)
		once += Mechanism{p.Noise(scores), 1, 1}.divergence(order)
		spent := float64(p.Rounds)*round + once + conversion(order, p.Delta)
		all := Charges{Sizes, p.Rounds, true}
		if spent > p.Epsilon*(1+1e-12) || spent < 0.999*p.Epsilon || p.Spent(all) != p.Epsilon || !p.Allows(all) {
			t.Errorf("%+v spends %g, and says %g", p, spent, p.Spent(all))
		}
		scores, head := p.Finishing(false)
		var untrained float64
		for _, noise := range []float64{p.fit(Sizes*sizeShare, 1, 1).Noise, p.Noise(scores), p.Noise(head), test} {
			untrained += Mechanism{noise, 1, 1}.divergence(order)
		}
		if spent := untrained + conversion(order, p.Delta); math.Abs(spent/p.Epsilon-1) > 1e-12 {
			t.Errorf("with no round, %+v spends %g", p, spent)
		}
		if p.Allows(Charges{Sizes, p.Rounds + 1, false}) || p.Allows(Charges{Sizes + 1, p.Rounds, true}) {
			t.Errorf("%+v allows more", p)
		}
	}
}

func TestTooSmallABudgetNamesOneThatWorks(t *testing.T) {
	b := Budget{1e-4, 1e-5, 0.2, 50}
	err := b.Check()
	if err == nil {
		t.Fatal("it was accepted")
	}
	_, advice, _ := strings.Cut(err.Error(), "privacy.epsilon=")
	if json.Unmarshal([]byte(strings.Fields(advice)[0]), &b.Epsilon) != nil || b.Check() != nil || b.Epsilon > 0.1 {
		t.Errorf("after %q, %g gives %v", err, b.Epsilon, b.Check())
	}
}

func TestSizeIsNoised(t *testing.T) {
	b := Budget{2, 1e-5, 0.2, 50}
	var squares float64
	for range 1000 {
		squares += math.Pow(float64(b.Size(5000)-5000), 2)
	}
	if got, want := math.Sqrt(squares/1000), b.fit(sizeShare, 1, 1).Noise; math.Abs(got/want-1) > 0.15 {
		t.Errorf("the noise is %g, want %g", got, want)
	}
}

func TestStepClipsEachUnitAndDropsWhatIsNotFinite(t *testing.T) {
	units := [][]float32{{0.3, 0.4}, {30, -40}, {float32(math.NaN()), 1}, {1, float32(math.Inf(1))}, {3e38, 3e38}, {0, 0}}
	sum := make([]float32, 2)
	err := Mechanism{0, 1, 1}.Step(Random(), sum, 2, len(units), func(drawn []int, add func([]float32)) error {
		for _, unit := range drawn {
			add(units[unit])
		}
		return nil
	})
	if err != nil || math.Abs(float64(sum[0])-1.5) > 1e-6 || math.Abs(float64(sum[1])+1.2) > 1e-6 {
		t.Errorf("the sum is %v (%v)", sum, err)
	}
}

// audit plants canaries, each with a huge gradient on a weight of its own, and leaves every other one out.
// It guesses from the summed steps which were in, and returns the ε that those guesses prove with 99.9% confidence.
func audit(t *testing.T, m Mechanism, rounds int, delta float64) (proved float64) {
	const canaries, runs = 100, 200
	random := rand.New(rand.NewPCG(1, 1)) // so that the test cannot fail by chance
	var in, out []float64
	sum, gradient := make([]float32, canaries), make([]float32, canaries)
	for range runs {
		weights := make([]float64, canaries)
		for range rounds * m.Steps {
			if err := m.Step(random, sum, 1, canaries/2, func(drawn []int, add func([]float32)) error {
				for _, canary := range drawn {
					gradient[canary] = 1e6
					add(gradient)
					gradient[canary] = 0
				}
				return nil
			}); err != nil {
				t.Fatal(err)
			}
			for i, v := range sum {
				weights[i] += float64(v)
			}
		}
		in, out = append(in, weights[:canaries/2]...), append(out, weights[canaries/2:]...)
	}
	spread := m.Noise * math.Sqrt(float64(rounds*m.Steps))
	cuts := []float64{1e-3, spread, 2 * spread, 2.5 * spread, 3 * spread}
	for _, cut := range cuts {
		above := func(scores []float64) (k, rest float64) {
			k = float64(len(slices.DeleteFunc(slices.Clone(scores), func(s float64) bool { return s <= cut })))
			return k, float64(len(scores)) - k
		}
		doubt := 0.001 / float64(2*len(cuts)) // of each of Clopper and Pearson's bounds
		found, missed := above(in)
		accused, cleared := above(out)
		if found > 0 {
			least, most := distuv.Beta{Alpha: found, Beta: missed + 1}.Quantile(doubt), distuv.Beta{Alpha: accused + 1, Beta: cleared}.Quantile(1-doubt)
			proved = max(proved, math.Log(max(least-delta, 1e-9)/most))
		}
	}
	return proved
}

func TestCanariesProveLessThanTheClaimAndMoreWithoutNoise(t *testing.T) {
	p := Plan{Budget{2, 1e-5, 0.2, 10}, 1, 500}
	m := p.Training(128, 1)
	noised := audit(t, m, p.Rounds, p.Delta)
	m.Noise = 0
	bare := audit(t, m, p.Rounds, p.Delta)
	t.Logf("the canaries prove ε ≥ %.2f, and without noise ε ≥ %.2f", noised, bare)
	if noised > p.Epsilon || noised < 0.3 || bare <= p.Epsilon {
		t.Errorf("the claim is %g", p.Epsilon)
	}
}

func TestSystemRandomnessIsGaussianAndNeverRepeats(t *testing.T) {
	a, b, squares := Random(), Random(), 0.0
	for range 100000 {
		squares += math.Pow(a.NormFloat64(), 2)
	}
	if math.Abs(squares/100000-1) > 0.05 || b.Uint64() == Random().Uint64() {
		t.Errorf("the variance is %g, or two sources agree", squares/100000)
	}
}
