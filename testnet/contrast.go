package testnet

import (
	"context"

	"consilium/model"
	"consilium/model/metrics"
	"consilium/node/task"
	"consilium/xai"
)

// Corrections sets one site's own model against the federation's, test image by test image.
type Corrections struct {
	Site       string `json:"site"`
	Errors     int    `json:"errors"`     // of the site alone
	Corrected  int    `json:"corrected"`  // those of them that the federation gets right
	Introduced int    `json:"introduced"` // the federation's errors that the site alone does not make
}

// HeatMaps are the mean scores of a model's maps of test images.
type HeatMaps struct {
	Count                int64   `json:"count"`
	DeletionAUC          float64 `json:"deletion_auc"`
	Faithfulness         float64 `json:"faithfulness"`
	IncreaseInConfidence float64 `json:"increase_in_confidence"`
}

// classifierOf is nil unless the node itself can name one class for each test image.
func classifierOf(m task.Model) *model.Model {
	if classifier, ok := m.(*model.Model); ok && !classifier.Spec().Multilabel {
		return classifier
	}
	return nil
}

func (s *simulation) outcomes(ctx context.Context, m task.Model) ([]metrics.Outcome, error) {
	if classifier := classifierOf(m); classifier != nil {
		return classifier.Outcomes(ctx, s.source.Test)
	}
	return nil, nil
}

func corrections(site string, alone, federated []metrics.Outcome) Corrections {
	c := Corrections{Site: site}
	for i, own := range alone {
		switch right := federated[i].Predicted == own.Label; {
		case own.Predicted == own.Label && !right:
			c.Introduced++
		case own.Predicted != own.Label:
			if c.Errors++; right {
				c.Corrected++
			}
		}
	}
	return c
}

// scoreHeatMaps gives every model the same test images, as many as the sites' probes hold together.
func (s *simulation) scoreHeatMaps(ctx context.Context, models map[string]task.Model) (map[string]HeatMaps, error) {
	all, explain := map[string]HeatMaps{}, s.Settings.Explain
	for name, m := range models {
		classifier := classifierOf(m)
		if classifier == nil {
			return nil, nil
		}
		tally, _, err := xai.Probe(ctx, classifier, s.source.Test, explain.Probe*s.trainers(), uint64(s.Settings.Seed), explain.Method)
		if err != nil {
			return nil, err
		}
		mean := tally.Summary()
		all[name] = HeatMaps{tally.Count, mean.DeletionAUC, mean.Faithfulness, mean.IncreaseInConfidence}
	}
	return all, nil
}
