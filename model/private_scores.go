package model

import (
	"context"
	"fmt"
	"math"
	"strconv"

	"consilium/model/data"
	"consilium/model/metrics"
	"consilium/model/privacy"
)

// ValidatePrivately tallies a set with noise that is a multiple of the most that one unit can add.
func (m *Model) ValidatePrivately(ctx context.Context, set *data.Set, noise float64) (metrics.Tally, error) {
	outcomes, err := m.Outcomes(ctx, set)
	if err != nil {
		return metrics.Tally{}, err
	}
	return metrics.PrivateValidation(outcomes, set.Units(), len(m.spec.Classes), noise, privacy.Random()), nil
}

// TestPrivately is ValidatePrivately with, for two classes, what an ROC curve needs.
func (m *Model) TestPrivately(ctx context.Context, set *data.Set, noise float64) (metrics.Tally, error) {
	outcomes, err := m.Outcomes(ctx, set)
	if err != nil {
		return metrics.Tally{}, err
	}
	return metrics.PrivateTest(outcomes, set.Units(), len(m.spec.Classes), noise, privacy.Random()), nil
}

// StatePrivacy notes in the model's file the most that any site has spent on it.
func (m *Model) StatePrivacy(epsilon, delta float64, unit string) {
	m.notes[epsilonKey], m.notes[deltaKey], m.notes[unitKey] = fmt.Sprint(epsilon), fmt.Sprint(delta), unit
}

// SetThreshold finishes a private model of protocol 1: it takes log-odds off the second of two classes, and notes them as a probability.
func (m *Model) SetThreshold(logOdds float64) {
	if len(m.spec.Classes) == 2 {
		m.own()
		m.state[len(m.state)-1] -= float32(logOdds)
		m.loads++
		m.notes[thresholdKey] = strconv.FormatFloat(1/(1+math.Exp(-logOdds)), 'f', 5, 64)
	}
}
