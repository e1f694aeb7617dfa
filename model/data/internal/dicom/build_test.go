package dicom

import (
	"bytes"
	"compress/flate"
	"encoding/binary"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"
)

const (
	secretID   = "PATIENT-4711"
	ctClass    = storage + "2"
	mrClass    = storage + "4"
	charset    = 0x0008_0005
	privateTag = 0x0009_1001
	iconImage  = 0x0088_0200
)

// attrs describes a dataset. A value's Go type chooses its VR; nil leaves it out.
type attrs map[tag]any

type (
	words        []uint16 // OW
	sequence     []attrs  // SQ of defined length
	open         []attrs  // SQ of undefined length
	unknown      []attrs  // UN of undefined length
	encapsulated [][]byte // an offset table, then fragments
)

func (a attrs) with(changes attrs) attrs {
	merged := maps.Clone(a)
	maps.Copy(merged, changes)
	return merged
}

// grey describes one row of 16-bit pixels.
func grey(cells ...uint16) attrs {
	return attrs{
		charset: "ISO_IR 100", sopClass: mrClass, patientID: " " + secretID, photometric: monochrome2,
		rows: 1, columns: len(cells), bitsAllocated: 16, pixelData: words(cells),
	}
}

// eightBit describes an image of 8-bit samples.
func eightBit(model string, width, height int, pixels any) attrs {
	channels := 3
	if model == monochrome2 || model == paletteColour {
		channels = 1
	}
	return grey().with(attrs{photometric: model, samplesPerPixel: channels, columns: width, rows: height, bitsAllocated: 8, pixelData: pixels})
}

type writer struct {
	explicit bool
	order    binary.AppendByteOrder
}

var (
	implicitLE = writer{false, binary.LittleEndian}
	explicitLE = writer{true, binary.LittleEndian}
	explicitBE = writer{true, binary.BigEndian}
)

func (w writer) header(t tag, vr string, length uint32) []byte {
	b := w.order.AppendUint16(w.order.AppendUint16(nil, t.group()), uint16(t))
	switch {
	case !w.explicit || vr == "":
		return w.order.AppendUint32(b, length)
	case vr == "US" || vr == "LO":
		return w.order.AppendUint16(append(b, vr...), uint16(length))
	}
	return w.order.AppendUint32(append(b, vr+"\x00\x00"...), length)
}

func (w writer) element(t tag, vr string, value []byte) []byte {
	padding := make([]byte, len(value)%2)
	return slices.Concat(w.header(t, vr, uint32(len(value)+len(padding))), value, padding)
}

func (w writer) openItems(items []attrs) (b []byte) {
	for _, a := range items {
		b = slices.Concat(b, w.header(item, "", undefinedLength), w.encode(a), w.header(itemEnd, "", 0))
	}
	return append(b, w.header(sequenceEnd, "", 0)...)
}

func (w writer) encode(a attrs) (b []byte) {
	for _, t := range slices.Sorted(maps.Keys(a)) {
		var body []byte
		switch v := a[t].(type) {
		case int:
			body = w.element(t, "US", w.order.AppendUint16(nil, uint16(v)))
		case string:
			body = w.element(t, "LO", []byte(v))
		case []byte:
			body = w.element(t, "OB", v)
		case words:
			for _, word := range v {
				body = w.order.AppendUint16(body, word)
			}
			body = w.element(t, "OW", body)
		case sequence:
			for _, child := range v {
				body = append(body, w.element(item, "", w.encode(child))...)
			}
			body = w.element(t, "SQ", body)
		case open:
			body = append(w.header(t, "SQ", undefinedLength), w.openItems(v)...)
		case unknown:
			body = append(w.header(t, "UN", undefinedLength), implicitLE.openItems(v)...)
		case encapsulated:
			body = w.header(t, "OB", undefinedLength)
			for _, fragment := range v {
				body = append(body, w.element(item, "", fragment)...)
			}
			body = append(body, w.header(sequenceEnd, "", 0)...)
		}
		b = append(b, body...)
	}
	return b
}

// wrap puts a preamble and a meta group before an encoded dataset.
func wrap(syntax string, body []byte) []byte {
	return slices.Concat(make([]byte, preambleLength), []byte(magic), explicitLE.encode(attrs{transferSyntax: syntax}), body)
}

func build(syntax string, a attrs) []byte {
	switch syntax {
	case implicitSyntax:
		return wrap(syntax, implicitLE.encode(a))
	case bigEndianSyntax:
		return wrap(syntax, explicitBE.encode(a))
	case deflatedSyntax:
		var packed bytes.Buffer
		w, _ := flate.NewWriter(&packed, flate.BestSpeed)
		_, _ = w.Write(explicitLE.encode(a)) // a buffer does not fail
		_ = w.Close()
		return wrap(syntax, packed.Bytes())
	}
	return wrap(syntax, explicitLE.encode(a))
}

func read(t *testing.T, data []byte) *File {
	t.Helper()
	f, err := openFile(t.Context(), data, func(*dataset) error { return nil })
	if err != nil {
		t.Fatal(err)
	}
	return f
}

// refused checks that reading a file, or its first frame, fails with these words and not the patient's id.
func refused(t *testing.T, data []byte, want string) error {
	t.Helper()
	f, err := Read(t.Context(), bytes.NewReader(data))
	if err == nil {
		_, err = f.Frame(0, Display{})
	}
	if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), secretID) {
		t.Fatalf("got error %v, want one that says %q", err, want)
	}
	return err
}

// stored returns the samples of every frame.
func stored(t *testing.T, f *File) (samples []int64) {
	t.Helper()
	for i := range f.Frames {
		decoded, err := f.decode(i)
		if err != nil {
			t.Fatal(err)
		}
		samples = slices.Grow(samples, f.Frames*f.samples()-len(samples))
		for cell := range decoded.cells {
			samples = append(samples, decoded.sample(cell))
		}
	}
	return samples
}

// shown returns the red, green and blue of every pixel of every frame.
func shown(t *testing.T, f *File, d Display) (samples []uint16) {
	t.Helper()
	samples = make([]uint16, 0, 3*f.Frames*f.pixels())
	for i := range f.Frames {
		img, err := f.Frame(i, d)
		if err != nil {
			t.Fatal(err)
		}
		for pixel := range f.pixels() {
			r, g, b, a := img.At(pixel%f.width, pixel/f.width).RGBA()
			if a != 0xffff {
				t.Fatalf("pixel %d is not opaque", pixel)
			}
			samples = append(samples, uint16(r), uint16(g), uint16(b))
		}
	}
	return samples
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func near(t *testing.T, what string, got, want []float64, tolerance float64) {
	t.Helper()
	if !slices.EqualFunc(got, want, func(a, b float64) bool { return math.Abs(a-b) <= tolerance }) {
		t.Errorf("%s: got %.4f, want %.4f", what, got, want)
	}
}
