package external

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"time"

	"consilium/model"
)

// greet returns what a new process says of its model, and its number of training cases.
func (p *process) greet(ctx context.Context, program Program) (description, int, error) {
	var answer struct {
		description
		hardware
		Protocol int  `json:"protocol"`
		Count    int  `json:"count"`
		Predicts bool `json:"predicts"`
	}
	_, err := p.call(ctx, program.patience(), request{ask: "describe", with: program.hello(), answer: &answer})
	switch p.predicts = answer.Predicts; {
	case err != nil:
	case answer.Protocol != protocol:
		err = checkProtocol(answer.Protocol)
	case answer.Device != "" && len(answer.Table) == 0:
		err = NoModelError{answer.String()}
	case answer.Count < 0 || answer.Count > math.MaxInt32:
		err = fmt.Errorf("%w: it claims %d training cases", errProtocol, answer.Count)
	case answer.check() != nil:
		err = fmt.Errorf("the trainer's model cannot be shared: %w", answer.check())
	}
	return answer.description, answer.Count, err
}

func checkProtocol(spoken int) error {
	if spoken != protocol {
		return fmt.Errorf("the trainer speaks protocol %d, and this node speaks %d; install the Python package of this release", spoken, protocol)
	}
	return nil
}

// prepare checks a new process against the federation's model, and gives it the tensors that never change. A Device has no model.
func (p *process) prepare(ctx context.Context, program Program, start *Model) (count int, err error) {
	if start == nil {
		return 0, p.greetDevice(ctx, program)
	}
	own, count, err := p.greet(ctx, program)
	if err != nil {
		return 0, err
	}
	if err := own.difference(start.description); err != nil {
		return 0, fmt.Errorf("the trainer's model is not the federation's: %w; run the same model as the other sites", err)
	}
	_, err = p.call(ctx, program.patience(), request{ask: "fix", payload: start.fixed})
	return count, err
}

// Describe runs a trainer just long enough to get the model that it starts with, and its number of training cases.
func Describe(ctx context.Context, program Program) (m *Model, count int, err error) {
	p := launch(program, nil)
	defer func() {
		if _ = p.stop(err); err != nil && ctx.Err() == nil {
			m, err = nil, withLines(err, p.output.last())
		}
	}()
	m = new(Model)
	if m.description, count, err = p.greet(ctx, program); err != nil {
		return nil, 0, err
	}
	raw, err := p.call(ctx, program.patience(), request{ask: "dump"})
	if err != nil {
		return nil, 0, err
	}
	values, fixedBytes := m.Table.size()
	if len(raw) != 4*values+fixedBytes {
		return nil, 0, fmt.Errorf("%w: its weights have %d bytes, and its table of tensors has %d", errProtocol, len(raw), 4*values+fixedBytes)
	}
	m.fixed = raw[4*values:]
	m.state, err = m.Table.decode(raw[:4*values])
	return m, count, err
}

// work loads the weights and makes one request. A limit, unless zero, shortens the program's patience.
func (s *Supervisor) work(ctx context.Context, weights []float32, limit time.Duration, r request) (*process, []byte, error) {
	if err := s.start.Table.checkState(weights); err != nil {
		return nil, nil, err
	}
	for {
		p, err := s.await(ctx)
		if err != nil {
			return nil, nil, err
		}
		patience := s.patience(limit)
		payload, err := p.call(ctx, patience, request{ask: "load", payload: s.start.Table.encode(weights)})
		if err == nil {
			payload, err = p.call(ctx, patience, r)
		}
		if !errors.Is(err, errRestart) { // an admin's restart is no reason to lose the round
			return p, payload, err
		}
	}
}

// A Round is what the charter asks of one round's training.
type Round struct {
	Number int     `json:"round"` // from 1
	Rounds int     `json:"rounds"`
	Epochs int     `json:"epochs"`
	Batch  int     `json:"batch"`
	LR     float64 `json:"lr"`
	Seed   uint32  `json:"seed"`
	// Limit, unless zero, is the longest silence that the round has time for.
	Limit time.Duration `json:"-"`
	// Deadline, unless zero, is when the trainer should answer with what it has.
	Deadline time.Time `json:"-"`
}

// MarshalJSON gives the time that is left as the request is sent, since a trainer may have been slow to start.
func (r Round) MarshalJSON() ([]byte, error) {
	type plain Round
	asked := struct {
		plain
		Seconds *float64 `json:"seconds,omitempty"`
	}{plain: plain(r)}
	if !r.Deadline.IsZero() {
		asked.Seconds = new(max(0, time.Until(r.Deadline).Seconds()))
	}
	return json.Marshal(asked)
}

// An Outcome is what a trainer says of a round.
type Outcome struct {
	// Loss is the mean. Only a round that was cut short may have none.
	Loss *float64 `json:"loss"`
	Cut  bool     `json:"cut"`
}

// Train returns the weights after a round. progress may be nil.
func (s *Supervisor) Train(ctx context.Context, weights []float32, round Round, progress func(done float64)) ([]float32, Outcome, error) {
	var answer Outcome
	p, raw, err := s.work(ctx, weights, round.Limit, request{ask: "train", with: round, answer: &answer, progress: progress})
	if err != nil {
		return nil, answer, err
	}
	// A new process also has a new optimiser, whose moments are finite.
	if weights, err = s.start.Table.decode(raw); err != nil {
		return nil, answer, p.stop(fmt.Errorf("the trainer's result is of no use: %w", err))
	}
	if answer.Loss == nil && !answer.Cut {
		return nil, answer, p.stop(fmt.Errorf("the trainer's result is of no use: %w: its loss is not finite", model.ErrNotFinite))
	}
	s.worked(0)
	return weights, answer, nil
}
