package volume

import "image"

// A Volume is a grid with its values.
type Volume struct {
	Grid
	// Planes gives use each stored plane in turn, until that fails. NaN is padding. It may be called again.
	Planes func(use func(values []float32) error) error
}

// Slices gives use each slice with its number from 0, in either direction. level takes a value to a grey from 0 to 1.
// The grid must have passed Check.
func (v Volume) Slices(level func(value float64) float64, use func(slice int, img *image.Gray) error) error {
	view, area := v.view(), v.Size[0]*v.Size[1]
	streams, planes := view.through.stored == 2, v.Size[2]
	if streams {
		planes = 1
	}
	held, read := make([]byte, planes*area), 0
	err := v.Planes(func(values []float32) error {
		for i, value := range values {
			var grey byte
			if l := level(float64(value)); l > 0 { // which NaN is not
				grey = byte(255*min(l, 1) + 0.5)
			}
			held[read%planes*area+i] = grey
		}
		if read++; !streams {
			return nil
		}
		return use(v.along(view.through, read-1), v.cut(view, held, 0))
	})
	for slice := 0; err == nil && !streams && slice < v.Len(); slice++ {
		err = use(slice, v.cut(view, held, v.along(view.through, slice)))
	}
	return err
}

// cut copies out the slice at a stored place.
func (g Grid) cut(v view, voxels []byte, at int) *image.Gray {
	strides := [3]int{1, g.Size[0], g.Size[0] * g.Size[1]}
	width, height := g.Size[v.across.stored], g.Size[v.down.stored]
	img := image.NewGray(image.Rect(0, 0, width, height))
	for y := range height {
		row := at*strides[v.through.stored] + g.along(v.down, y)*strides[v.down.stored]
		for x := range width {
			img.Pix[y*width+x] = voxels[row+g.along(v.across, x)*strides[v.across.stored]]
		}
	}
	return img
}
