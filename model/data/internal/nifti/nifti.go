// Package nifti reads NIfTI-1 volumes, plain or gzipped, a plane at a time. No error quotes text from a file.
package nifti

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

const (
	firstVoxel   = 352     // the header, and four bytes that say whether extensions follow
	maxExtension = 1 << 26 // bytes between the header and the voxels, and after those
	maxDeflation = 1032    // the most that gzip can shrink anything by
)

// A Reader gives a volume's planes, in the order of its third axis.
type Reader struct {
	// Size is the number of voxels along each axis. The first runs fastest.
	Size [3]int
	// Steps says how far one voxel along each axis moves to the patient's right, front and head.
	Steps [3][3]float64
	Bits  int // of a voxel

	datatype
	order        binary.ByteOrder
	slope, inter float64
	body         io.Reader
	row          []byte
}

func unzipped(r io.Reader) (_ io.Reader, zipped bool, _ error) {
	buffered := bufio.NewReader(r)
	if start, _ := buffered.Peek(2); string(start) != "\x1f\x8b" { // a read that fails will fail again
		return buffered, false, nil
	}
	inflated, err := gzip.NewReader(buffered)
	return inflated, true, err
}

// Sniff says whether a file's first 512 bytes look like NIfTI of any version.
func Sniff(head []byte) bool {
	var start [4]byte
	if r, _, err := unzipped(bytes.NewReader(head)); err == nil {
		_, _ = io.ReadFull(r, start[:]) // zeros are no header
	}
	order, _ := orderOf(start[:])
	return order != nil
}

// Open reads the header of a file of this length. It refuses one that is too short for its voxels, and allocates one row of them.
func Open(file io.Reader, length int64) (*Reader, error) {
	body, zipped, err := unzipped(file)
	raw := make([]byte, headerLength)
	if err == nil {
		_, err = io.ReadFull(body, raw)
	}
	if err != nil {
		return nil, unreadable(err)
	}
	order, declared := orderOf(raw)
	if order == nil {
		return nil, errors.New("not a NIfTI file")
	}
	var h header
	_, _ = binary.Decode(raw, order, &h) // it has that length
	if declared != headerLength || string(h.Magic[:]) != "n+1\x00" {
		return nil, errors.New("a NIfTI-2 file, or the header of a .hdr and .img pair, which is not read; save it as one NIfTI-1 file")
	}
	r := &Reader{datatype: datatypes[h.Datatype], order: order, slope: 1, body: body}
	if r.Size, err = h.size(); err != nil {
		return nil, err
	}
	if r.Steps, err = h.steps(); err != nil {
		return nil, err
	}
	if r.Bits = 8 * r.bytes; r.value == nil {
		return nil, fmt.Errorf("a NIfTI file of datatype %d, such as colour or complex, which is not read; save it with one real value a voxel", h.Datatype)
	}
	if h.Slope != 0 && finite(float64(h.Slope)) { // or else the values are as they are stored
		r.slope, r.inter = float64(h.Slope), float64(h.Inter)
	}
	if !(h.Offset >= 0 && h.Offset <= maxExtension) || !finite(r.inter) {
		return nil, damaged("its vox_offset or scl_inter is out of range")
	}
	offset := max(int64(h.Offset), firstVoxel)
	if zipped {
		length *= maxDeflation
	}
	if offset+int64(r.Size[0])*int64(r.Size[1])*int64(r.Size[2])*int64(r.bytes) > length {
		return nil, errCutShort
	}
	r.row = make([]byte, r.Size[0]*r.bytes)
	_, err = io.CopyN(io.Discard, body, offset-headerLength)
	return r, unreadable(err)
}

// Next fills plane with the next Size[0]×Size[1] values, scaled as the header says.
func (r *Reader) Next(plane []float32) error {
	for y := range r.Size[1] {
		if _, err := io.ReadFull(r.body, r.row); err != nil {
			return unreadable(err)
		}
		for x := range r.Size[0] {
			plane[y*r.Size[0]+x] = float32(r.value(r.order, r.row[x*r.bytes:])*r.slope + r.inter)
		}
	}
	return nil
}

// End reads on from the last plane, which is when gzip's checksum is checked.
func (r *Reader) End() error {
	_, err := io.Copy(io.Discard, io.LimitReader(r.body, maxExtension))
	return unreadable(err)
}

var errCutShort = damaged("it is cut short")

func unreadable(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
		return errCutShort
	}
	return damaged("%v", err)
}

func damaged(format string, args ...any) error {
	return fmt.Errorf("a damaged NIfTI file (%s); copy or convert it again", fmt.Sprintf(format, args...))
}
