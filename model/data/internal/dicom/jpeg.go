package dicom

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"image"
	"image/jpeg"
)

// JPEG markers, each of which follows a byte 0xff.
const (
	baselineFrame   = 0xc0
	extendedFrame   = 0xc1
	losslessFrame   = 0xc3
	huffmanTables   = 0xc4
	arithmeticTable = 0xcc
	lastFrame       = 0xcf
	firstRestart    = 0xd0
	startOfScan     = 0xda
	restartInterval = 0xdd
	jfifMarker      = 0xe0
	adobeMarker     = 0xee

	baselineBestRatio = 256 // pixels a byte: a block of 64 takes two bits at least
)

var (
	startOfImage = []byte{0xff, 0xd8}
	errBadJPEG   = damaged("a JPEG frame is malformed or cut short")
)

// A jpegStream is what is left to read of one frame.
type jpegStream []byte

// marker reads a marker and the fill bytes before it. It returns 0 if none is next.
func (s *jpegStream) marker() byte {
	for data := *s; len(data) > 1 && data[0] == 0xff; data = data[1:] {
		if data[1] != 0xff {
			*s = data[2:]
			return data[1]
		}
	}
	return 0
}

// segment reads a marker that has parameters.
func (s *jpegStream) segment() (marker byte, body []byte, err error) {
	marker = s.marker()
	rest := *s
	if len(rest) < 2 || marker < baselineFrame || marker >= firstRestart && marker < startOfScan {
		return 0, nil, errBadJPEG
	}
	end := int(binary.BigEndian.Uint16(rest))
	if end < 2 || end > len(rest) {
		return 0, nil, errBadJPEG
	}
	*s = rest[end:]
	return marker, rest[2:end], nil
}

// A jpegHeader is what a stream says before its first scan.
type jpegHeader struct {
	process    byte // the frame's marker
	precision  int
	components []byte // three bytes each: id, sampling factors, table
	saysYBR    bool
}

func decodeJPEG(data []byte, l layout) (frame, error) {
	stream, ok := bytes.CutPrefix(data, startOfImage)
	if !ok {
		return frame{}, errBadJPEG
	}
	h, err := readJPEGHeader(stream, l)
	if err != nil {
		return frame{}, err
	}
	if h.precision <= l.stored {
		l.shift = 0 // the stream holds samples, not whole cells
	}
	if err := h.checkProcess(); err != nil {
		return frame{}, err
	}
	if h.process == losslessFrame {
		return decodeLossless(stream, h, l)
	}
	if h.saysYBR && l.channels == 3 {
		l.model = ybrFull
	}
	return decodeBaseline(data, l)
}

func (h jpegHeader) checkProcess() error {
	switch {
	case h.process == losslessFrame:
	case h.process != baselineFrame && h.process != extendedFrame:
		return foreign("progressive, hierarchical or arithmetic JPEG")
	case h.precision != 8:
		return foreign(fmt.Sprintf("%d-bit JPEG Extended", h.precision))
	}
	return nil
}

// checkJPEGProcess finds a stream that is for GDCM under a transfer syntax that is not. Decoding reports any damage.
func checkJPEGProcess(data []byte, l layout) error {
	h, err := readJPEGHeader(bytes.TrimPrefix(data, startOfImage), l)
	if err != nil {
		return nil //nolint:nilerr // see above
	}
	return h.checkProcess()
}

