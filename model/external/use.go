package external

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"

	"consilium/model/metrics"
)

// filesAtOnce bounds one request to predict.
const filesAtOnce = 1024

// run lends a trainer that holds the model for the length of one job.
func (m *Model) run(ctx context.Context, program Program, job func(*Supervisor) error) error {
	s := Supervise(program, m, nil)
	defer s.Close()
	if err := s.Await(ctx); err != nil {
		return err
	}
	if err := job(s); err != nil {
		return cmp.Or(ctx.Err(), s.Fail(err))
	}
	return nil
}

// Fail ends the trainer, and adds its last lines to the error of some work.
func (s *Supervisor) Fail(err error) error {
	s.Close()
	return withLines(err, s.Health().LastLines)
}

// Evaluate has a trainer score the model on one of its sets, as calibrated and under its decision rule.
func (m *Model) Evaluate(ctx context.Context, program Program, split string) (scores Evaluation, err error) {
	err = m.run(ctx, program, func(s *Supervisor) error {
		scores, err = s.Score(ctx, m.state, Scoring{Split: split})
		return err
	})
	return scores.Finished(m.Finish, m.Classes), err
}

// A Prediction is what the model makes of one file, unless the trainer has a Problem with that. Of several findings it has only the Scores.
type Prediction struct {
	metrics.Outcome
	Problem string
}

// Predict has a trainer read each file, and name its class.
func (m *Model) Predict(ctx context.Context, program Program, paths []string) (all []Prediction, err error) {
	if len(m.Classes) == 0 {
		return nil, errors.New("this model has no classes to name; load it in your own program with load_state_dict")
	}
	err = m.run(ctx, program, func(s *Supervisor) error {
		if p, err := s.await(ctx); err == nil && !p.predicts {
			return errors.New("the trainer cannot read an image by its path; give its site.serve a function for that, as read=")
		}
		for chunk := range slices.Chunk(paths, filesAtOnce) {
			var answer struct{ Problems []string }
			_, raw, err := s.work(ctx, m.state, 0, request{ask: "predict", with: map[string]any{"paths": chunk}, answer: &answer})
			if err != nil {
				return err
			}
			probabilities, err := readProbabilities(raw, len(chunk), len(m.Classes))
			if len(answer.Problems) != len(chunk) {
				err = fmt.Errorf("it answered for %d of %d files", len(answer.Problems), len(chunk))
			}
			if err != nil {
				return fmt.Errorf("the trainer's predictions are of no use: %w", err)
			}
			for i, problem := range answer.Problems {
				row := probabilities[i*len(m.Classes):][:len(m.Classes)]
				if math.IsNaN(float64(slices.Max(row))) {
					problem = cmp.Or(problem, "the model's output for it is not a number")
				}
				if m.Multilabel {
					all = append(all, Prediction{metrics.Outcome{Scores: m.Finish.calibrate(widen(row))}, problem})
					continue
				}
				all = append(all, Prediction{m.Finish.apply(metrics.NewOutcome(0, row)), problem})
			}
		}
		return nil
	})
	return all, err
}

func readProbabilities(raw []byte, cases, classes int) ([]float32, error) {
	if len(raw) != 4*cases*classes {
		return nil, fmt.Errorf("it gave %d probabilities for %d cases and %d classes", len(raw)/4, cases, classes)
	}
	probabilities := make([]float32, len(raw)/4)
	if _, err := binary.Decode(raw, binary.LittleEndian, probabilities); err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(probabilities, func(p float32) bool { return p < 0 || p > 1 }); i >= 0 {
		return nil, fmt.Errorf("it gave %g as a probability; apply softmax to the logits, or for findings the sigmoid", probabilities[i])
	}
	return probabilities, nil
}
