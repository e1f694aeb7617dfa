package data

import (
	"fmt"
	"image"

	"golang.org/x/image/draw"
	"golang.org/x/image/font"
	"golang.org/x/image/font/gofont/goregular"
	"golang.org/x/image/font/opentype"
	"golang.org/x/image/math/fixed"
)

const (
	sheetColumns = 8
	sheetCell    = 128
	sheetGap     = 8
	sheetLine    = 18
	sheetWidth   = sheetColumns*(sheetCell+sheetGap) + sheetGap
	rowHeight    = sheetCell + 2*sheetLine + sheetGap
)

// IsSheet reports whether a picture has a size that Sheet gives.
func IsSheet(picture image.Config) bool {
	return picture.Width == sheetWidth && picture.Height%rowHeight == sheetGap
}

// Sheet draws a row for each class, of images from all through the set, as a model will see them.
func (s *Set) Sheet() (image.Image, error) {
	regular, err := opentype.Parse(goregular.TTF)
	if err != nil {
		return nil, err
	}
	face, err := opentype.NewFace(regular, &opentype.FaceOptions{Size: 12, DPI: 72, Hinting: font.HintingFull})
	if err != nil {
		return nil, err
	}
	byClass := make([][]int, len(s.classes))
	for i, sample := range s.samples {
		for _, label := range sample.labels() {
			byClass[label] = append(byClass[label], i)
		}
	}
	sheet := image.NewRGBA(image.Rect(0, 0, sheetWidth, len(byClass)*rowHeight+sheetGap))
	draw.Draw(sheet, sheet.Rect, image.White, image.Point{}, draw.Src)
	// write keeps the end of a text that is too long, which is where file names differ.
	write := func(text string, x, baseline, width int) {
		letters := []rune(text)
		for letters = letters[max(0, len(letters)-width):]; font.MeasureString(face, string(letters)).Ceil() > width; {
			letters = letters[1:]
		}
		(&font.Drawer{Dst: sheet, Src: image.Black, Face: face, Dot: fixed.P(x, baseline)}).DrawString(string(letters))
	}
	for class, members := range byClass {
		top := class*rowHeight + sheetGap + sheetLine
		write(fmt.Sprintf("%s: %s", s.classes[class], images(len(members))), sheetGap, top-5, sheet.Rect.Dx()-2*sheetGap)
		shown := min(sheetColumns, len(members))
		for column := range shown {
			i, left := members[column*len(members)/shown], sheetGap+column*(sheetCell+sheetGap)
			p, err := s.read(i, new(pixels))
			if err != nil {
				return nil, err
			}
			scaler, seen := draw.Interpolator(draw.BiLinear), p.equalise(s.size, s.clahe).picture(s.size)
			if s.size < sheetCell {
				scaler = draw.NearestNeighbor // shows how few pixels there are
			}
			scaler.Scale(sheet, image.Rect(left, top, left+sheetCell, top+sheetCell), seen, seen.Bounds(), draw.Src, nil)
			write(s.Name(i), left, top+sheetCell+sheetLine-5, sheetCell)
		}
	}
	return sheet, nil
}
