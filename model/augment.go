package model

import (
	"math"
	"math/rand/v2"
)

// The limits of augmentation, either way. There are no flips: left and right can matter in anatomy.
const (
	maxShift      = 0.035             // of the side
	maxTurn       = 5 * math.Pi / 180 // radians
	maxBrightness = 0.04              // of the full range
	maxContrast   = 0.075
)

type augmentation struct{ shiftX, shiftY, turn, brightness, contrast float64 }

func drawAugmentation(random *rand.PCG) augmentation {
	within := func(limit float64) float64 { return limit * float64(int64(random.Uint64())) / (1 << 63) }
	return augmentation{within(maxShift), within(maxShift), within(maxTurn), within(maxBrightness), within(maxContrast)}
}

// apply sets dst to the changed and normalised src. It takes the nearest pixel, because
// interpolation would make training images smoother than all others, and repeats the edge.
func (a augmentation) apply(dst, src []float32, size, channels int) {
	const one = 1 << 16 // coordinates are in fixed point
	sin, cos := math.Sincos(a.turn)
	side, centre := float64(size), float64(size-1)/2
	stepX, stepY := int(cos*one), int(sin*one)
	gain, offset := float32((1+a.contrast)/inputStd), float32(a.brightness/inputStd)
	for row := range size {
		down := float64(row) - centre
		x := int((side/2 + a.shiftX*side - cos*centre - sin*down) * one)
		y := int((side/2 + a.shiftY*side - sin*centre + cos*down) * one)
		line := dst[row*size*channels:][:size*channels]
		for i := 0; i < len(line); i += channels {
			from := (min(max(y>>16, 0), size-1)*size + min(max(x>>16, 0), size-1)) * channels
			for c := range channels {
				line[i+c] = (src[from+c]-inputMean)*gain + offset
			}
			x, y = x+stepX, y+stepY
		}
	}
}
