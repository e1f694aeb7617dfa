package data

import (
	"encoding/binary"
	"image"
	"image/color"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

// A header maps a DICOM tag to a string, a 16-bit int, bytes, or the one item of a sequence. Nil leaves the tag out.
type header map[uint32]any

const (
	tagImageType, tagClass, tagModality, tagManufacturer, tagSeries = 0x0008_0008, 0x0008_0016, 0x0008_0060, 0x0008_0070, 0x0008_103e
	tagPatient, tagPhotometric, tagBits, tagHighBit, tagSigned      = 0x0010_0020, 0x0028_0004, 0x0028_0101, 0x0028_0102, 0x0028_0103
	tagPadding, tagBurnedIn, tagCenter, tagWidth                    = 0x0028_0120, 0x0028_0301, 0x0028_1050, 0x0028_1051
	tagIntercept, tagSlope, tagVOI, tagPixels                       = 0x0028_1052, 0x0028_1053, 0x0028_3010, 0x7fe0_0010

	storageClass = "1.2.840.10008.5.1.4.1.1."
)

func (h header) with(changes header) header {
	merged := maps.Clone(h)
	maps.Copy(merged, changes)
	return merged
}

// encode writes implicit VR with no preamble.
func (h header) encode() (file []byte) {
	for _, tag := range slices.Sorted(maps.Keys(h)) {
		var value []byte
		switch v := h[tag].(type) {
		case nil:
			continue
		case string:
			value = []byte(v + "\x00"[:len(v)%2])
		case int:
			value = binary.LittleEndian.AppendUint16(nil, uint16(v))
		case []byte:
			value = v
		case header:
			value = header{0xfffe_e000: v.encode()}.encode()
		}
		file = must(binary.Append(file, binary.LittleEndian, []uint16{uint16(tag >> 16), uint16(tag)}))
		file = append(binary.LittleEndian.AppendUint32(file, uint32(len(value))), value...)
	}
	return file
}

// A plane is a square of values, row by row.
type plane []int

func (p plane) side() int { return int(math.Sqrt(float64(len(p)))) }

// anatomy is an oval of noisy soft tissue in air, in Hounsfield units.
func anatomy(side int, seed uint64) plane {
	random, p := rand.New(rand.NewPCG(seed, 0)), make(plane, side*side)
	for i := range p {
		if p[i] = -1000; math.Hypot(float64(i%side-side/2)/0.42, float64(i/side-side/2)/0.36) < float64(side) {
			p[i] = 20 + int(15*random.NormFloat64())
		}
	}
	return p
}

// uptake rises smoothly from 0 around it to top in the middle.
func uptake(top int) plane {
	p := make(plane, 64*64)
	for i := range p {
		p[i] = int(float64(top) * max(0, 1-math.Hypot(float64(i%64-30), float64(i/64-34))/24))
	}
	return p
}

func (p plane) mapped(change func(int) int) plane {
	changed := make(plane, len(p))
	for i, v := range p {
		changed[i] = change(v)
	}
	return changed
}

func (p plane) plus(offset int) plane { return p.mapped(func(v int) int { return v + offset }) }

func (p plane) painted(area image.Rectangle, value int) plane {
	changed := slices.Clone(p)
	for i := range p {
		if image.Pt(i%p.side(), i/p.side()).In(area) {
			changed[i] = value
		}
	}
	return changed
}

func (p plane) words() (cells []byte) {
	for _, v := range p {
		cells = binary.LittleEndian.AppendUint16(cells, uint16(v))
	}
	return cells
}

func (p plane) deep() *image.Gray16 {
	img := image.NewGray16(image.Rect(0, 0, p.side(), p.side()))
	for i, v := range p {
		binary.BigEndian.PutUint16(img.Pix[2*i:], uint16(v))
	}
	return img
}

// mr stores the values as they are, with no window.
func (p plane) mr() header {
	return header{
		tagClass: storageClass + "4", 0x0008_0018: "1.2.3", tagModality: "MR", 0x0028_0002: 1, tagPhotometric: "MONOCHROME2",
		0x0028_0010: p.side(), 0x0028_0011: p.side(), 0x0028_0100: 16, tagBits: 16, tagHighBit: 15, tagSigned: 0, tagPixels: p.words(),
	}
}

// ct stores Hounsfield values as most scanners do.
func (p plane) ct() header {
	return p.plus(1024).mr().with(header{
		tagClass: storageClass + "2", tagModality: "CT", tagImageType: `ORIGINAL\PRIMARY\AXIAL`, tagBits: 12, tagHighBit: 11,
		tagCenter: "40", tagWidth: "400", tagIntercept: "-1024", tagSlope: "1",
	})
}

func (p plane) xray() header {
	return p.mr().with(header{tagClass: storageClass + "1.1", tagModality: "DX", tagBits: 12, tagHighBit: 11, tagCenter: "2048", tagWidth: "4096"})
}

// framesOf returns what Frames gives, up to its first error.
func framesOf(t testing.TB, file []byte, window string) (frames []image.Image, _ error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, file, 0o600); err != nil {
		t.Fatal(err)
	}
	for frame, err := range decodeFile(t.Context(), path, Options{Window: window}) {
		if err != nil {
			return frames, err
		}
		frames = append(frames, frame.Image)
	}
	return frames, nil
}

func shownAs(t *testing.T, file []byte, window string) image.Image {
	t.Helper()
	frames, err := framesOf(t, file, window)
	if err != nil || len(frames) != 1 {
		t.Fatalf("got %d frames and error %v", len(frames), err)
	}
	return frames[0]
}

func greyAt(img image.Image, x, y int) int {
	return int(color.GrayModel.Convert(img.At(x, y)).(color.Gray).Y)
}

// alike compares two images in 8-bit levels, outside the areas that were painted over.
func alike(t *testing.T, what string, got, want image.Image, tolerance int, painted ...image.Rectangle) {
	t.Helper()
	if got.Bounds().Size() != want.Bounds().Size() {
		t.Fatalf("%s is %v, not %v", what, got.Bounds(), want.Bounds())
	}
	for y := range got.Bounds().Dy() {
		for x := range got.Bounds().Dx() {
			a := color.RGBAModel.Convert(got.At(got.Bounds().Min.X+x, got.Bounds().Min.Y+y)).(color.RGBA)
			b := color.RGBAModel.Convert(want.At(x, y)).(color.RGBA)
			gap := func(a, b byte) int { return int(max(a, b) - min(a, b)) }
			if max(gap(a.R, b.R), gap(a.G, b.G), gap(a.B, b.B)) > tolerance && !slices.ContainsFunc(painted, image.Pt(x, y).In) {
				t.Errorf("%s has %v at %d, %d, not %v", what, a, x, y, b)
				return
			}
		}
	}
}
