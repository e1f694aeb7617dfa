package external

import (
	"context"
	"errors"
	"fmt"
	"image"
	"image/color"
	"slices"
	"time"

	"consilium/model/metrics"
)

// maxMapSide bounds a heat map and its picture.
const maxMapSide = 1024

// The sets that a trainer scores.
const (
	Validation = "validation"
	Test       = "test"
)

// A Scoring asks for the scores of one set.
type Scoring struct {
	Split string `json:"split"`
	// Probe is the number of images whose heat maps, made by Method, are scored too. Seed picks them.
	Probe  int    `json:"probe"`
	Method string `json:"method"`
	Seed   uint64 `json:"seed,string"`
	// Limit is as in Round.
	Limit time.Duration `json:"-"`
}

// An Evaluation is a trainer's account of one set.
type Evaluation struct {
	Metrics metrics.Metrics
	Tally   metrics.Tally
	// Outcomes are the cases of a classifier, which stay at the site.
	Outcomes []metrics.Outcome
	// Detections and Tallies stand for Outcomes and Tally, with a multi-label trainer.
	Detections *metrics.Detections
	Tallies    metrics.Tallies
	// Sums has one for each of the model's means.
	Sums []Sum
	Maps []Map

	patients []string
	decide   func(scores []float64) int
}

// A Map is one image's heat map and its scores, as package xai defines them.
type Map struct {
	Image        int       `json:"image"`
	Label        int       `json:"label"`
	Class        int       `json:"class"`
	Probability  float64   `json:"probability"`
	DeletionAUC  float64   `json:"deletion_auc"`
	Faithfulness float64   `json:"faithfulness"`
	Increase     float64   `json:"increase_in_confidence"`
	Width        int       `json:"width"`
	Cells        []float32 `json:"cells"`
	// Pixels, if there are any, are the image's red, green and blue, row by row.
	Pixels       []byte `json:"pixels"`
	PictureWidth int    `json:"picture_width"`
}

// Picture is nil if the trainer sent none.
func (m Map) Picture() image.Image {
	if len(m.Pixels) == 0 {
		return nil
	}
	picture := image.NewRGBA(image.Rect(0, 0, m.PictureWidth, len(m.Pixels)/3/m.PictureWidth))
	for i := range len(m.Pixels) / 3 {
		picture.SetRGBA(i%m.PictureWidth, i/m.PictureWidth, color.RGBA{m.Pixels[3*i], m.Pixels[3*i+1], m.Pixels[3*i+2], 255})
	}
	return picture
}

func (m Map) sound(classes int) bool {
	rows := func(values, width, perCell int) bool {
		return width > 0 && width <= maxMapSide && values > 0 && values%(width*perCell) == 0 && values/(width*perCell) <= maxMapSide
	}
	within := func(low float64, values ...float64) bool {
		return slices.Min(values) >= low-1e-6 && slices.Max(values) <= 1+1e-6
	}
	return m.Image >= 0 && min(m.Label, m.Class) >= 0 && max(m.Label, m.Class) < classes &&
		within(0, m.Probability, m.DeletionAUC) && within(-1, m.Faithfulness, m.Increase) &&
		rows(len(m.Cells), m.Width, 1) && within(0, float64(slices.Min(m.Cells)), float64(slices.Max(m.Cells))) &&
		(len(m.Pixels) == 0 || rows(len(m.Pixels), m.PictureWidth, 3))
}

// scored is the JSON of a trainer's answer, whose payload is each case's class probabilities.
type scored struct {
	Labels   []int    `json:"labels"`
	Marks    [][]int8 `json:"marks"`
	Patients []string `json:"patients"`
	Means    map[string]struct {
		Mean  *float64 `json:"mean"`
		Count int64    `json:"count"`
	} `json:"means"`
	Maps []Map `json:"maps"`
}

// Score scores the weights on one of the trainer's sets.
func (s *Supervisor) Score(ctx context.Context, weights []float32, scoring Scoring) (Evaluation, error) {
	var answer scored
	p, raw, err := s.work(ctx, weights, scoring.Limit, request{ask: "score", with: scoring, answer: &answer})
	if err != nil {
		return Evaluation{}, err
	}
	scores, err := answer.read(s.start.description, raw, scoring.Probe)
	if err != nil {
		return Evaluation{}, p.stop(fmt.Errorf("the trainer's scores are of no use: %w", err))
	}
	return scores, nil
}

func (a scored) readClasses(classes []string, raw []byte) (s Evaluation, err error) {
	probabilities, err := readProbabilities(raw, len(a.Labels), len(classes))
	if err != nil {
		return s, err
	}
	if s.patients = a.Patients; len(a.Patients) > 0 && len(a.Patients) != len(a.Labels) {
		return s, fmt.Errorf("it named %d patients for %d labels; name one for each case, or none", len(a.Patients), len(a.Labels))
	}
	if s.Metrics, s.Tally, err = metrics.MeasureProbabilities(classes, a.Labels, probabilities); err != nil {
		return s, err
	}
	for i := 0; i < len(a.Labels) && len(classes) > 0; i++ {
		s.Outcomes = append(s.Outcomes, metrics.NewOutcome(a.Labels[i], probabilities[i*len(classes):][:len(classes)]))
	}
	return s, nil
}

func (a scored) read(d description, raw []byte, probe int) (s Evaluation, err error) {
	read := a.readClasses
	if d.Multilabel {
		read = a.readFindings
	}
	if s, err = read(d.Classes, raw); err != nil {
		return s, err
	}
	for name := range a.Means {
		if !slices.ContainsFunc(d.Means, func(m Mean) bool { return m.Name == name }) {
			return s, fmt.Errorf("it gave the mean %q, which it had not declared", name)
		}
	}
	s.Sums = make([]Sum, len(d.Means))
	for i, m := range d.Means {
		switch given := a.Means[m.Name]; {
		case given.Count == 0:
		case given.Count < 0 || given.Count > maxCases:
			return s, fmt.Errorf("its %s is over %d cases, and the limit is %d", m.Name, given.Count, maxCases)
		case given.Mean == nil: // a shared model that gives NaN must be scored, or the gate would never undo it
			given.Mean = &m.Worst
			fallthrough
		default:
			s.Sums[i] = m.sum(*given.Mean, given.Count)
			m.AddTo(&s.Metrics, s.Sums[i])
		}
	}
	if len(a.Maps) > probe || slices.ContainsFunc(a.Maps, func(m Map) bool { return !m.sound(len(d.Classes)) }) {
		return s, errors.New("it gave more heat maps than were asked for, or one that is out of range")
	}
	s.Maps = a.Maps
	return s, nil
}
