package model

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"consilium/model/data"
	"consilium/model/metrics"
)

// Predictions are the model's Outcomes on a set, with its patients.
func (m *Model) Predictions(ctx context.Context, set *data.Set) (p metrics.Predictions, err error) {
	if p.Classes, p.Units = m.spec.Classes, set.Units(); m.decision != nil {
		p.Decide = m.decision.Decide
	}
	p.Outcomes, err = m.Outcomes(ctx, set)
	return p, err
}

// Study scores the model on a set, with sensitivities at a specificity from 0 to 1.
func (m *Model) Study(ctx context.Context, set *data.Set, specificity float64) (metrics.Study, error) {
	p, err := m.Predictions(ctx, set)
	if err != nil {
		return metrics.Study{}, err
	}
	s, err := metrics.NewStudy(ctx, p, specificity)
	byValue := map[string][]metrics.Outcome{}
	for i, o := range p.Outcomes {
		byValue[set.Site(i)] = append(byValue[set.Site(i)], o)
	}
	for _, value := range slices.Sorted(maps.Keys(byValue)) {
		if scores, _ := metrics.Measure(byValue[value], m.spec.Classes); len(byValue) > 1 || value != "" {
			s.Groups = append(s.Groups, metrics.Group{Value: value, Metrics: scores})
		}
	}
	return s, err
}

// OutcomesLike is Outcomes for the images of like, which was prepared for another model, and with its order of classes.
// They are found by name among those that were prepared for this one.
func (m *Model) OutcomesLike(ctx context.Context, like, prepared *data.Set) ([]metrics.Outcome, error) {
	classes := like.Classes()
	if err := m.spec.CheckClasses(classes); err != nil {
		return nil, err
	}
	same, err := sameImages(like, prepared)
	if err != nil {
		return nil, err
	}
	outcomes, err := m.Outcomes(ctx, same)
	for i, o := range outcomes {
		reordered := metrics.Outcome{Label: like.Label(i), Predicted: slices.Index(classes, m.spec.Classes[o.Predicted])}
		for _, class := range classes {
			reordered.Scores = append(reordered.Scores, o.Scores[slices.Index(m.spec.Classes, class)])
		}
		outcomes[i] = reordered
	}
	return outcomes, err
}

func sameImages(like, prepared *data.Set) (*data.Set, error) {
	if like.OfCases() != prepared.OfCases() {
		return nil, errors.New("one model answers for cases, and the other for images; choose two with the same data.unit")
	}
	byName, indices := map[string]int{}, make([]int, like.Len())
	for i := range prepared.Len() {
		byName[prepared.Name(i)] = i
	}
	for i := range indices {
		var found bool
		if indices[i], found = byName[like.Name(i)]; !found {
			return nil, fmt.Errorf("%s is left out as this model prepares images; leave it out for both, with --exclude or the site's exclude", like.Name(i))
		}
	}
	return prepared.Subset(indices), nil
}

// CheckClasses refuses other classes than the model's. Their order does not matter.
func (s Spec) CheckClasses(classes []string) error {
	if !slices.Equal(slices.Sorted(slices.Values(classes)), slices.Sorted(slices.Values(s.Classes))) {
		return fmt.Errorf("it has the classes %q, and not %q; choose a model with the same classes", s.Classes, classes)
	}
	return nil
}