func readJPEGHeader(stream jpegStream, l layout) (jpegHeader, error) {
	var h jpegHeader
	for {
		marker, body, err := stream.segment()
		switch {
		case err != nil:
			return h, err
		case marker == startOfScan && h.process != 0:
			return h, nil
		case marker == jfifMarker && bytes.HasPrefix(body, []byte("JFIF")),
			marker == adobeMarker && bytes.HasPrefix(body, []byte("Adobe")) && len(body) >= 12 && body[11] == 1:
			h.saysYBR = true
		case marker == startOfScan:
			return h, errBadJPEG
		case marker <= lastFrame && marker != huffmanTables && marker != arithmeticTable:
			if h.process != 0 || len(body) < 6 || len(body) != 6+3*int(body[5]) {
				return h, errBadJPEG
			}
			h.process, h.precision, h.components = marker, int(body[0]), body[6:]
			height, width := int(binary.BigEndian.Uint16(body[1:])), int(binary.BigEndian.Uint16(body[3:]))
			if width != l.width || height != l.height || int(body[5]) != l.channels {
				return h, damaged("a JPEG frame is %d×%d×%d, not %d×%d×%d", width, height, body[5], l.width, l.height, l.channels)
			}
		}
	}
}

func decodeBaseline(data []byte, l layout) (frame, error) {
	if len(data) < l.pixels()/baselineBestRatio {
		return frame{}, errBadJPEG
	}
	img, err := jpeg.Decode(bytes.NewReader(data))
	if feature, ok := errors.AsType[jpeg.UnsupportedError](err); ok {
		return frame{}, unread("an unusual JPEG ("+string(feature)+")", convert)
	}
	if err != nil {
		return frame{}, errBadJPEG
	}
	out := newFrame(l)
	switch img := img.(type) {
	case *image.Gray:
		out.fill(0, func(x, y int) byte { return img.Pix[img.PixOffset(x, y)] })
	case *image.RGBA: // the stream says RGB, whatever the file says
		out.model = rgb
		for c := range 3 {
			out.fill(c, func(x, y int) byte { return img.Pix[img.PixOffset(x, y)+c] })
		}
	case *image.YCbCr: // the components as coded, which are RGB if the file says so and they can be
		if img.SubsampleRatio != image.YCbCrSubsampleRatio444 || isGreyAsYBR(img) {
			out.model = ybrFull
		}
		out.fill(0, func(x, y int) byte { return img.Y[img.YOffset(x, y)] })
		out.fill(1, upsample(img, img.Cb))
		out.fill(2, upsample(img, img.Cr))
	}
	return out, nil
}

// isGreyAsYBR reports whether nearly all of the second and third components are neutral. As RGB, that would be teal.
func isGreyAsYBR(img *image.YCbCr) bool {
	neutral := 0
	for i, cb := range img.Cb {
		if cr := img.Cr[i]; min(cb, cr) >= 124 && max(cb, cr) <= 132 {
			neutral++
		}
	}
	return 10*neutral >= 8*len(img.Cb)
}

func (f *frame) fill(channel int, at func(x, y int) byte) {
	for y := range f.height {
		for x := range f.width {
			f.cells[(y*f.width+x)*f.channels+channel] = uint32(at(x, y))
		}
	}
}

// upsample interpolates a halved chroma plane, as other readers do. Repeating each sample, as
// image.YCbCr does, would differ from them by tens of levels at a coloured edge.
func upsample(img *image.YCbCr, plane []byte) func(x, y int) byte {
	halvedY := img.SubsampleRatio == image.YCbCrSubsampleRatio420
	if !halvedY && img.SubsampleRatio != image.YCbCrSubsampleRatio422 {
		return func(x, y int) byte { return plane[img.COffset(x, y)] }
	}
	// second is a position that falls in the second-nearest chroma sample.
	second := func(i, n int) int { return min(max(i-1+i%2*2, 0), n-1) }
	at := func(x, y int) int { return int(plane[img.COffset(x, y)]) }
	// Halves round up in every other column, so that the colour does not drift.
	return func(x, y int) byte {
		x2 := second(x, img.Rect.Dx())
		if !halvedY {
			return byte((3*at(x, y) + at(x2, y) + 1 + x%2) / 4)
		}
		y2 := second(y, img.Rect.Dy())
		return byte((9*at(x, y) + 3*at(x2, y) + 3*at(x, y2) + at(x2, y2) + 8 - x%2) / 16)
	}
}
