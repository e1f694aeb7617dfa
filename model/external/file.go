package external

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/nlpodyssey/safetensors"

	"consilium/model/internal/weights"
)

const (
	descriptionKey = "description"

	copyAgain = "copy or export the model again"
)

// Save writes every tensor of the trainer's table as safetensors. The same model gives the same bytes.
func (m *Model) Save(w io.Writer) error {
	shared, rest, tensors := m.Table.encode(m.state), m.fixed, weights.Export{}
	for _, e := range m.Table {
		var raw []byte
		switch {
		case e.shared():
			if raw, shared = shared[:4*e.len()], shared[4*e.len():]; e.Kind == counter {
				raw = toIntegers(raw, e.dtype())
			}
		case e.Kind == fixed:
			raw, rest = rest[:e.bytes()], rest[e.bytes():]
		}
		tensors.PutRaw(e.Name, e.dtype(), e.Shape, raw)
	}
	for _, e := range m.Table {
		if e.Kind == tied {
			tensors[e.Name] = tensors[e.SameAs]
		}
	}
	described, err := json.Marshal(m.description)
	if err != nil {
		return err
	}
	metadata := map[string]string{descriptionKey: string(described)}
	if m.Finish != nil {
		finish, _ := json.Marshal(m.Finish) // its numbers are finite
		metadata[finishKey] = string(finish)
	}
	return tensors.Write(w, Name, metadata)
}

func toIntegers(floats []byte, dtype safetensors.DType) (integers []byte) {
	for raw := range slices.Chunk(floats, 4) {
		whole := int64(math.Float32frombits(binary.LittleEndian.Uint32(raw)))
		integers = append(integers, binary.LittleEndian.AppendUint64(nil, uint64(whole))[:dtype.Size()]...)
	}
	return integers
}

func toFloats(integers []byte, dtype safetensors.DType) (floats []byte) {
	for raw := range slices.Chunk(integers, int(dtype.Size())) {
		whole := int64(int32(binary.LittleEndian.Uint32(raw)))
		if dtype == safetensors.I64 {
			whole = int64(binary.LittleEndian.Uint64(raw))
		}
		floats = binary.LittleEndian.AppendUint32(floats, math.Float32bits(float32(whole)))
	}
	return floats
}

// Load reads a model that Save wrote.
func Load(path string) (*Model, error) { return weights.Load(path, fromFile) }

func fromFile(file *weights.File) (m *Model, err error) {
	if architecture, err := file.Architecture(); architecture != Name {
		return nil, cmp.Or(err, errors.New("it is not a trainer's model that Consilium exported; to start from other weights, load them in the trainer"))
	}
	m = new(Model)
	if err := json.Unmarshal([]byte(file.Metadata[descriptionKey]), &m.description); err != nil || m.check() != nil {
		return nil, fmt.Errorf("its table of tensors is damaged (%w); %s", cmp.Or(err, m.check()), copyAgain)
	}
	if finish := file.Metadata[finishKey]; finish != "" {
		if json.Unmarshal([]byte(finish), &m.Finish) != nil || !m.Finish.fits(m.description) {
			return nil, fmt.Errorf("its calibration is damaged; %s", copyAgain)
		}
	}
	var shared []byte
	for _, e := range m.Table {
		raw := file.Raw(e.Name, e.dtype())
		switch {
		case len(raw) != e.bytes():
			return nil, fmt.Errorf("the tensor %s is missing, or is not %v; %s", e.Name, e, copyAgain)
		case e.Kind == counter:
			shared = append(shared, toFloats(raw, e.dtype())...)
		case e.shared():
			shared = append(shared, raw...)
		case e.Kind == fixed:
			m.fixed = append(m.fixed, raw...)
		}
	}
	if m.state, err = m.Table.decode(shared); err != nil {
		return nil, fmt.Errorf("%w; %s", err, copyAgain)
	}
	return m, nil
}
