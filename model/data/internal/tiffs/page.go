package tiffs

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"image"
	"maps"
	"math"
	"slices"

	"github.com/disintegration/imaging"
)

// Values of tags.
const (
	whiteIsZero, blackIsZero, rgb             = 0, 1, 2
	unsignedFormat, signedFormat, floatFormat = 1, 2, 3
	differences, floatDifferences             = 2, 3
	group3, group4                            = 3, 4
)

// A Page is one image of a file. Its sides should be checked before it is decoded.
type Page struct {
	Width, Height, Bits, Orientation int

	file *File
	tags directory
}

var unreadCompressions = map[uint32]string{6: "JPEG", 7: "JPEG", 33003: "JPEG 2000", 33005: "JPEG 2000", 34712: "JPEG 2000", 34925: "LZMA", 50000: "Zstandard", 50001: "WebP"}

// Decode returns an image, or else the grey values, row by row, of a page whose samples no image type can hold.
func (p *Page) Decode() (img image.Image, values []float32, err error) {
	method, samples := p.tags.first(compression, 1), int(p.tags.first(samplesPerPixel, 1))
	if name := unreadCompressions[method]; name != "" {
		return nil, nil, UnreadError("a TIFF compressed as " + name)
	}
	if err := p.checkBlocks(); err != nil {
		return nil, nil, err
	}
	switch format := p.tags.first(sampleFormat, unsignedFormat); {
	case format != unsignedFormat || p.Bits > 16:
		values, err = p.values(format, samples)
	case p.tags.first(predictor, 1) > differences:
		err = UnreadError("a TIFF of whole numbers with the floating-point predictor")
	case samples > 1 && p.tags.first(planarConfig, 1) == 2:
		img, err = p.interleave(samples)
	case samples > 1 && len(p.tags[bitsPerSample]) == 1: // one value stands for all samples
		tags := maps.Clone(p.tags)
		tags[bitsPerSample] = slices.Repeat(tags[bitsPerSample], min(samples, 16))
		img, err = p.file.decode(tags)
	default:
		img, err = p.file.decode(p.tags)
		// Package tiff takes a fax's zero for white whatever the file says.
		if err == nil && (method == group3 || method == group4) && p.tags.first(photometric, whiteIsZero) == blackIsZero {
			img = imaging.Invert(img)
		}
	}
	return img, values, err
}

// checkBlocks keeps the strips and tiles within the file, and so out of a view's own parts.
func (p *Page) checkBlocks() error {
	for _, at := range slices.Concat(p.tags[stripOffsets], p.tags[tileOffsets]) {
		if at == 0 || int64(at) >= p.file.file.Size() {
			return errors.New("its pixels are missing or cut short")
		}
	}
	return nil
}

// interleave decodes each plane of an RGB page as a grey image.
func (p *Page) interleave(samples int) (image.Image, error) {
	const straightAlpha = 2
	if p.tags.first(photometric, 0) != rgb || samples < 3 || samples > 4 || p.Bits != 8 && p.Bits != 16 ||
		samples == 4 && p.tags.first(extraSamples, 0) != straightAlpha {
		return nil, UnreadError(fmt.Sprintf("a TIFF of %d separate planes that are not plain RGB", samples))
	}
	size := p.Bits / 8
	pix := slices.Repeat([]byte{0xff}, 4*size*p.Width*p.Height)
	for c := range samples {
		tags := p.greyTags(p.Bits)
		for _, tag := range []uint16{stripOffsets, stripByteCounts, tileOffsets, tileByteCounts} {
			each := len(tags[tag]) / samples
			tags[tag] = tags[tag][c*each:][:each]
		}
		plane, err := p.greyBytes(tags)
		if err != nil {
			return nil, err
		}
		for i := range p.Width * p.Height {
			copy(pix[(4*i+c)*size:], plane[i*size:][:size])
		}
	}
	bounds := image.Rect(0, 0, p.Width, p.Height)
	if size == 2 {
		return &image.NRGBA64{Pix: pix, Stride: 8 * p.Width, Rect: bounds}, nil
	}
	return &image.NRGBA{Pix: pix, Stride: 4 * p.Width, Rect: bounds}, nil
}

