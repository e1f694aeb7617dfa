package weights

import (
	"encoding/binary"
	"fmt"
	"io"
	"maps"
	"math"
	"strconv"

	"github.com/nlpodyssey/safetensors"

	"consilium/model/internal/nn"
)

const (
	// FormatKey and ArchitectureKey are in the metadata of every export.
	ArchitectureKey = "architecture"
	FormatKey       = "consilium.format"

	formatVersion = 1
)

// A view is a tensor on its way into a file. The library's own refuses a scalar.
type view struct {
	dtype safetensors.DType
	shape []uint64
	raw   []byte
}

func (v view) DType() safetensors.DType { return v.dtype }
func (v view) Shape() []uint64          { return v.shape }
func (v view) Data() []byte             { return v.raw }
func (v view) DataLen() uint64          { return uint64(len(v.raw)) }

// An Export collects the tensors of an exported model, by name.
type Export map[string]view

// PutRaw adds a tensor's bytes.
func (e Export) PutRaw(name string, dtype safetensors.DType, shape []int, raw []byte) {
	v := view{dtype, make([]uint64, len(shape)), raw}
	for i, side := range shape {
		v.shape[i] = uint64(side)
	}
	e[name] = v
}

// Put adds a parameter's values in PyTorch's layout.
func (e Export) Put(p nn.Param, values []float32) {
	raw := make([]byte, 4*p.Len)
	for i, v := range InFileOrder(p, values) {
		binary.LittleEndian.PutUint32(raw[4*i:], math.Float32bits(v))
	}
	e.PutRaw(p.Name, safetensors.F32, Shape(p), raw)
}

// Write adds the format and the architecture to the metadata. The same model gives the same bytes.
func (e Export) Write(w io.Writer, architecture string, metadata map[string]string) error {
	all := map[string]string{FormatKey: strconv.Itoa(formatVersion), ArchitectureKey: architecture}
	maps.Copy(all, metadata)
	return safetensors.SerializeToWriter(e, all, w)
}

// Architecture is what Write was given, or empty for a file that Consilium did not export. It refuses a later format.
func (f *File) Architecture() (string, error) {
	switch version, _ := strconv.Atoi(f.Metadata[FormatKey]); {
	case version < 1:
		return "", nil
	case version > formatVersion:
		return "", fmt.Errorf("it has format %d and this program reads format %d; upgrade Consilium", version, formatVersion)
	}
	return f.Metadata[ArchitectureKey], nil
}

// Load reads a file, builds a model from it, and names the file in any error.
func Load[M any](path string, build func(*File) (*M, error)) (m *M, err error) {
	file, err := Read(path)
	if err == nil {
		m, err = build(file)
	}
	if err != nil {
		return nil, fmt.Errorf("model %s: %w", path, err)
	}
	return m, nil
}
