package tiffs

import (
	"image"
	"io"
	"maps"
	"math"
	"math/bits"
	"slices"

	"golang.org/x/image/tiff"
)

// A view is a file with another first directory, which lies past its end.
type view struct {
	file              *io.SectionReader
	header, directory []byte
	reversed          bool // the bits of each of the file's bytes
}

// decode has package tiff read the file's strips or tiles as these tags describe them.
func (f *File) decode(tags directory) (image.Image, error) {
	v := view{file: f.file, reversed: tags.first(fillOrder, 1) == 2}
	numbers := slices.DeleteFunc(slices.Sorted(maps.Keys(tags)), func(tag uint16) bool { return len(tags[tag]) == 0 || tag == fillOrder })
	const long = 4
	var arrays []byte
	start := f.file.Size() + 2 + entryBytes*int64(len(numbers))
	v.directory = f.order.AppendUint16(nil, uint16(len(numbers)))
	for _, tag := range numbers {
		value := tags[tag][0]
		if len(tags[tag]) > 1 {
			value = uint32(start) + uint32(len(arrays))
			for _, element := range tags[tag] {
				arrays = f.order.AppendUint32(arrays, element)
			}
		}
		v.directory = f.order.AppendUint16(f.order.AppendUint16(v.directory, tag), long)
		v.directory = f.order.AppendUint32(f.order.AppendUint32(v.directory, uint32(len(tags[tag]))), value)
	}
	v.directory = append(v.directory, arrays...)
	size := f.file.Size() + int64(len(v.directory))
	if size > math.MaxUint32 {
		return nil, UnreadError("a TIFF of 4 GiB or more")
	}
	v.header = make([]byte, 4)
	_, _ = f.file.ReadAt(v.header, 0) // Open has read it
	v.header = f.order.AppendUint32(v.header, uint32(f.file.Size()))
	return tiff.Decode(io.NewSectionReader(v, 0, size))
}

// ReadAt never crosses from one part to the next, so a strip that is cut short stays so.
func (v view) ReadAt(p []byte, at int64) (n int, err error) {
	switch size := v.file.Size(); {
	case at == 0:
		n = copy(p, v.header)
	case at >= size:
		n = copy(p, v.directory[at-size:])
	default:
		n, err = v.file.ReadAt(p, at)
		for i := 0; v.reversed && i < n; i++ {
			p[i] = bits.Reverse8(p[i])
		}
	}
	if err == nil && n < len(p) {
		err = io.EOF
	}
	return n, err
}
