package privacy

import (
	"fmt"
	"math"
)

// The units that ε may protect.
const (
	Patient = "patient"
	Image   = "image"
)

// How a budget is shared out. The last five are shares of Budget.Scores.
const (
	// Sizes is how many noised counts of its units a site has paid for in advance.
	Sizes     = 3
	sizeShare = 0.005

	roundCountShare, roundProbeShare                      = 0.15, 0.05 // over all rounds
	closingValidationShare, finishShare, closingTestShare = 0.01, 0.44, 0.35

	// mostRoundNoise on one sum over all of a site's units leaves nothing to learn from.
	mostRoundNoise = 1000
)

// A Budget is the most that a site spends in one federation, and how that is shared out.
//
// The account is kept at one Rényi order, which ε and δ fix. So it holds whenever a site stops, and
// however the batch or the epochs change on the way (Feldman and Zrnic 2021, theorem 4.3).
// Every round costs the same, and the noise is fitted to that.
type Budget struct {
	Epsilon, Delta float64
	Scores         float64 // the share for validation, test and explanation scores
	Rounds         int     // in which a site may train
}

// divergence is what may be spent, at the order that allows the least noise.
func (b Budget) divergence() (order, total float64) {
	order, total = 1, math.Inf(-1)
	for candidate := range orders {
		if left := b.Epsilon - conversion(candidate, b.Delta); left/candidate > total/order {
			order, total = candidate, left
		}
	}
	return order, total
}

// fit gives a mechanism the noise at which it costs this share of the budget.
func (b Budget) fit(share, rate float64, steps int) Mechanism {
	order, total := b.divergence()
	m := Mechanism{math.Sqrt(float64(steps) * order / (2 * share * total)), rate, steps}
	if rate < 1 {
		m.Noise = leastThat(func(noise float64) bool { return Mechanism{noise, rate, steps}.divergence(order) <= share*total }, m.Noise)
	}
	return m
}

func (b Budget) trainingShare() float64 { return (1 - Sizes*sizeShare - b.Scores) / float64(b.Rounds) }

// Check refuses a budget that is too small for one of its rounds.
func (b Budget) Check() error {
	enough := b
	for !(enough.fit(b.trainingShare(), 1, 1).Noise <= mostRoundNoise) {
		enough.Epsilon *= 1.05
	}
	if enough == b {
		return nil
	}
	return fmt.Errorf("ε = %g at δ = %g leaves too little for each of %d rounds; set privacy.epsilon=%.2g or more, or have fewer rounds",
		b.Epsilon, b.Delta, b.Rounds, enough.Epsilon*1.06)
}

// Charges is what a site has spent its budget on.
type Charges struct {
	Sizes, Rounds int
	Closed        bool // it has begun the closing steps
}

func (b Budget) left(c Charges) (share float64) {
	share = float64(Sizes-c.Sizes)*sizeShare +
		float64(b.Rounds-c.Rounds)*(b.trainingShare()+b.Scores*(roundCountShare+roundProbeShare)/float64(b.Rounds))
	if !c.Closed {
		share += b.Scores * (closingValidationShare + finishShare + closingTestShare)
	}
	return share
}

// Allows reports whether the charges are within the budget.
func (b Budget) Allows(c Charges) bool { return c.Rounds <= b.Rounds && b.left(c) >= 0 }

// Spent is the ε of the charges.
func (b Budget) Spent(c Charges) float64 {
	if c == (Charges{}) {
		return 0
	}
	_, total := b.divergence()
	return max(0, b.Epsilon-b.left(c)*total)
}

// Finishing gives the share for the closing steps that calibrate. The head of a model that no round trains
// has the shares of the rounds and of their validation, which Charges must then count as spent.
func (b Budget) Finishing(trained bool) (scores, head float64) {
	if !trained {
		head = 1 - Sizes*sizeShare - b.Scores*(finishShare+closingTestShare)
	}
	return b.Scores * finishShare, head
}

// Noise is that at which one sum over all of a site's units costs a share of the budget.
func (b Budget) Noise(share float64) float64 { return b.fit(share, 1, 1).Noise }

// Size is a noised count of units, and at least the noise's deviation.
func (b Budget) Size(units int) int {
	deviation := b.fit(sizeShare, 1, 1).Noise
	return int(math.Round(max(float64(units)+deviation*Random().NormFloat64(), deviation, 1)))
}

// Warnings says if δ is so large that publishing a whole unit would be within it.
func (b Budget) Warnings(units int) []string {
	if b.Delta*float64(units) <= 1 {
		return nil
	}
	return []string{fmt.Sprintf("privacy.delta is %g, above one over the %d patients or images here, so it would allow one of them to leak whole. Choose %.0e or less.",
		b.Delta, units, 0.1/float64(units))}
}

// A Plan is how one site spends its budget. It depends on the site's images through Size alone.
type Plan struct {
	Budget
	Clip float64 // the most that a unit's gradient may measure
	Size int     // from Budget.Size
}

// Training is a round's steps.
func (p Plan) Training(batch, epochs int) Mechanism {
	batches := (p.Size-1)/batch + 1
	return p.fit(p.trainingShare(), 1/float64(batches), batches*epochs)
}

// Validation is the noise on a round's validation counts.
func (p Plan) Validation() float64 {
	return p.fit(p.Scores*roundCountShare/float64(p.Rounds), 1, 1).Noise
}

// Closing is the noise on the closing steps' counts.
func (p Plan) Closing() (validation, test float64) {
	return p.fit(p.Scores*closingValidationShare, 1, 1).Noise, p.fit(p.Scores*closingTestShare, 1, 1).Noise
}

// AllOnTest is the plan of a study that sends nothing but its test. Charges must then count the rounds as spent.
func (p Plan) AllOnTest() Plan {
	p.Scores = (1 - Sizes*sizeShare) / closingTestShare
	return p
}

// Probe draws about this many validation units for a round's explanation scores.
func (p Plan) Probe(units int) Mechanism {
	const trainPerValidation = 8
	return p.fit(p.Scores*roundProbeShare/float64(p.Rounds), min(1, float64(units*trainPerValidation)/float64(p.Size)), 1)
}
