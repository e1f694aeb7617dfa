// Package strategy is a site's part in FedProx and SCAFFOLD, which keep its training from straying
// towards its own images. With neither, that is FedAvg.
package strategy

import "consilium/model/floats"

// Local changes one site's steps. Its methods take the model's flat state.
type Local struct {
	// Mu is FedProx's pull towards the weights that the round began with.
	Mu float64
	// Renewal is the share of SCAFFOLD's correction that a round replaces. The paper has 1.
	// Under top-k a weight travels in bursts, and the density evens those out.
	Renewal float64

	anchor []float32
	// correction is the paper's K·(cᵢ − c): what a round adds to the weights at a learning rate of one.
	correction []float32
	rate       float32
	steps      int
	taken      int // fewer than steps, if a deadline ends the round
}

// Inherit takes over SCAFFOLD's correction, if that is still the strategy.
func (l *Local) Inherit(old *Local) {
	if l.Renewal > 0 {
		l.correction = old.correction
	}
}

// Begin starts a round of up to this many steps.
func (l *Local) Begin(state []float32, rate float64, steps int) {
	l.rate, l.steps, l.taken = float32(rate), steps, 0
	if l.Mu > 0 {
		l.anchor = floats.Snapshot(state)
	}
}

// BeforeStep adds FedProx's term to the gradient.
func (l *Local) BeforeStep(grad, state []float32) {
	for i, start := range l.anchor {
		grad[i] += float32(l.Mu) * (state[i] - start)
	}
}

// AfterStep adds a step's share of SCAFFOLD's correction.
func (l *Local) AfterStep(state []float32) {
	l.taken++
	_, scale := l.Correction()
	l.correct(state, scale)
}

// Correction is what AfterStep adds, times the scale. It is nil if there is none.
func (l *Local) Correction() (values []float32, scale float32) {
	return l.correction, l.rate / float32(l.steps)
}

// Took counts the steps that another program has taken and corrected, in the place of AfterStep.
func (l *Local) Took(steps int) { l.taken = steps }

// End takes the corrections out again. Over all sites they add up to nothing, so the mean update is the
// paper's, and it then also tells each site the next c. No second vector travels, and a site that has
// lost its correction misleads no other.
func (l *Local) End(state []float32) { l.correct(state, -l.rate*(float32(l.taken)/float32(l.steps))) }

func (l *Local) correct(state []float32, scale float32) {
	for i, v := range l.correction {
		state[i] += scale * v
	}
}

// Learn takes the mean update of the round that has ended, less this site's own.
func (l *Local) Learn(drift []float32) {
	if l.rate == 0 {
		return
	}
	if l.correction == nil {
		l.correction = make([]float32, len(drift))
	}
	for i, v := range drift {
		l.correction[i] += float32(l.Renewal) * (v/l.rate - l.correction[i])
	}
}
