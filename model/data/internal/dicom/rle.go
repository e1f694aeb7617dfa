package dicom

import "encoding/binary"

const (
	rleHeaderLength = 64
	rleBestRatio    = 64 // two bytes make at most 128
)

// decodeRLE reads one segment for each byte of each channel, the most significant byte first.
func decodeRLE(data []byte, l layout) (frame, error) {
	if l.allocated == 1 {
		return frame{}, unread("1-bit RLE", askForRaw)
	}
	size := l.allocated / 8
	segments := size * l.channels
	if len(data) < rleHeaderLength+segments*l.pixels()/rleBestRatio {
		return frame{}, damaged("an RLE frame is too short")
	}
	header := func(i int) int64 { return int64(binary.LittleEndian.Uint32(data[4*i:])) }
	if header(0) != int64(segments) {
		return frame{}, damaged("an RLE frame does not have %d segments", segments)
	}
	out, plane := newFrame(l), make([]byte, l.pixels())
	for s := range segments {
		start, end := header(s+1), int64(len(data))
		if s+1 < segments {
			end = min(end, header(s+2))
		}
		if start < rleHeaderLength || start > end || !unpackRuns(plane, data[start:end]) {
			return frame{}, damaged("an RLE segment is too short")
		}
		channel, shift := s/size, 8*(size-1-s%size)
		for pixel, b := range plane {
			out.cells[pixel*l.channels+channel] |= uint32(b) << shift
		}
	}
	return out, nil
}

// unpackRuns decodes PackBits, and reports whether src was enough to fill dst.
func unpackRuns(dst, src []byte) bool {
	for len(dst) > 0 && len(src) > 1 {
		switch code := int(int8(src[0])); {
		case code >= 0:
			literal := src[1:min(len(src), code+2)]
			dst, src = dst[copy(dst, literal):], src[1+len(literal):]
		case code == -128:
			src = src[1:]
		default:
			run := min(len(dst), 1-code)
			for i := range run {
				dst[i] = src[1]
			}
			dst, src = dst[run:], src[2:]
		}
	}
	return len(dst) == 0
}
