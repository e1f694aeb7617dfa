package partition

import (
	"math"
	"math/rand/v2"
	"slices"

	"consilium/model/data"
)

// A scanner is how one site's images differ from the originals.
type scanner struct {
	contrast float64 // a gain about mid-grey
	blur     float64 // how far a pixel moves towards the mean of its 3×3 neighbourhood
	noise    float64 // a standard deviation, in levels of 255
}

// scannerOf spreads each trait evenly over the sites, starting at another site for each, so that no site is worst in all.
func scannerOf(site, sites int) scanner {
	rank := func(shift int) float64 { return float64((site+shift)%sites) / float64(max(1, sites-1)) }
	return scanner{contrast: 0.6 + 0.7*rank(0), blur: rank((sites + 1) / 3), noise: 12 * rank(2*(sites+1)/3)}
}

// scan gives an image the same noise whenever it is read.
func (s scanner) scan(seed, image uint64) data.Alteration {
	return func(pixels []byte, size int) {
		random, sharp, channels := rand.New(rand.NewPCG(seed, image)), slices.Clone(pixels), len(pixels)/(size*size)
		for pixel := range size * size {
			x, y, noise := pixel%size, pixel/size, s.noise*random.NormFloat64()
			for c := range channels {
				around := 0
				for n := range 9 {
					around += int(sharp[(min(max(y+n/3-1, 0), size-1)*size+min(max(x+n%3-1, 0), size-1))*channels+c])
				}
				level := (1-s.blur)*float64(sharp[pixel*channels+c]) + s.blur*float64(around)/9
				pixels[pixel*channels+c] = byte(min(max(math.Round(127.5+s.contrast*(level-127.5)+noise), 0), 255))
			}
		}
	}
}

// mark puts a white square in the top left corner, as a ward might stamp its images.
func mark(pixels []byte, size int) {
	side, channels := size/8, len(pixels)/(size*size)
	for y := 1; y <= side; y++ {
		for i := range side * channels {
			pixels[(y*size+1)*channels+i] = 255
		}
	}
}
