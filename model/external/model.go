package external

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"consilium/model"
)

// A Model is a trainer's weights, with no means to run them.
type Model struct {
	description
	state []float32 // the shared tensors
	fixed []byte
	// Finish is nil unless the charter has a decision rule.
	Finish *Finish
}

// ClassNames lists the classes as the trainer names them. A model that is no classifier has none.
func (m *Model) ClassNames() []string { return slices.Clone(m.Classes) }

// NamedMeans lists the means that the trainer scores.
func (m *Model) NamedMeans() []Mean { return slices.Clone(m.Means) }

// Tensors lists the shared tensors, which make up the state.
func (m *Model) Tensors() (tensors []model.Tensor) {
	for _, e := range m.Table {
		if !e.shared() {
			continue
		}
		t := model.Tensor{Name: e.Name, Len: e.len(), Statistic: e.Kind != trained}
		if len(e.Shape) >= 2 {
			t.Shape = slices.Concat(e.Shape[:1], e.Shape[2:], e.Shape[1:2])
		}
		tensors = append(tensors, t)
	}
	return tensors
}

// Parameters counts the values that train.
func (m *Model) Parameters() (count int) {
	for _, e := range m.Table {
		if e.Kind == trained {
			count += e.len()
		}
	}
	return count
}

// State returns a copy of the shared values.
func (m *Model) State() []float32 { return slices.Clone(m.state) }

// SetState replaces the shared values.
func (m *Model) SetState(state []float32) error {
	if err := m.Table.checkState(state); err != nil {
		return err
	}
	m.state = slices.Clone(state)
	return nil
}

func (t table) checkState(state []float32) error {
	if values, _ := t.size(); len(state) != values {
		return fmt.Errorf("the state has %d values, and the model has %d; use a checkpoint of this model", len(state), values)
	}
	return nil
}

// reorder visits the runs in which a tensor's values move between PyTorch's order, [outputs, inputs, taps…],
// and the state's, where inputs run fastest as the compression's blocks expect.
func (e entry) reorder(visit func(inFile, inState, stride, count int)) {
	if len(e.Shape) < 3 || e.len() == e.Shape[0]*e.Shape[1] {
		visit(0, 0, 1, e.len())
		return
	}
	inputs := e.Shape[1]
	taps := e.len() / e.Shape[0] / inputs
	for output := range e.Shape[0] {
		for input := range inputs {
			visit((output*inputs+input)*taps, output*inputs*taps+input, inputs, taps)
		}
	}
}

// encode lays a state out for a trainer: little-endian float32, in PyTorch's order, with whole counters.
func (t table) encode(state []float32) []byte {
	encoded := make([]byte, 4*len(state))
	raw := encoded
	for _, e := range t {
		if !e.shared() {
			continue
		}
		whole := e.Kind == counter
		e.reorder(func(inFile, inState, stride, count int) {
			for i := range count {
				value := state[inState+i*stride]
				if whole {
					value = float32(math.Round(float64(value)))
				}
				binary.LittleEndian.PutUint32(raw[4*(inFile+i):], math.Float32bits(value))
			}
		})
		raw, state = raw[4*e.len():], state[e.len():]
	}
	return encoded
}

// decode undoes encode.
func (t table) decode(raw []byte) ([]float32, error) {
	values, _ := t.size()
	if len(raw) != 4*values {
		return nil, fmt.Errorf("the weights have %d bytes, and the table of tensors has %d", len(raw), 4*values)
	}
	decoded := make([]float32, values)
	state := decoded
	for _, e := range t {
		if !e.shared() {
			continue
		}
		finite := true
		e.reorder(func(inFile, inState, stride, count int) {
			for i := range count {
				value := math.Float32frombits(binary.LittleEndian.Uint32(raw[4*(inFile+i):]))
				state[inState+i*stride], finite = value, finite && value*0 == 0
			}
		})
		if !finite {
			return nil, fmt.Errorf("%w: a value of %s is not finite", model.ErrNotFinite, e.Name)
		}
		if e.Kind == statistic && slices.ContainsFunc(state[:e.len()], func(v float32) bool { return max(v, -v) > statisticSpan }) {
			return nil, fmt.Errorf("a value of %s is beyond ±2²⁰, the most that a statistic can be; scale the inputs down", e.Name)
		}
		raw, state = raw[4*e.len():], state[e.len():]
	}
	return decoded, nil
}
