package data

import (
	"errors"
	"fmt"
	"io"

	"consilium/model/data/internal/dicom"
	"consilium/model/data/internal/levels"
	"consilium/model/data/internal/tiffs"
)

// openTIFF makes a frame of each page.
func openTIFF(file *io.SectionReader, d dicom.Display) (int, decoder, error) {
	stack, err := tiffs.Open(file, maxPages)
	if err != nil {
		return 0, nil, tiffError(err)
	}
	return stack.Pages(), func(i int) (Frame, error) {
		frame, err := decodePage(stack, i, d)
		if err != nil && stack.Pages() > 1 {
			err = fmt.Errorf("page %d of %d: %w", i+1, stack.Pages(), err)
		}
		return frame, err
	}, nil
}

func decodePage(stack *tiffs.File, i int, d dicom.Display) (Frame, error) {
	page, err := stack.Page(i)
	if err != nil {
		return Frame{}, tiffError(err)
	}
	if err := checkSides(page.Width, page.Height); err != nil {
		return Frame{}, err
	}
	img, values, err := page.Decode()
	switch {
	case err != nil:
		return Frame{}, tiffError(err)
	case img == nil:
		img = showValues(levels.Image{Values: values, Width: page.Width}, d)
	default:
		showDeep(img, d)
	}
	return Frame{Image: turnUpright(img, page.Orientation), traits: traits{Bits: page.Bits}}, nil
}

func tiffError(err error) error {
	if what, isSound := errors.AsType[tiffs.UnreadError](err); isSound {
		return unread(string(what), "save its images as PNG, or as plain grey or RGB TIFF")
	}
	return undecodable("tiff", err)
}
