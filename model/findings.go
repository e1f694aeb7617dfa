package model

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"slices"

	"consilium/model/data"
	"consilium/model/head"
	"consilium/model/internal/nn"
	"consilium/model/metrics"
)

// A multi-label model's file lists its findings in the place of classes, so that no program takes a softmax over them.
const findingsKey, detectorsKey = "findings", "thresholds"

func (s Spec) classesKey() string {
	if s.Multilabel {
		return findingsKey
	}
	return classesKey
}

// activate sets one image's probabilities from its logits.
func (s Spec) activate(probabilities, logits []float32) {
	if !s.Multilabel {
		nn.Softmax(probabilities, logits)
		return
	}
	for finding, logit := range logits {
		probabilities[finding] = float32(metrics.Sigmoid(float64(logit)))
	}
}

// Thresholds are the probabilities above which a multi-label model names its findings: one half, until it is finished.
func (m *Model) Thresholds() []float64 {
	thresholds := slices.Repeat([]float64{0.5}, len(m.spec.Classes))
	for finding, d := range m.detectors {
		thresholds[finding] = d.Threshold
	}
	return thresholds
}

// SetDetectors replaces the thresholds.
func (m *Model) SetDetectors(detectors []head.Detector) { m.detectors = detectors }

// detect lists the findings that pass their thresholds, and gives the one that is highest against its own.
func (m *Model) detect(probabilities []float32) (findings []int, first int) {
	highest := math.Inf(-1)
	for finding, threshold := range m.Thresholds() {
		p := float64(probabilities[finding])
		if p > threshold {
			findings = append(findings, finding)
		}
		if odds := p / (1 - p) * (1 - threshold) / threshold; odds > highest {
			first, highest = finding, odds
		}
	}
	return findings, first
}

// Detections predicts each image of a set with a multi-label model, in the set's order.
func (m *Model) Detections(ctx context.Context, set *data.Set) (metrics.Detections, error) {
	d := metrics.Detections{Findings: m.spec.Classes, Thresholds: m.Thresholds(), Units: set.Units()}
	if !set.Multilabel() || !slices.Equal(set.Classes(), d.Findings) {
		return d, fmt.Errorf("the images are not labelled with the model's findings, %q; open the data with the model's settings", d.Findings)
	}
	for part := range slices.Chunk(upTo(set.Len()), casesAtOnce) {
		cases, err := m.Cases(ctx, set.Subset(part), nil)
		if err != nil {
			return d, err
		}
		for _, logits := range cases.Logits {
			probabilities := make([]float64, len(logits))
			for finding, logit := range logits {
				probabilities[finding] = metrics.Sigmoid(float64(logit))
			}
			d.Probabilities = append(d.Probabilities, probabilities)
		}
		d.Marks = append(d.Marks, cases.Marks...)
	}
	return d, nil
}

// DetectionsLike is to Detections as OutcomesLike is to Outcomes.
func (m *Model) DetectionsLike(ctx context.Context, like, prepared *data.Set) (metrics.Detections, error) {
	same, err := sameImages(like, prepared)
	if err != nil {
		return metrics.Detections{}, err
	}
	own, err := m.Detections(ctx, same)
	d := metrics.Detections{Findings: like.Classes(), Units: like.Units(), Probabilities: make([][]float64, len(own.Marks))}
	for _, name := range d.Findings {
		finding := slices.Index(own.Findings, name)
		d.Thresholds = append(d.Thresholds, own.Thresholds[finding])
		for image, probabilities := range own.Probabilities {
			d.Probabilities[image] = append(d.Probabilities[image], probabilities[finding])
		}
	}
	for image := range like.Len() {
		d.Marks = append(d.Marks, like.Marks(image))
	}
	return d, err
}

func (m *Model) writeDetectors(metadata map[string]string) {
	if m.detectors != nil {
		list, _ := json.Marshal(m.detectors) // their numbers are finite
		metadata[detectorsKey] = string(list)
	}
}

func (m *Model) readDetectors(metadata map[string]string) error {
	if metadata[detectorsKey] == "" {
		return nil
	}
	if err := json.Unmarshal([]byte(metadata[detectorsKey]), &m.detectors); err != nil {
		return err
	}
	return head.CheckDetectors(m.detectors, len(m.spec.Classes))
}

// priorLogOdds is logPriors for findings, among the images on which each is known.
func priorLogOdds(set *data.Set) (priors []float32) {
	unknown := set.Unknown()
	for finding, present := range set.Counts() {
		priors = append(priors, float32(math.Log(float64(present+1)/float64(set.Len()-unknown[finding]-present+1))))
	}
	return priors
}

// lossOf is nn.Loss.Of for the images of the loaded batch from first to before last.
func (t *Trainer) lossOf(grad, logits []float32, first, last int) float64 {
	if t.model.spec.Multilabel {
		return t.settings.loss().OfFindings(grad, logits, t.marks[first:last])
	}
	return t.settings.loss().Of(grad, logits, t.labels[first:last], t.weights)
}
