package data

import (
	"bufio"
	"fmt"
	"image"
	"image/draw"
	"image/gif"
	"io"
	"slices"
)

// maxGIFPixels is over all frames, which package gif holds at once.
const maxGIFPixels = 4 * maxPixels

// openGIF gives each frame as a viewer shows it: drawn over what the ones before it left.
func openGIF(file *io.SectionReader, config image.Config) (int, decoder, error) {
	count := countGIFFrames(bufio.NewReader(io.NewSectionReader(file, 0, file.Size())))
	if count > maxPages || int64(count)*int64(config.Width)*int64(config.Height) > maxGIFPixels {
		return 0, nil, fmt.Errorf("a GIF past the limit of %d frames or %d pixels in all; save each frame as a PNG", maxPages, maxGIFPixels)
	}
	film, err := gif.DecodeAll(io.NewSectionReader(file, 0, file.Size()))
	if err != nil {
		return 0, nil, undecodable("gif", err)
	}
	canvas := image.NewRGBA(image.Rect(0, 0, config.Width, config.Height))
	return len(film.Image), func(i int) (Frame, error) {
		patch, shown := film.Image[i], &image.RGBA{Pix: slices.Clone(canvas.Pix), Stride: canvas.Stride, Rect: canvas.Rect}
		draw.Draw(shown, patch.Rect, patch, patch.Rect.Min, draw.Over)
		if film.Disposal[i] != gif.DisposalPrevious {
			copy(canvas.Pix, shown.Pix)
		}
		if film.Disposal[i] == gif.DisposalBackground {
			draw.Draw(canvas, patch.Rect, image.Transparent, image.Point{}, draw.Src)
		}
		return Frame{Image: shown, traits: traits{Bits: 8}}, nil
	}, nil
}

// countGIFFrames walks the blocks without unpacking them. It stops at damage, which decoding reports.
func countGIFFrames(r *bufio.Reader) (count int) {
	next := func(skip int) byte {
		_, _ = r.Discard(skip)
		b, _ := r.ReadByte() // 0 at the end, which ends every loop
		return b
	}
	paletteBytes := func(flags byte) int { return int(flags>>7) * 3 << (flags&7 + 1) }
	const extension, picture = 0x21, 0x2c
	for block := next(2 + paletteBytes(next(10))); block == extension || block == picture; block = next(0) {
		skip := 1 // an extension's label, or a picture's code size
		if block == picture {
			count, skip = count+1, skip+paletteBytes(next(8))
		}
		for length := next(skip); length != 0; {
			length = next(int(length))
		}
	}
	return count
}
