package nifti

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"math"
	"slices"
	"strings"
	"testing"
)

// file is 3×2×2 voxels of int16, which count from −1.
func file(order binary.ByteOrder, edit func(*header)) []byte {
	h := header{Dim: [8]int16{3, 3, 2, 2}, Datatype: 4, Pixdim: [8]float32{1, 1, 2, 3}, Offset: firstVoxel, Magic: [4]byte{'n', '+', '1'}}
	edit(&h)
	b, _ := binary.Append(nil, order, h)
	order.PutUint32(b, headerLength)
	b, _ = binary.Append(append(b, 0, 0, 0, 0), order, []int16{-1, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10})
	return b
}

func edited(edit func(*header)) []byte { return file(binary.LittleEndian, edit) }

func asIs(*header) {}

func zipped(b []byte) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write(b)
	_ = w.Close()
	return out.Bytes()
}

func read(b []byte) (r *Reader, values []float32, err error) {
	if r, err = Open(bytes.NewReader(b), int64(len(b))); err != nil {
		return nil, nil, err
	}
	plane := make([]float32, r.Size[0]*r.Size[1])
	for range r.Size[2] {
		if err := r.Next(plane); err != nil {
			return nil, nil, err
		}
		values = append(values, plane...)
	}
	return r, values, r.End()
}

func TestOneVolumeHoweverItIsSaved(t *testing.T) {
	extended := edited(func(h *header) { h.Offset += 16 })
	for name, b := range map[string][]byte{
		"plain": edited(asIs), "big-endian": file(binary.BigEndian, asIs), "zipped": zipped(edited(asIs)),
		"a fourth side of 1": edited(func(h *header) { h.Dim[0], h.Dim[4] = 4, 1 }),
		"a slope of NaN":     edited(func(h *header) { h.Slope, h.Inter = float32(math.NaN()), float32(math.NaN()) }),
		"no offset":          edited(func(h *header) { h.Offset = 0 }),
		"an extension":       slices.Insert(extended, firstVoxel, make([]byte, 16)...),
	} {
		if _, values, err := read(b); !Sniff(b) || !slices.Equal(values, []float32{-1, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10}) {
			t.Errorf("%s: %v, %v", name, values, err)
		}
	}
	if _, values, _ := read(edited(func(h *header) { h.Slope, h.Inter = 2, -1000 })); values[0] != -1002 {
		t.Errorf("scaled: %v", values)
	}
}

func TestTheSformGoesBeforeTheQform(t *testing.T) {
	turned := func(h *header) { h.QformCode, h.Quatern, h.Pixdim[0] = 1, [3]float32{0, 0, 1}, -1 }
	for want, edit := range map[[3][3]float64]func(*header){
		{{-1, 0, 0}, {0, 2, 0}, {0, 0, 3}}:   asIs,
		{{-1, 0, 0}, {0, -2, 0}, {0, 0, -3}}: turned,
		{{0, 5, 0}, {4, 0, 0}, {0, 0, 6}}:    func(h *header) { turned(h); h.SformCode, h.Srow = 1, [3][4]float32{{0, 4}, {5}, {0, 0, 6}} },
	} {
		if r, _, err := read(edited(edit)); err != nil || r.Steps != want {
			t.Errorf("got %+v, %v, want the steps %v", r, err, want)
		}
	}
}

func refusals() map[string][]byte {
	whole, badSum := edited(asIs), zipped(edited(asIs))
	badSum[len(badSum)-6]++
	return map[string][]byte{
		"cut short: header":  whole[:200],
		"cut short: voxels":  whole[:len(whole)-1],
		"cut short: zipped":  zipped(whole[:len(whole)-1]),
		"cut short: stream":  zipped(whole)[:60],
		"cut short: a claim": zipped(edited(func(h *header) { h.Dim = [8]int16{3, 32767, 32767, 32767} })),
		"checksum":           badSum,
		"a 4-D NIfTI file":   edited(func(h *header) { h.Dim[0], h.Dim[3], h.Dim[4] = 4, 1, 2 }),
		"a side has -2":      edited(func(h *header) { h.Dim[2] = -2 }),
		"9 dimensions":       edited(func(h *header) { h.Dim[0] = 9 }),
		"datatype 128":       edited(func(h *header) { h.Datatype = 128 }),
		".img pair":          edited(func(h *header) { h.Magic[1] = 'i' }),
		"no volume":          edited(func(h *header) { h.SformCode = 1 }),
		"vox_offset":         edited(func(h *header) { h.Offset = float32(math.NaN()) }),
	}
}

func TestRefusals(t *testing.T) {
	for name, b := range refusals() {
		want, _, _ := strings.Cut(name, ":")
		if _, _, err := read(b); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "; ") {
			t.Errorf("%s: got %v, want that and a next step", name, err)
		}
	}
}

func FuzzRead(f *testing.F) {
	for _, b := range refusals() {
		f.Add(b)
	}
	f.Add(edited(func(h *header) { h.QformCode = 1 }))
	f.Add(zipped(file(binary.BigEndian, asIs)))
	f.Fuzz(func(t *testing.T, b []byte) {
		r, values, err := read(b)
		if err == nil && (len(values) != r.Size[0]*r.Size[1]*r.Size[2] || len(values) == 0 || len(values) > maxDeflation*len(b)) {
			t.Errorf("%d bytes give %d values of %v", len(b), len(values), r.Size)
		}
	})
}
