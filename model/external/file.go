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
	"strconv"

	"github.com/nlpodyssey/safetensors"

	"consilium/model/internal/weights"
)

const (
	formatKey       = "consilium.format"
	architectureKey = "architecture"
	descriptionKey  = "description"
	formatVersion   = 1

	copyAgain = "copy or export the model again"
)

// A view is a tensor on its way into a file. The library's own refuses a scalar.
type view struct {
	entry
	raw []byte
}

func (v view) DType() safetensors.DType { return v.dtype() }
func (v view) Data() []byte             { return v.raw }
func (v view) DataLen() uint64          { return uint64(len(v.raw)) }

func (v view) Shape() []uint64 {
	shape := make([]uint64, len(v.entry.Shape))
	for i, side := range v.entry.Shape {
		shape[i] = uint64(side)
	}
	return shape
}

// Save writes every tensor of the trainer's table as safetensors. The same model gives the same bytes.
func (m *Model) Save(w io.Writer) error {
	shared, rest, views := m.Table.encode(m.state), m.fixed, map[string]view{}
	for _, e := range m.Table {
		v := view{entry: e}
		switch {
		case e.shared():
			if v.raw, shared = shared[:4*e.len()], shared[4*e.len():]; e.Kind == counter {
				v.raw = toIntegers(v.raw, e.dtype())
			}
		case e.Kind == fixed:
			v.raw, rest = rest[:e.bytes()], rest[e.bytes():]
		}
		views[e.Name] = v
	}
	for _, e := range m.Table {
		if e.Kind == tied {
			views[e.Name] = views[e.SameAs]
		}
	}
	described, err := json.Marshal(m.description)
	if err != nil {
		return err
	}
	return safetensors.SerializeToWriter(views, map[string]string{formatKey: strconv.Itoa(formatVersion), architectureKey: Name, descriptionKey: string(described)}, w)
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
func Load(path string) (m *Model, err error) {
	file, err := weights.Read(path)
	if err == nil {
		m, err = fromFile(file)
	}
	if err != nil {
		return nil, fmt.Errorf("model %s: %w", path, err)
	}
	return m, nil
}

func fromFile(file *weights.File) (m *Model, err error) {
	version, _ := strconv.Atoi(file.Metadata[formatKey])
	switch {
	case version < 1 || file.Metadata[architectureKey] != Name:
		return nil, errors.New("it is not a trainer's model that Consilium exported; to start from other weights, load them in the trainer")
	case version > formatVersion:
		return nil, fmt.Errorf("it has format %d and this program reads format %d; upgrade Consilium", version, formatVersion)
	}
	m = new(Model)
	if err := json.Unmarshal([]byte(file.Metadata[descriptionKey]), &m.description); err != nil || m.check() != nil {
		return nil, fmt.Errorf("its table of tensors is damaged (%w); %s", cmp.Or(err, m.check()), copyAgain)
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
