// Package tiffs reads what golang.org/x/image/tiff does not, or misreads: further pages, separate planes,
// reversed bits, and signed or floating-point samples. It shows that package each page or plane as a plain file of its own.
package tiffs

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
)

const (
	subfileType     = 254
	imageWidth      = 256
	imageLength     = 257
	bitsPerSample   = 258
	compression     = 259
	photometric     = 262
	fillOrder       = 266
	description     = 270
	stripOffsets    = 273
	orientation     = 274
	samplesPerPixel = 277
	rowsPerStrip    = 278
	stripByteCounts = 279
	planarConfig    = 284
	predictor       = 317
	colorMap        = 320
	tileWidth       = 322
	tileLength      = 323
	tileOffsets     = 324
	tileByteCounts  = 325
	extraSamples    = 338
	sampleFormat    = 339

	entryBytes = 12
	maxValues  = 1 << 20 // of one tag
)

// An UnreadError names a sound kind of TIFF that is not read.
type UnreadError string

func (e UnreadError) Error() string { return string(e) }

var errDirectory = errors.New("a directory is cut short or malformed")

type byteOrder interface {
	binary.ByteOrder
	binary.AppendByteOrder
}

// A File is a TIFF whose pages have been found.
type File struct {
	file  *io.SectionReader
	order byteOrder
	pages []int64 // where their directories lie
}

// A directory holds the tags that bear on a page's pixels.
type directory map[uint16][]uint32

func (d directory) first(tag uint16, absent uint32) uint32 {
	if len(d[tag]) == 0 {
		return absent
	}
	return d[tag][0]
}

// ImageJ gives a large stack one directory, and says in words how many images follow it.
var imageJCount = regexp.MustCompile(`^ImageJ=[^\n]*\nimages=(\d+)`)

// Open finds up to limit pages. Thumbnails and transparency masks are no pages.
func Open(file *io.SectionReader, limit int) (*File, error) {
	var header [8]byte
	if _, err := file.ReadAt(header[:], 0); err != nil {
		return nil, errDirectory
	}
	f := &File{file: file, order: binary.LittleEndian}
	if header[0] == 'M' {
		f.order = binary.BigEndian
	}
	seen, promised := map[int64]bool{}, 0
	for at := int64(f.order.Uint32(header[4:])); at != 0 && !seen[at]; {
		if seen[at] = true; len(seen) > limit {
			return nil, UnreadError(fmt.Sprintf("a TIFF past the limit of %d pages", limit))
		}
		entries, next, err := f.entries(at)
		if err != nil {
			return nil, err
		}
		const thumbnailOrMask = 1 | 4
		if kind, _ := f.values(entries[subfileType]); len(kind) == 0 || kind[0]&thumbnailOrMask == 0 {
			f.pages = append(f.pages, at)
		}
		if len(seen) == 1 {
			text, _ := f.bytes(entries[description], 1) // only a hint
			if match := imageJCount.FindSubmatch(text); match != nil {
				promised, _ = strconv.Atoi(string(match[1]))
			}
		}
		at = next
	}
	switch {
	case len(seen) == 0:
		return nil, errDirectory
	case len(f.pages) == 0:
		return nil, UnreadError("a TIFF whose only pages are thumbnails")
	case promised > 1 && len(f.pages) == 1:
		return nil, UnreadError(fmt.Sprintf("an ImageJ stack of %d images in one TIFF page", promised))
	}
	return f, nil
}

// Pages returns their number.
func (f *File) Pages() int { return len(f.pages) }

var wanted = map[uint16]bool{
	subfileType: true, imageWidth: true, imageLength: true, bitsPerSample: true, compression: true, photometric: true, fillOrder: true,
	description: true, stripOffsets: true, orientation: true, samplesPerPixel: true, rowsPerStrip: true, stripByteCounts: true, planarConfig: true,
	predictor: true, colorMap: true, tileWidth: true, tileLength: true, tileOffsets: true, tileByteCounts: true, extraSamples: true, sampleFormat: true,
}

// entries returns a directory's wanted entries as they are stored, and the place of the next directory.
func (f *File) entries(at int64) (entries map[uint16][]byte, next int64, _ error) {
	var count [2]byte
	_, _ = f.file.ReadAt(count[:], at) // the check below fails too
	length := entryBytes * int(f.order.Uint16(count[:]))
	if length == 0 || length > 4096*entryBytes {
		return nil, 0, errDirectory
	}
	raw := make([]byte, length+4)
	if n, _ := f.file.ReadAt(raw, at+2); n < length { // some writers leave out the last link
		return nil, 0, errDirectory
	}
	entries = map[uint16][]byte{}
	for i := 0; i < length; i += entryBytes {
		if tag := f.order.Uint16(raw[i:]); wanted[tag] {
			entries[tag] = raw[i : i+entryBytes]
		}
	}
	return entries, int64(f.order.Uint32(raw[length:])), nil
}

// bytes returns the values of an entry, which may be nil, if each has this size.
func (f *File) bytes(entry []byte, size int) ([]byte, error) {
	if entry == nil {
		return nil, nil
	}
	count := int64(f.order.Uint32(entry[4:]))
	if count > maxValues || count > f.file.Size() {
		return nil, errDirectory
	}
	length := int(count) * size
	if length <= 4 {
		return bytes.Clone(entry[8 : 8+length]), nil
	}
	raw := make([]byte, length)
	if _, err := f.file.ReadAt(raw, int64(f.order.Uint32(entry[8:]))); err != nil {
		return nil, errDirectory
	}
	return raw, nil
}

// values reads an entry of type BYTE, SHORT or LONG. Any other has none.
func (f *File) values(entry []byte) (values []uint32, _ error) {
	if entry == nil {
		return nil, nil
	}
	size := map[uint16]int{1: 1, 3: 2, 4: 4}[f.order.Uint16(entry[2:])]
	raw, err := f.bytes(entry, size)
	for i := 0; i < len(raw); i += size {
		values = append(values, uint32(unsigned(raw[i:i+size], f.order)))
	}
	return values, err
}

func unsigned(b []byte, order binary.ByteOrder) uint64 {
	switch len(b) {
	case 1:
		return uint64(b[0])
	case 2:
		return uint64(order.Uint16(b))
	case 4:
		return uint64(order.Uint32(b))
	}
	return order.Uint64(b)
}

// Page reads the directory of one page, counted from 0.
func (f *File) Page(i int) (*Page, error) {
	entries, _, err := f.entries(f.pages[i])
	if err != nil {
		return nil, err
	}
	delete(entries, description)
	tags := directory{}
	for tag, entry := range entries {
		if tags[tag], err = f.values(entry); err != nil {
			return nil, err
		}
	}
	return &Page{
		Width: int(tags.first(imageWidth, 0)), Height: int(tags.first(imageLength, 0)),
		Bits: int(tags.first(bitsPerSample, 1)), Orientation: int(tags.first(orientation, 1)), file: f, tags: tags,
	}, nil
}
