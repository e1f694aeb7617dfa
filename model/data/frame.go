package data

import (
	"crypto/sha256"
	"encoding/binary"
	"hash/crc32"
	"image"
	"image/color"
	"slices"

	"golang.org/x/image/draw"
)

const thumbnailSide = 8

type digest [16]byte

// A frame is one decoded image: what the checks need to know of it, and where its resized pixels lie.
type frame struct {
	_ struct{} `cbor:",toarray"`
	// Digest is of the pixels at their own size, so copies match whatever their file formats.
	Digest        digest
	Width, Height int32
	Chroma        byte
	Blank         bool
	Mask          maskLikeness
	Thumbnail     [thumbnailSide * thumbnailSide]byte

	Offset   int64
	Length   int32
	Checksum uint32

	traits  *traits // of its file
	segment *segment
	held    pixels  // of an image that was added in memory
	slices  []frame // of a case, whose middle slice this is
}

func newFrame(decoded Frame, o Options) (frame, pixels) {
	img := decoded.Image
	bounds, p := img.Bounds(), resize(img, o.Size, o.Channels)
	f := frame{Width: int32(bounds.Dx()), Height: int32(bounds.Dy()), Length: int32(len(p)), Checksum: crc32.ChecksumIEEE(p)}
	grey := p
	if len(p) > o.Size*o.Size {
		f.Chroma, grey = p.chroma(), p.luma()
	}
	var sums, counts [len(f.Thumbnail)]int
	for y := range o.Size {
		for x, level := range grey[y*o.Size:][:o.Size] {
			cell := y*thumbnailSide/o.Size*thumbnailSide + x*thumbnailSide/o.Size
			sums[cell], counts[cell] = sums[cell]+int(level), counts[cell]+1
		}
	}
	for cell, sum := range sums {
		f.Thumbnail[cell] = byte(sum / max(1, counts[cell]))
	}

	var levels [256]int
	hash, row := sha256.New(), image.NewRGBA(image.Rect(0, 0, bounds.Dx(), 1))
	hash.Write(binary.LittleEndian.AppendUint32(nil, uint32(f.Width)))
	for y := bounds.Min.Y; y < bounds.Max.Y; y++ {
		draw.Draw(row, row.Rect, img, image.Pt(bounds.Min.X, y), draw.Src)
		hash.Write(row.Pix)
		for i := 0; i < len(row.Pix); i += 4 {
			levels[max(row.Pix[i], row.Pix[i+1], row.Pix[i+2])]++
		}
	}
	if f.Digest, f.Blank = digest(hash.Sum(nil)), decoded.blank; !decoded.measured {
		f.Mask = likenessToMask(levels[:])
	}
	return f, p
}

// isFlat reports whether an image has one colour throughout, at 8 bits.
func isFlat(img image.Image) bool {
	bounds := img.Bounds()
	row, first := image.NewRGBA(image.Rect(0, 0, bounds.Dx(), 1)), color.RGBAModel.Convert(img.At(bounds.Min.X, bounds.Min.Y)).(color.RGBA)
	for y := bounds.Min.Y; y < bounds.Max.Y; y++ {
		draw.Draw(row, row.Rect, img, image.Pt(bounds.Min.X, y), draw.Src)
		for pixel := range slices.Chunk(row.Pix, 4) {
			if [3]byte(pixel) != [3]byte{first.R, first.G, first.B} {
				return false
			}
		}
	}
	return true
}

type maskLikeness byte

const (
	unlikeMask maskLikeness = iota
	// A mask with soft edges looks the same as the top of a skull in a narrow window.
	perhapsMask
	plainlyMask
)

// likenessToMask knows black with a few flat regions, or, as JPEG leaves a mask, nearly black and nearly white.
func likenessToMask(levels []int) maskLikeness {
	used := len(slices.DeleteFunc(slices.Clone(levels), func(count int) bool { return count == 0 }))
	dark, middle, bright := sum(levels[:16]), sum(levels[48:208]), sum(levels[240:])
	switch twoToned := dark > 0 && bright > 0 && 100*(dark+bright) >= 98*sum(levels); {
	case levels[0] > 0 && used <= 8, twoToned && 50*middle <= bright:
		return plainlyMask
	case twoToned:
		return perhapsMask
	}
	return unlikeMask
}

func sum(counts []int) (total int) {
	for _, count := range counts {
		total += count
	}
	return total
}

// read returns the resized pixels, in buffer if it has room.
func (f *frame) read(buffer pixels) (pixels, error) {
	if f.segment == nil {
		return append(buffer[:0], f.held...), nil
	}
	buffer = slices.Grow(buffer[:0], int(f.Length))[:f.Length]
	if _, err := f.segment.file.ReadAt(buffer, f.Offset); err != nil || crc32.ChecksumIEEE(buffer) != f.Checksum {
		return buffer, f.segment.condemn(err)
	}
	return buffer, nil
}
