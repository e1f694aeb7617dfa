package model

import (
	"context"
	"maps"
	"slices"

	"consilium/model/data"
	"consilium/model/metrics"
)

// Study scores the model on a set, with sensitivities at a specificity from 0 to 1.
func (m *Model) Study(ctx context.Context, set *data.Set, specificity float64) (metrics.Study, error) {
	outcomes, err := m.Outcomes(ctx, set)
	if err != nil {
		return metrics.Study{}, err
	}
	s, err := metrics.NewStudy(ctx, outcomes, set.Units(), m.spec.Classes, specificity)
	byValue := map[string][]metrics.Outcome{}
	for i, o := range outcomes {
		s.Probabilities, byValue[set.Site(i)] = append(s.Probabilities, o.Scores), append(byValue[set.Site(i)], o)
	}
	for _, value := range slices.Sorted(maps.Keys(byValue)) {
		if scores, _ := metrics.Measure(byValue[value], m.spec.Classes); len(byValue) > 1 || value != "" {
			s.Groups = append(s.Groups, metrics.Group{Value: value, Metrics: scores})
		}
	}
	return s, err
}
