// Package weights reads safetensors files into a network's state, and adapts pretrained ones to it.
package weights

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"slices"
	"strings"

	"github.com/nlpodyssey/safetensors"
	"github.com/x448/float16"

	"consilium/model/internal/nn"
)

const (
	// MaxBytes is the size of the largest file that is read.
	MaxBytes       = 1 << 30
	maxHeaderBytes = 4 << 20

	getAnother = "give a .safetensors file"
	copyAgain  = "copy, download or export it again"
)

type info = safetensors.TensorInfo

// A File is a safetensors file in memory.
type File struct {
	Metadata map[string]string

	tensors map[string]*info
	exact   map[string]*info // by their names as saved
	body    []byte
	whole   []byte
}

// Read leaves the path out of its errors.
func Read(path string) (*File, error) {
	stat, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("%w; check the path", fs.ErrNotExist)
	case err != nil:
		return nil, fmt.Errorf("it cannot be read (%w); check the path and its permissions", err)
	case !stat.Mode().IsRegular():
		return nil, errors.New("it is a folder or a device; " + getAnother)
	case stat.Size() > MaxBytes:
		return nil, fmt.Errorf("it is larger than the limit of %d MiB; give a smaller model", MaxBytes>>20)
	}
	contents, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("it cannot be read (%w); check its permissions", err)
	}
	return Decode(contents)
}

// Decode checks a file's header.
func Decode(contents []byte) (*File, error) {
	if err := checkFrame(contents); err != nil {
		return nil, err
	}
	headerLen, header, err := safetensors.ReadMetadata(contents)
	if err != nil {
		return nil, fmt.Errorf("it is cut short or damaged (%w); %s", err, copyAgain)
	}
	f := &File{Metadata: header.Metadata(), tensors: map[string]*info{}, exact: header.Tensors(), body: contents[8+headerLen:], whole: contents}
	for name, t := range f.exact {
		f.tensors[strings.TrimPrefix(name, "module.")] = t // as DataParallel saves them
	}
	return f, nil
}

// Hash is the file's SHA-256, in hexadecimal.
func (f *File) Hash() string { return fmt.Sprintf("%x", sha256.Sum256(f.whole)) }

// checkFrame names the files that are not safetensors, which start with a length and a JSON object.
func checkFrame(file []byte) error {
	switch {
	case len(file) <= 8:
		return errors.New("it is empty or cut short; " + copyAgain)
	case file[8] == '{' && binary.LittleEndian.Uint64(file) <= maxHeaderBytes:
		return nil
	case file[8] == '{':
		return fmt.Errorf("its header claims more than the limit of %d MiB; %s", maxHeaderBytes>>20, getAnother)
	case bytes.HasPrefix(file, []byte("PK\x03\x04")) || file[0] == 0x80:
		return errors.New("it is a zip archive or a pickle, as torch.save writes, and loading a pickle can run code; " +
			getAnother + ", which safetensors.torch.save_file writes")
	case file[0] == 0x08 && file[2] == 0x12: // a version, and then a producer
		return errors.New("it is an ONNX file, which is for other programs to run; " + getAnother)
	}
	return errors.New("it is not a safetensors file; " + getAnother)
}

// A tensor is in PyTorch's order, where a convolution's weights are OIHW.
type tensor struct {
	shape  []int
	values []float32
}

var readers = map[safetensors.DType]func(raw []byte) float32{
	safetensors.F64:  func(raw []byte) float32 { return float32(math.Float64frombits(binary.LittleEndian.Uint64(raw))) },
	safetensors.F32:  func(raw []byte) float32 { return math.Float32frombits(binary.LittleEndian.Uint32(raw)) },
	safetensors.F16:  func(raw []byte) float32 { return float16.Frombits(binary.LittleEndian.Uint16(raw)).Float32() },
	safetensors.BF16: func(raw []byte) float32 { return math.Float32frombits(uint32(binary.LittleEndian.Uint16(raw)) << 16) },
}

func (f *File) tensor(name string) (t tensor, err error) {
	info := f.tensors[name]
	switch {
	case info == nil:
		return t, fmt.Errorf("the tensor %s is missing", name)
	case readers[info.DType] == nil:
		return t, fmt.Errorf("the tensor %s is %v, and not floating-point", name, info.DType)
	case info.DataOffsets[1] > uint64(len(f.body)) || info.DataOffsets[0] >= info.DataOffsets[1] || len(info.Shape) == 0:
		return t, fmt.Errorf("the tensor %s is empty or lies outside the file", name)
	}
	for _, side := range info.Shape {
		t.shape = append(t.shape, int(side))
	}
	raw, read, size := f.body[info.DataOffsets[0]:info.DataOffsets[1]], readers[info.DType], int(info.DType.Size())
	t.values = make([]float32, len(raw)/size)
	for i := range t.values {
		if t.values[i] = read(raw[i*size:]); t.values[i]*0 != 0 {
			return t, fmt.Errorf("a value of the tensor %s is not finite", name)
		}
	}
	return t, nil
}

// Raw is a tensor's bytes, or nil if the file has none of that name and type.
func (f *File) Raw(name string, dtype safetensors.DType) []byte {
	info := f.exact[name]
	if info == nil || info.DType != dtype || info.DataOffsets[1] > uint64(len(f.body)) || info.DataOffsets[0] > info.DataOffsets[1] {
		return nil
	}
	return f.body[info.DataOffsets[0]:info.DataOffsets[1]]
}

// Shape is a parameter's shape in a file.
func Shape(p nn.Param) []int {
	if d := p.Dims; len(d) == 4 {
		return []int{d[0], d[3], d[1], d[2]}
	}
	return p.Dims
}

// InFileOrder returns a parameter's values as a file has them, which may be the slice that it was given.
func InFileOrder(p nn.Param, values []float32) []float32 {
	if d := p.Dims; len(d) == 4 {
		return Transposed(values, d[1]*d[2], d[3])
	}
	return values
}

// Transposed takes the values as matrices of this shape, one after another. It may return the slice that it was given.
func Transposed(values []float32, rows, columns int) []float32 {
	if rows == 1 || columns == 1 {
		return values
	}
	const band = 16 // rows, which fill a cache line of the result
	result := make([]float32, len(values))
	for start := 0; start < len(values); start += rows * columns {
		for first := 0; first < rows; first += band {
			for column := range columns {
				line := result[start+column*rows+first:][:min(band, rows-first)]
				for i := range line {
					line[i] = values[start+(first+i)*columns+column]
				}
			}
		}
	}
	return result
}

func (t tensor) put(name string, p nn.Param, state []float32) error {
	if !slices.Equal(t.shape, Shape(p)) {
		return fmt.Errorf("the tensor %s has the shape %v and should have %v", name, t.shape, Shape(p))
	}
	if s := t.shape; len(s) == 4 {
		t.values = Transposed(t.values, s[1], s[2]*s[3])
	}
	copy(p.Of(state), t.values)
	return nil
}

// Fill reads each parameter from the tensor of its name and shape, and ignores any other.
func (f *File) Fill(params []nn.Param, state []float32) error {
	for _, p := range params {
		t, err := f.tensor(p.Name)
		if err == nil {
			err = t.put(p.Name, p, state)
		}
		if err != nil {
			return fmt.Errorf("%w; %s", err, copyAgain)
		}
	}
	return nil
}
