package aggregate

import (
	"math"
	"slices"
	"testing"

	"consilium/aggregate/codec"
)

func TestBoundWeights(t *testing.T) {
	for _, c := range []struct{ sizes, want []uint32 }{
		{[]uint32{2000, 1500, 100}, []uint32{400, 400, 100}},
		{[]uint32{10, 900, 1000, 1100}, []uint32{10, 900, 1000, 1100}},
		{[]uint32{1000, math.MaxUint32, 1000, 1000}, []uint32{1000, 4000, 1000, 1000}},
		{[]uint32{math.MaxUint32, math.MaxUint32, math.MaxUint32}, []uint32{math.MaxUint32, math.MaxUint32, math.MaxUint32}},
	} {
		if got := boundWeights(c.sizes, 3); !slices.Equal(got, c.want) {
			t.Errorf("%v count as %v, want %v", c.sizes, got, c.want)
		}
	}
}

func TestAFalseSizeIsShownAndFreezesNothing(t *testing.T) {
	w := newWorld(t, 5, 3)
	s := w.sites[4]
	s.identity.Weight, s.liar = math.MaxUint32, &liar{site: s, reformed: true, sitsOut: true}
	w.runUntil(done) // the world checks that each round moves the model
	if got := w.sites[0].machine.Status(w.sites[0].clock()).Peers[4]; got.Size != math.MaxUint32 || got.Weight != 4*30 || w.seen["void rounds"] > wholeTries {
		t.Errorf("it declares %d and counts for %d, after %d void rounds", got.Size, got.Weight, w.seen["void rounds"])
	}
}

func TestASiteTooSmallToShowDoesNotCountTowardsMinSites(t *testing.T) {
	w := newWorld(t, 4, 1)
	for i, size := range []uint32{2000, 1500, 1000, 10} {
		w.sites[i].identity.Weight = size
	}
	w.sites[2].slowness = 2 * roundTimeout
	w.wantFirstRoundVoid("too few sites")
	if got := w.sites[0].machine.cohort.weights; !slices.Equal(got, []uint32{40, 40, 40, 10}) {
		t.Errorf("the next try has the weights %v", got)
	}
	w.runUntil(done)
}

// The small site takes fewer steps, and so its update is a fifth the size of the others'.
func TestTheSmallestSitesLanesCarryItsUpdate(t *testing.T) {
	const length = 1 << 14
	w := newWorld(t, 3, 3)
	w.config.Tensors, w.config.Density = []codec.Tensor{{Len: length}}, 0.99
	for i, size := range []uint32{2000, 1500, 100} {
		w.sites[i].identity.Weight = size
	}
	var update []float32
	w.train = func(s *site, work *Work) ([]float32, Scores) {
		_, scores := countSelf(s, work)
		trained := slices.Clone(work.Weights)
		for i := range trained {
			trained[i] += float32(w.rand.NormFloat64() * []float64{0.01, 0.01, 0.002}[s.number])
		}
		if s.number == 2 && work.Stage == Training {
			update = slices.Clone(trained)
			_ = s.machine.cohort.update.Owe(work.Weights, update, s.disk.readResidual)
		}
		return trained, scores
	}
	w.runUntil(done)
	var had, left float64
	for i, value := range w.sites[2].disk.residual {
		had, left = had+float64(update[i]*update[i]), left+float64(value*value)
	}
	if t.Logf("%.1f%% of its energy stayed behind", 100*left/had); left > had/4 {
		t.Error("want under a quarter")
	}
}
