package dicom

import (
	"bytes"
	"encoding/binary"
	"slices"
)

// decode returns the stored samples of frame i.
func (f *File) decode(i int) (frame, error) {
	switch f.codec {
	case runLength:
		return decodeRLE(slices.Concat(f.fragments[i]...), f.layout)
	case anyJPEG:
		return decodeJPEG(slices.Concat(f.fragments[i]...), f.layout)
	}
	return f.unpack(i), nil
}

// findNative checks that uncompressed pixel data holds every frame, and makes it little endian.
func (f *File) findNative(e element) error {
	if e.delimited {
		return damaged("its pixels are compressed, and its transfer syntax does not say how")
	}
	have := 8 * int64(len(e.data)) / int64(f.allocated) / int64(f.frames)
	if f.model == ybrFull422 && have >= int64(f.samples()) {
		f.model = ybrFull // a tool has decompressed it and left the old label
	}
	if have < int64(f.nativeCells()) {
		return damaged("its pixel data is too short for %d×%d pixels and %d frames", f.width, f.height, f.frames)
	}
	if f.model == ybrFull422 && f.width%2 != 0 {
		return damaged("%s cannot have an odd width", f.model)
	}
	size := f.allocated / 8
	if e.vr == "OW" {
		size = max(size, 2) // small cells are packed into words, and the words are swapped
	}
	if e.bigEndian && size > 1 {
		for cell := range slices.Chunk(e.data, size) {
			slices.Reverse(cell)
		}
	}
	f.native = e.data
	return nil
}

func (l layout) nativeCells() int {
	if l.model == ybrFull422 {
		return 2 * l.pixels()
	}
	return l.samples()
}

func (f *File) unpack(index int) frame {
	out, start, pixels := newFrame(f.layout), index*f.nativeCells(), f.pixels()
	for pixel := range pixels {
		for c := range f.channels {
			at := pixel*f.channels + c
			switch {
			case f.model == ybrFull422 && c == 0: // two pixels are Y Y Cb Cr
				at = pixel/2*4 + pixel%2
			case f.model == ybrFull422:
				at = pixel/2*4 + 1 + c
			case f.planar:
				at = c*pixels + pixel
			}
			out.cells[pixel*f.channels+c] = f.cell(start + at)
		}
	}
	return out
}

func (f *File) cell(i int) uint32 {
	switch f.allocated {
	case 1:
		return uint32(f.native[i/8]) >> (i % 8) & 1
	case 8:
		return uint32(f.native[i])
	case 16:
		return uint32(binary.LittleEndian.Uint16(f.native[2*i:]))
	}
	return binary.LittleEndian.Uint32(f.native[4*i:])
}

// findFragments divides the items of compressed pixel data among its frames.
func findFragments(e element, frames int) ([][][]byte, error) {
	if !e.delimited {
		return nil, damaged("its transfer syntax says compressed, and its pixels are not")
	}
	items, err := e.items(maxFragments + 2)
	switch {
	case err != nil:
		return nil, err
	case len(items) > maxFragments+1:
		return nil, errFragments
	case len(items) <= frames:
		return nil, damaged("its pixel data holds fewer than %d frames", frames)
	}
	table, items := items[0].data, items[1:]
	var grouped [][][]byte
	offset := 0
	for i, fragment := range items {
		starts := false
		switch {
		case i == 0 || len(items) == frames:
			starts = true
		case len(table) == 4*frames:
			starts = len(grouped) < frames && int(binary.LittleEndian.Uint32(table[4*len(grouped):])) == offset
		default:
			starts = frames > 1 && bytes.HasPrefix(fragment.data, startOfImage)
		}
		if starts {
			grouped = append(grouped, nil)
		}
		grouped[len(grouped)-1] = append(grouped[len(grouped)-1], fragment.data)
		offset += 8 + len(fragment.data)
	}
	if len(grouped) != frames {
		return nil, damaged("its pixel data divides into %d frames, not %d", len(grouped), frames)
	}
	return grouped, nil
}
