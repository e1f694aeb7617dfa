package dicom

import (
	"encoding/binary"
	"image"
	"io"
	"maps"
	"slices"
)

const (
	explicitLittleEndian = "1.2.840.10008.1.2.1"
	// maxShortValue is the most that fits a header of 8 bytes.
	maxShortValue = 1<<16 - 2
)

// attributes is a dataset to be written, in explicit VR and little endian.
type attributes map[tag]attribute

type attribute struct {
	vr    string
	value []byte // of an even length
}

func (a attributes) text(t tag, vr, value string) {
	padding := " "
	if vr == "UI" {
		padding = "\x00"
	}
	a[t] = attribute{vr, []byte(value + padding[:len(value)%2])}
}

func (a attributes) short(t tag, value int) {
	a[t] = attribute{"US", binary.LittleEndian.AppendUint16(nil, uint16(value))}
}

func (a attributes) sequence(t tag, only attributes) {
	body := only.encode()
	a[t] = attribute{"SQ", append(binary.LittleEndian.AppendUint32(appendTag(nil, item), uint32(len(body))), body...)}
}

// pixels adds the Image Pixel module.
func (a attributes) pixels(picture *image.RGBA) {
	size := picture.Rect.Size()
	rgb := make([]byte, 0, 3*size.X*size.Y+1)
	for y := range size.Y {
		for pixel := range slices.Chunk(picture.Pix[y*picture.Stride:][:4*size.X], 4) {
			rgb = append(rgb, pixel[:3]...)
		}
	}
	for t, value := range map[tag]int{
		samplesPerPixel: 3, planarConfiguration: 0, rows: size.Y, columns: size.X, bitsAllocated: 8, bitsStored: 8, highBit: 7, pixelRepresentation: 0,
	} {
		a.short(t, value)
	}
	a.text(photometric, "CS", "RGB")
	a[pixelData] = attribute{"OB", rgb[:len(rgb)+len(rgb)%2]}
}

func appendTag(b []byte, t tag) []byte {
	return binary.LittleEndian.AppendUint16(binary.LittleEndian.AppendUint16(b, t.group()), uint16(t))
}

func (a attributes) encode() (b []byte) {
	for _, t := range slices.Sorted(maps.Keys(a)) {
		vr, value := []byte(a[t].vr), a[t].value
		if b = append(appendTag(b, t), vr...); headerLength(vr) == 8 {
			b = binary.LittleEndian.AppendUint16(b, uint16(len(value)))
		} else {
			b = binary.LittleEndian.AppendUint32(append(b, 0, 0), uint32(len(value)))
		}
		b = append(b, value...)
	}
	return b
}

// writeFile puts the preamble and the file meta information before a capture.
func (a attributes) writeFile(w io.Writer, instance string) error {
	meta := attributes{0x0002_0001: {"OB", []byte{0, 1}}} // its version
	meta.text(mediaClass, "UI", captureClass)
	meta.text(0x0002_0003, "UI", instance)
	meta.text(transferSyntax, "UI", explicitLittleEndian)
	meta.text(0x0002_0012, "UI", implementationUID)
	meta[0x0002_0000] = attribute{"UL", binary.LittleEndian.AppendUint32(nil, uint32(len(meta.encode())))} // the length of the rest
	_, err := w.Write(slices.Concat(make([]byte, preambleLength), []byte(magic), meta.encode(), a.encode()))
	return err
}
