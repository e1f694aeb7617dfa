package model

import (
	"math"
	"math/rand/v2"
)

// Augmentation is the most that a training image is changed by, either way. The zero value changes nothing.
type Augmentation struct {
	FlipAcross, FlipDown bool    // each is done to half of the images
	Shift                float64 // of the side
	Turn                 float64 // in degrees
	Brightness           float64 // of the full range
	Contrast             float64 // as a share
}

// A change is what is done to one image.
type change struct {
	shiftX, shiftY, turn, brightness, contrast float64
	flipX, flipY                               bool
}

func (a Augmentation) draw(random *rand.PCG) change {
	within := func(limit float64) float64 { return limit * float64(int64(random.Uint64())) / (1 << 63) }
	return change{
		within(a.Shift), within(a.Shift), within(a.Turn * math.Pi / 180), within(a.Brightness), within(a.Contrast),
		a.FlipAcross && within(1) < 0, a.FlipDown && within(1) < 0,
	}
}

// apply sets dst to the changed and normalised src. It takes the nearest pixel, because
// interpolation would make training images smoother than all others, and repeats the edge.
func (a change) apply(dst, src []float32, size, channels int, n normalisation) {
	const one = 1 << 16 // coordinates are in fixed point
	sin, cos := math.Sincos(a.turn)
	side, centre := float64(size), float64(size-1)/2
	left, stepX, stepY := -centre, int(cos*one), int(sin*one)
	if a.flipX {
		left, stepX, stepY = centre, -stepX, -stepY
	}
	n = n.of(src)
	var gain, offset [3]float32
	for c, std := range n.std {
		gain[c], offset[c] = float32((1+a.contrast)/float64(std)), float32(a.brightness/float64(std))
	}
	for row := range size {
		down := float64(row) - centre
		if a.flipY {
			down = -down
		}
		x := int((side/2 + a.shiftX*side + cos*left - sin*down) * one)
		y := int((side/2 + a.shiftY*side + sin*left + cos*down) * one)
		line := dst[row*size*channels:][:size*channels]
		for i := 0; i < len(line); i += channels {
			from := (min(max(y>>16, 0), size-1)*size + min(max(x>>16, 0), size-1)) * channels
			for c := range channels {
				line[i+c] = (src[from+c]-n.mean[c])*gain[c] + offset[c]
			}
			x, y = x+stepX, y+stepY
		}
	}
}
