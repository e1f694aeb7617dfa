package nifti

import (
	"encoding/binary"
	"fmt"
	"math"
)

const headerLength, version2Length = 348, 540

// header is nifti_1_header, with the fields that do not bear on the voxels or their places left blank.
type header struct {
	_                    [40]byte
	Dim                  [8]int16
	_                    [14]byte
	Datatype             int16
	_                    [4]byte
	Pixdim               [8]float32
	Offset, Slope, Inter float32
	_                    [132]byte
	QformCode, SformCode int16
	Quatern              [3]float32
	_                    [12]byte
	Srow                 [3][4]float32
	_                    [16]byte
	Magic                [4]byte
}

// orderOf knows the byte order by the header's first field, its length. It is nil for any other file.
func orderOf(head []byte) (order binary.ByteOrder, length uint32) {
	for _, order := range []binary.ByteOrder{binary.LittleEndian, binary.BigEndian} {
		if len(head) >= 4 && (order.Uint32(head) == headerLength || order.Uint32(head) == version2Length) {
			return order, order.Uint32(head)
		}
	}
	return nil, 0
}

func (h *header) size() (size [3]int, err error) {
	if h.Dim[0] < 2 || h.Dim[0] > 7 {
		return size, damaged("it has %d dimensions", h.Dim[0])
	}
	size = [3]int{1, 1, 1}
	for axis, length := range h.Dim[1 : 1+h.Dim[0]] {
		switch {
		case length < 1:
			return size, damaged("a side has %d voxels", length)
		case axis < len(size):
			size[axis] = int(length)
		case length > 1:
			return size, fmt.Errorf("a %d-D NIfTI file, with %d volumes; save the one that has the label as a 3-D file", axis+1, length)
		}
	}
	return size, nil
}

// steps prefers the sform to the qform. With neither, the first axis runs to the left, as in Analyze and nibabel.
func (h *header) steps() (steps [3][3]float64, err error) {
	turn := [3][3]float64{{-1, 0, 0}, {0, 1, 0}, {0, 0, 1}}
	if h.QformCode > 0 {
		turn = h.rotation()
	}
	for axis := range steps {
		spacing := math.Abs(float64(h.Pixdim[1+axis]))
		if spacing == 0 {
			spacing = 1
		}
		for world := range steps[axis] {
			if steps[axis][world] = spacing * turn[axis][world]; h.SformCode > 0 {
				steps[axis][world] = float64(h.Srow[world][axis])
			}
		}
	}
	a, b, c := steps[0], steps[1], steps[2]
	if volume := a[0]*(b[1]*c[2]-b[2]*c[1]) - a[1]*(b[0]*c[2]-b[2]*c[0]) + a[2]*(b[0]*c[1]-b[1]*c[0]); volume == 0 || !finite(volume) {
		return steps, damaged("its affine gives a voxel no volume")
	}
	return steps, nil
}

// rotation gives the direction of each axis from the quaternion, whose first part is left out of the file.
func (h *header) rotation() [3][3]float64 {
	b, c, d, third := float64(h.Quatern[0]), float64(h.Quatern[1]), float64(h.Quatern[2]), 1.0
	a := math.Sqrt(max(0, 1-b*b-c*c-d*d))
	if h.Pixdim[0] < 0 {
		third = -1
	}
	return [3][3]float64{
		{a*a + b*b - c*c - d*d, 2 * (b*c + a*d), 2 * (b*d - a*c)},
		{2 * (b*c - a*d), a*a + c*c - b*b - d*d, 2 * (c*d + a*b)},
		{third * 2 * (b*d + a*c), third * 2 * (c*d - a*b), third * (a*a + d*d - b*b - c*c)},
	}
}

func finite(x float64) bool { return !math.IsNaN(x) && !math.IsInf(x, 0) }

// A datatype is how one voxel is stored.
type datatype struct {
	bytes int
	value func(binary.ByteOrder, []byte) float64
}

var datatypes = map[int16]datatype{
	2:    {1, func(_ binary.ByteOrder, b []byte) float64 { return float64(b[0]) }},
	256:  {1, func(_ binary.ByteOrder, b []byte) float64 { return float64(int8(b[0])) }},
	512:  {2, func(o binary.ByteOrder, b []byte) float64 { return float64(o.Uint16(b)) }},
	4:    {2, func(o binary.ByteOrder, b []byte) float64 { return float64(int16(o.Uint16(b))) }},
	768:  {4, func(o binary.ByteOrder, b []byte) float64 { return float64(o.Uint32(b)) }},
	8:    {4, func(o binary.ByteOrder, b []byte) float64 { return float64(int32(o.Uint32(b))) }},
	1280: {8, func(o binary.ByteOrder, b []byte) float64 { return float64(o.Uint64(b)) }},
	1024: {8, func(o binary.ByteOrder, b []byte) float64 { return float64(int64(o.Uint64(b))) }},
	16:   {4, func(o binary.ByteOrder, b []byte) float64 { return float64(math.Float32frombits(o.Uint32(b))) }},
	64:   {8, func(o binary.ByteOrder, b []byte) float64 { return math.Float64frombits(o.Uint64(b)) }},
}
