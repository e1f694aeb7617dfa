package model

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"slices"
	"strconv"

	"github.com/nlpodyssey/safetensors"

	"consilium/model/nn"
)

const (
	formatKey     = "consilium.format"
	formatVersion = 1

	maxFileBytes   = 1 << 30
	maxHeaderBytes = 4 << 20

	getAnother = "give a .safetensors model that Consilium saved"
	copyAgain  = "copy or export the model again"
)

// Save writes the model as safetensors, with PyTorch's names and layouts. The same model gives the same bytes.
func (m *Model) Save(w io.Writer) error {
	if name, found := m.notFinite(); found {
		return fmt.Errorf("%w: a value of %s is not finite; save an earlier checkpoint", ErrNotFinite, name)
	}
	views := map[string]safetensors.TensorView{}
	for _, p := range m.params {
		raw := make([]byte, 4*p.Len)
		for i, v := range p.Of(m.state) {
			binary.LittleEndian.PutUint32(raw[4*fileIndex(p, i):], math.Float32bits(v))
		}
		view, err := safetensors.NewTensorView(safetensors.F32, fileShape(p), raw)
		if err != nil {
			return err
		}
		views[p.Name] = view
	}
	classes, err := json.Marshal(m.spec.Classes)
	if err != nil {
		return err
	}
	return safetensors.SerializeToWriter(views, map[string]string{
		formatKey:      strconv.Itoa(formatVersion),
		"architecture": m.spec.Name,
		"size":         strconv.Itoa(m.spec.Size),
		"channels":     strconv.Itoa(m.spec.Channels),
		"classes":      string(classes),
		"window":       m.spec.Window,
		"clahe":        fmt.Sprint(m.spec.CLAHE),
		"normalise":    m.spec.Normalise,
	}, w)
}

// fileShape is a tensor's shape in the file, where a convolution's weights are OIHW.
func fileShape(p nn.Param) []uint64 {
	var shape []uint64
	for _, d := range p.Dims {
		shape = append(shape, uint64(d))
	}
	if len(shape) == 4 {
		return []uint64{shape[0], shape[3], shape[1], shape[2]}
	}
	return shape
}

// fileIndex is where a tensor's value i lies in the file.
func fileIndex(p nn.Param, i int) int {
	if len(p.Dims) != 4 {
		return i
	}
	taps, in := p.Dims[1]*p.Dims[2], p.Dims[3]
	return (i/(taps*in)*in+i%in)*taps + i/in%taps
}

// Load reads a model that Save wrote.
func Load(path string) (*Model, error) {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("model %s: %w; check the path", path, fs.ErrNotExist)
	case err != nil:
		return nil, fmt.Errorf("cannot read the model: %w; check the path and its permissions", err)
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("model %s: it is a folder or a device; %s", path, getAnother)
	case info.Size() > maxFileBytes:
		return nil, fmt.Errorf("model %s: it is larger than the limit of %d MiB; %s", path, maxFileBytes>>20, getAnother)
	}
	file, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the model: %w; check its permissions", err)
	}
	m, err := decode(file)
	if err != nil {
		return nil, fmt.Errorf("model %s: %w", path, err)
	}
	return m, nil
}

func decode(file []byte) (*Model, error) {
	if err := checkFrame(file); err != nil {
		return nil, err
	}
	headerLen, header, err := safetensors.ReadMetadata(file)
	if err != nil {
		return nil, fmt.Errorf("it is cut short or damaged (%w); %s", err, copyAgain)
	}
	m, err := fromMetadata(header.Metadata())
	if err != nil {
		return nil, err
	}
	tensors, body := header.Tensors(), file[8+headerLen:]
	for _, p := range m.params {
		t := tensors[p.Name]
		if t == nil {
			return nil, fmt.Errorf("the tensor %s is missing; %s", p.Name, copyAgain)
		}
		if t.DType != safetensors.F32 || !slices.Equal(t.Shape, fileShape(p)) {
			return nil, fmt.Errorf("the tensor %s is %v %v and should be F32 %v; %s", p.Name, t.DType, t.Shape, fileShape(p), copyAgain)
		}
		if t.DataOffsets[1] > uint64(len(body)) {
			return nil, fmt.Errorf("the tensor %s lies outside the file; %s", p.Name, copyAgain)
		}
		values, raw := p.Of(m.state), body[t.DataOffsets[0]:]
		for i := range values {
			values[i] = math.Float32frombits(binary.LittleEndian.Uint32(raw[4*fileIndex(p, i):]))
		}
	}
	if name, found := m.notFinite(); found {
		return nil, fmt.Errorf("a value of the tensor %s is not finite; %s", name, copyAgain)
	}
	return m, nil
}

// checkFrame names the files that are not safetensors, which start with a length and a JSON object.
func checkFrame(file []byte) error {
	switch {
	case len(file) <= 8:
		return fmt.Errorf("it is empty or cut short; %s", copyAgain)
	case file[8] == '{' && binary.LittleEndian.Uint64(file) <= maxHeaderBytes:
		return nil
	case file[8] == '{':
		return fmt.Errorf("its header claims more than the limit of %d MiB; %s", maxHeaderBytes>>20, getAnother)
	case bytes.HasPrefix(file, []byte("PK\x03\x04")) || file[0] == 0x80:
		return fmt.Errorf("it is a zip archive or a pickle, as torch.save writes, and loading a pickle can run code; %s", getAnother)
	}
	return fmt.Errorf("it is not a safetensors file; %s", getAnother)
}

func fromMetadata(meta map[string]string) (*Model, error) {
	version, err := strconv.Atoi(meta[formatKey])
	if err != nil || version < 1 {
		return nil, fmt.Errorf("it has no Consilium metadata, so its architecture and classes are unknown; %s", getAnother)
	}
	if version > formatVersion {
		return nil, fmt.Errorf("it has format %d and this program reads format %d; upgrade Consilium", version, formatVersion)
	}
	spec := Spec{Name: meta["architecture"], Window: meta["window"], Normalise: meta["normalise"]}
	for _, field := range []struct {
		key   string
		value any
	}{{"size", &spec.Size}, {"channels", &spec.Channels}, {"classes", &spec.Classes}, {"clahe", &spec.CLAHE}} {
		if json.Unmarshal([]byte(meta[field.key]), field.value) != nil {
			return nil, fmt.Errorf("its metadata has no valid %q; %s", field.key, copyAgain)
		}
	}
	if spec.Window == "" || spec.Normalise == "" {
		return nil, fmt.Errorf("its metadata lacks the window or the normalisation; %s", copyAgain)
	}
	m, err := New(spec, 0)
	if err != nil {
		return nil, fmt.Errorf("this program cannot build what its metadata describes (%w); upgrade Consilium, or %s", err, copyAgain)
	}
	return m, nil
}
