package data

import (
	"sync"

	"consilium/model/data/internal/levels"
	"consilium/model/data/internal/volume"
)

func (r scanReader) readPictures(path string) error {
	for frame, err := range decodeAs(r.ctx, path, r.display) {
		inFile := frame.Number
		if frame.Number = max(1, inFile); err == nil {
			err = r.use(Slice{frame, path, inFile})
		}
		if err != nil {
			return blame(path, err)
		}
	}
	return nil
}

// sharedRange gives a case's pictures of over 8 bits one black and one white. It reads them all, when the first is met.
func (r scanReader) sharedRange(files []*member) func(levels.Image) (black, white float64) {
	all := volume.Volume{Planes: func(use func([]float32) error) error {
		surveying := r
		surveying.use = func(Slice) error { return r.ctx.Err() }
		surveying.display.Range = func(picture levels.Image) (_, _ float64) {
			_ = use(picture.Values) // counting cannot fail
			return 0, 1
		}
		for _, m := range files {
			if m.format == pictureFormat {
				_ = surveying.readPictures(m.path) // the reading proper reports a fault
			}
		}
		return nil
	}}
	once := sync.OnceValues(func() (black, white float64) {
		values, _ := all.Histogram()
		return values.Range()
	})
	return func(levels.Image) (_, _ float64) { return once() }
}
