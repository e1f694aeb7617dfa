package codec

import "math"

// bands is the number of kinds of coefficient that have a scale each.
const bands = 4

// basis is a fixed orthogonal turn of a weight tensor [outputs][taps][inputs].
//
// An update's energy is spread thin over the weights, but it is much alike over
// a kernel's taps, because images are smooth, and over the input channels,
// because a ReLU's outputs share a positive mean. So the turn takes a DCT of each
// 3×3 kernel, and reflects the mean over the inputs into the first input. It is
// linear, so it commutes with the sum. Coefficients lie [taps][inputs][outputs].
type basis struct{ outputs, taps, inputs int }

func basisOf(shape []int) basis {
	b := basis{outputs: shape[0], taps: 1, inputs: 1}
	for i, side := range shape[1:] {
		if i == len(shape)-2 {
			b.inputs = side
		} else {
			b.taps *= side
		}
	}
	return b
}

// band tells apart the mean over taps, the mean over inputs, both and neither.
func (b basis) band(coefficient int) int {
	row := coefficient / b.outputs
	return 2*min(1, row/b.inputs) + min(1, row%b.inputs)
}

// together outputs are turned at a time, so that their coefficients fill a cache line.
const together = 16

// turn puts the weights' coefficients in buffer, and returns them.
func (b basis) turn(buffer, weights []float32) []float32 {
	size := b.taps * b.inputs
	coefficients, kernels := buffer[:len(weights)], make([]float64, together*size)
	for first := 0; first < b.outputs; first += together {
		count := min(together, b.outputs-first)
		for i, w := range weights[first*size:][:count*size] {
			kernels[i] = float64(w)
		}
		for output := range count {
			b.turnKernel(kernels[output*size:][:size], &dct)
		}
		for i := range size {
			line := coefficients[i*b.outputs+first:][:count]
			for output := range line {
				line[output] = float32(kernels[output*size+i])
			}
		}
	}
	return coefficients
}

// addBack adds to weights what the coefficients stand for.
func (b basis) addBack(weights, coefficients []float32) {
	size := b.taps * b.inputs
	kernels := make([]float64, together*size)
	for first := 0; first < b.outputs; first += together {
		count := min(together, b.outputs-first)
		for i := range size {
			for output, c := range coefficients[i*b.outputs+first:][:count] {
				kernels[output*size+i] = float64(c)
			}
		}
		for output := range count {
			b.turnKernel(kernels[output*size:][:size], &inverseDCT)
		}
		for i, w := range kernels[:count*size] {
			weights[first*size+i] += float32(w)
		}
	}
}

const root3, root6 = 1.7320508075688772935, 2.4494897427831780982

var (
	dct        = [3][3]float64{{1 / root3, 1 / root3, 1 / root3}, {1 / math.Sqrt2, 0, -1 / math.Sqrt2}, {1 / root6, -2 / root6, 1 / root6}}
	inverseDCT = [3][3]float64{{1 / root3, 1 / math.Sqrt2, 1 / root6}, {1 / root3, 0, -2 / root6}, {1 / root3, -1 / math.Sqrt2, 1 / root6}}
)

// turnKernel serves both ways: the reflection is its own inverse, and acts on
// another axis than the DCT.
func (b basis) turnKernel(kernel []float64, matrix *[3][3]float64) {
	for tap := range b.taps {
		reflectMean(kernel[tap*b.inputs:][:b.inputs])
	}
	if b.taps != 9 {
		return
	}
	for line := range 3 {
		mix(kernel[3*line*b.inputs:], b.inputs, b.inputs, matrix)
	}
	mix(kernel, 3*b.inputs, 3*b.inputs, matrix)
}

// mix multiplies each of count triples, whose members lie stride apart, by the matrix.
func mix(values []float64, count, stride int, matrix *[3][3]float64) {
	for i := range count {
		x, y, z := values[i], values[i+stride], values[i+2*stride]
		for j, row := range matrix {
			values[i+j*stride] = float64(row[0]*x) + float64(row[1]*y) + float64(row[2]*z)
		}
	}
}

// reflectMean is the Householder reflection that swaps the constant direction and the first axis.
func reflectMean(values []float64) {
	if len(values) == 1 {
		return
	}
	var sum float64
	for _, v := range values {
		sum += v
	}
	root := math.Sqrt(float64(len(values)))
	first := sum / root
	shift := (first - values[0]) / (root - 1)
	for i := range values {
		values[i] -= shift
	}
	values[0] = first
}