// greyTags describe the page's blocks as holding one unsigned sample a pixel.
func (p *Page) greyTags(bits int) directory {
	tags := maps.Clone(p.tags)
	tags[photometric], tags[bitsPerSample], tags[sampleFormat], tags[extraSamples] = []uint32{blackIsZero}, []uint32{uint32(bits)}, nil, nil
	return tags
}

func (p *Page) greyBytes(tags directory) ([]byte, error) {
	img, err := p.file.decode(tags)
	if err != nil {
		return nil, err
	}
	if deep, is16 := img.(*image.Gray16); is16 {
		return deep.Pix, nil
	}
	return img.(*image.Gray).Pix, nil
}

// values decodes the page as a wider one of bytes, and makes numbers of those.
func (p *Page) values(format uint32, samples int) ([]float32, error) {
	kind := map[uint32]string{unsignedFormat: "unsigned", signedFormat: "signed", floatFormat: "floating-point"}[format]
	size, model := p.Bits/8, p.tags.first(photometric, blackIsZero)
	if kind == "" || samples != 1 || model > blackIsZero || !slices.Contains([]int{8, 16, 32, 64}, p.Bits) || format == floatFormat && size < 4 {
		return nil, UnreadError(fmt.Sprintf("a TIFF with %d-bit %s samples, %d to a pixel", p.Bits, cmp.Or(kind, "complex"), samples))
	}
	tags, blockWidth := p.greyTags(8), int(cmp.Or(p.tags.first(tileWidth, 0), uint32(p.Width)))
	tags[imageWidth], tags[predictor] = []uint32{uint32(p.Width * size)}, nil
	if p.tags.first(tileWidth, 0) != 0 {
		if blockWidth > max(p.Width+16, 1024) {
			return nil, errDirectory
		}
		// A row of a tile can be undone only whole, so the padding of the last tile is decoded too.
		tags[tileWidth] = []uint32{uint32(blockWidth * size)}
		tags[imageWidth] = []uint32{uint32((p.Width + blockWidth - 1) / blockWidth * blockWidth * size)}
	}
	raw, err := p.greyBytes(tags)
	if err != nil {
		return nil, err
	}
	stride, sign := len(raw)/p.Height, float32(2*int(model)-1)
	values, cells := make([]float32, 0, p.Width*p.Height), make([]uint64, blockWidth)
	for y := range p.Height {
		for x := 0; x < p.Width; x += blockWidth {
			p.unpack(cells, raw[y*stride+x*size:][:blockWidth*size])
			for _, cell := range cells[:min(blockWidth, p.Width-x)] {
				values = append(values, sign*number(cell, format, p.Bits))
			}
		}
	}
	return values, nil
}

// unpack undoes the predictor on one row of a strip or tile.
func (p *Page) unpack(cells []uint64, row []byte) {
	size, method := p.Bits/8, p.tags.first(predictor, 1)
	if method != floatDifferences {
		for i := range cells {
			if cells[i] = unsigned(row[i*size:][:size], p.file.order); method == differences && i > 0 {
				cells[i] += cells[i-1]
			}
		}
		return
	}
	// The row holds every value's highest byte, then every second byte, and so on, all as differences.
	for i := 1; i < len(row); i++ {
		row[i] += row[i-1]
	}
	var cell [8]byte
	for i := range cells {
		for b := range size {
			cell[b] = row[b*len(cells)+i]
		}
		cells[i] = unsigned(cell[:size], binary.BigEndian)
	}
}

func number(cell uint64, format uint32, bits int) float32 {
	switch top := cell << (64 - bits); {
	case format == floatFormat && bits == 32:
		return math.Float32frombits(uint32(cell))
	case format == floatFormat:
		return float32(math.Float64frombits(cell))
	case format == signedFormat:
		return float32(int64(top) >> (64 - bits))
	default:
		return float32(top >> (64 - bits))
	}
}
