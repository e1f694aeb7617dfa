package model

import (
	"context"
	"fmt"
	"math"
	"slices"

	"consilium/model/data"
	"consilium/model/head"
	"consilium/model/metrics"
)

// folds of the validation patients take turns at being scored by a model that the others calibrated.
const folds = 5

// A Personalisation says whether fitting a model to one site served that site's validation images better.
type Personalisation struct {
	Kept   bool   `json:"personalised"`
	Reason string `json:"reason"`
	// Refitted says that the last layer was fitted anew, and not only calibrated.
	Refitted bool `json:"refitted"`
	// Before is the model's as it was. After is cross-validated, and nil if there was nothing to try.
	Before   metrics.Metrics  `json:"before"`
	After    *metrics.Metrics `json:"after"`
	Warnings []string         `json:"warnings"`
}

// Personalise fits the last layer, the calibration and the decision rule to one site's images. It changes the model only if that
// lowers the validation loss by more than its standard error. progress, if not nil, is told what share of the training images is encoded.
func (m *Model) Personalise(ctx context.Context, trainSet, validationSet *data.Set, progress func(done float64)) (p Personalisation, err error) {
	settings := head.Settings{Classes: m.spec.Classes, Width: m.width(), Trained: true, Rule: head.Rule{Goal: head.Balanced}}
	if m.decision != nil {
		if settings.Rule, err = head.ParseRule(m.decision.Rule); err == nil {
			err = settings.Rule.Check(settings.Classes)
		}
		if err != nil {
			return p, fmt.Errorf("the model's metadata is damaged (%w); %s", err, copyAgain)
		}
	}
	before, err := m.Outcomes(ctx, validationSet)
	if err != nil {
		return p, err
	}
	p.Before, _ = metrics.Measure(before, settings.Classes)
	train, err := m.Cases(ctx, trainSet, progress)
	if err != nil {
		return p, err
	}
	validation, err := m.Cases(ctx, validationSet, nil)
	if err != nil {
		return p, err
	}
	p.Warnings = []string{}
	whole := settings.Local(train, validation)
	if !whole.Usable() {
		p.Reason = "this site's training images have fewer than two classes"
		return p, nil
	}
	after, err := crossValidate(ctx, settings, train, validation)
	if after == nil {
		p.Reason = fmt.Sprintf("this site's %d validation images, of %d patients, are too few or of too few classes both to calibrate a model and to judge it",
			validationSet.Len(), len(validation.Units))
		return p, err
	}
	scores, _ := metrics.Measure(after, settings.Classes)
	gain, standardError := metrics.LossGain(before, after, validation.Units)
	if p.After, p.Kept = &scores, gain > standardError; !p.Kept {
		p.Reason = fmt.Sprintf("fitting it to this site takes the validation loss from %.3f to %.3f, which is no clear gain", p.Before.Loss, scores.Loss)
		return p, nil
	}
	p.Reason = fmt.Sprintf("that lowers the validation loss from %.3f to %.3f", p.Before.Loss, scores.Loss)
	p.Refitted, p.Warnings = whole.Fitted(), append(p.Warnings, personalWarnings(settings, whole)...)
	m.Finish(whole)
	for _, key := range []string{epsilonKey, deltaKey, unitKey} { // no noise covers this site's sums
		delete(m.notes, key)
	}
	return p, nil
}

// crossValidate scores each validation image by a model that its patient had no part in. It gives nil if a fold's cannot be calibrated.
func crossValidate(ctx context.Context, settings head.Settings, train, validation head.Cases) ([]metrics.Outcome, error) {
	outcomes := make([]metrics.Outcome, len(validation.Labels))
	for fold := range folds {
		var scored []int
		rest := validation
		rest.Units = nil
		for i, unit := range validation.Units {
			if i%folds == fold {
				scored = append(scored, unit...)
			} else {
				rest.Units = append(rest.Units, unit)
			}
		}
		f := settings.Local(train, rest)
		if err := ctx.Err(); err != nil || !f.Calibrated {
			return nil, err
		}
		for _, image := range scored {
			p := f.Probabilities(validation, image)
			if slices.ContainsFunc(p, math.IsNaN) {
				return nil, fmt.Errorf("%w: the model's output is not a number; use another checkpoint", ErrNotFinite)
			}
			outcomes[image] = metrics.Outcome{Label: validation.Labels[image], Scores: p, Predicted: f.Decision.Decide(p)}
		}
	}
	return outcomes, nil
}

func personalWarnings(settings head.Settings, f *head.Findings) (found []string) {
	for class, named := range f.Named {
		if !named {
			found = append(found, fmt.Sprintf("This site has no training image of the class %q, so the personalised model never names it.", settings.Classes[class]))
		}
	}
	if f.Decision.Rule != settings.Rule.String() {
		found = append(found, fmt.Sprintf("The personalised model's decision rule is balanced, and not %s: %s.", settings.Rule, f.Unreached))
	}
	return found
}
