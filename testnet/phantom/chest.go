package phantom

import (
	"image"
	"math"
	"math/cmplx"
)

// A point is a place in the patient's frame, in which the image spans about -1 to 1 and the
// imaginary axis points to the back. Complex numbers make turning and scaling one multiplication.
type point = complex128

// An oval is an ellipse whose axes lie along the patient's.
type oval struct {
	centre        point
	width, height float64 // half-axes
}

// depth returns about how far inside the oval p lies. It is negative outside.
func (o oval) depth(p point) float64 {
	x, y := real(p-o.centre)/o.width, imag(p-o.centre)/o.height
	return (1 - math.Sqrt(x*x+y*y)) * min(o.width, o.height)
}

// A chest is one patient's anatomy and pose, and the picture painted so far.
type chest struct {
	body, heart, spine oval
	lungs              [2]oval
	origin, turn       point   // of the patient's frame, in the image
	scale              float64 // pixels to one unit
	grey               []float64
}

func newChest(random dice) *chest {
	width, height := random.between(0.88, 0.96), random.between(0.68, 0.8)
	c := &chest{
		body:   oval{0, width, height},
		heart:  oval{complex(random.between(0.02, 0.1), -0.25*height), random.between(0.17, 0.23), random.between(0.22, 0.28)},
		spine:  oval{complex(0, 0.6*height), 0.1, 0.1},
		origin: complex(Side/2+random.between(-3, 3), Side/2+random.between(-5, 5)),
		turn:   cmplx.Rect(1, random.between(-0.15, 0.15)),
		scale:  Side / 2 * random.between(0.92, 1.02),
		grey:   make([]float64, Side*Side),
	}
	for i, side := range []float64{-1, 1} {
		c.lungs[i] = oval{
			centre: complex(side*0.46*width, random.between(-0.02, 0.03)),
			width:  width * random.between(0.34, 0.38),
			height: height * random.between(0.66, 0.74),
		}
	}
	return c
}

func (c *chest) toPixel(p point) (x, y float64) {
	q := c.origin + p*c.turn*complex(c.scale, 0)
	return real(q), imag(q)
}

// paint lays a shape of one density over the picture, with a soft edge. The shape lies within
// reach of centre, wherever depth is positive.
func (c *chest) paint(centre point, reach, density float64, depth func(point) float64) {
	x, y := c.toPixel(centre)
	reach = reach*c.scale + 2
	toPatient := cmplx.Conj(c.turn) / complex(c.scale, 0)
	for row := max(int(y-reach), 0); row < min(int(y+reach), Side); row++ {
		for column := max(int(x-reach), 0); column < min(int(x+reach), Side); column++ {
			p := (complex(float64(column)+0.5, float64(row)+0.5) - c.origin) * toPatient
			if cover := depth(p)*c.scale/1.5 + 0.5; cover > 0 {
				grey := &c.grey[row*Side+column]
				*grey += (density - *grey) * min(cover, 1)
			}
		}
	}
}

func (c *chest) paintOval(o oval, density float64) {
	c.paint(o.centre, max(o.width, o.height), density, o.depth)
}

// lungDepth returns how far p lies inside a lung, from which the heart takes a bite.
func (c *chest) lungDepth(lung oval, p point) float64 { return min(lung.depth(p), -c.heart.depth(p)) }

func (c *chest) paintBody(random dice) {
	tissue, bone := random.between(0.5, 0.6), random.between(0.85, 0.95)
	c.paintOval(c.body, tissue-0.1) // fat
	c.paintOval(oval{0, c.body.width - 0.05, c.body.height - 0.05}, tissue)
	const ribs = 10
	phase := random.angle()
	for i := range ribs {
		sin, cos := math.Sincos(phase + 2*math.Pi*float64(i)/ribs)
		c.paintOval(oval{complex(0.9*c.body.width*cos, 0.87*c.body.height*sin), 0.022 + 0.025*sin*sin, 0.022 + 0.025*cos*cos}, bone)
	}
	air := random.between(0.07, 0.14)
	for _, lung := range c.lungs {
		c.paintOval(lung, air)
	}
	c.paintOval(c.heart, tissue+0.05)
	c.paintOval(oval{c.spine.centre + complex(0.04, -0.2), 0.06, 0.06}, tissue+0.1) // aorta
	c.paintOval(c.spine, bone)
	c.paintOval(oval{c.spine.centre, 0.07, 0.07}, bone-0.15) // marrow
	c.paintOval(oval{c.spine.centre + 0.15i, 0.03, 0.07}, bone)
}

// paintVessels fans tapering vessels out from a lung's root, and adds some that cross the slice.
// Those show as dots, which a model must not take for nodules.
func (c *chest) paintVessels(lung oval, random dice) {
	density := random.between(0.38, 0.52)
	outward := math.Copysign(1, real(lung.centre))
	dot := func(centre point, radius float64) {
		if c.lungDepth(lung, centre) > 0 {
			c.paintOval(oval{centre, radius, radius}, density)
		}
	}
	for range 5 + random.IntN(3) {
		at := lung.centre + complex(-outward*0.85*lung.width, random.between(-0.05, 0.15))
		step := cmplx.Rect(0.015*outward, random.between(-1.3, 1.3))
		bend := cmplx.Rect(1, random.between(-0.03, 0.03))
		for radius := random.between(0.01, 0.018); radius > 0.001; radius -= 0.0005 {
			dot(at, radius)
			at, step = at+step, step*bend
		}
	}
	for range 6 + random.IntN(6) {
		dot(lung.centre+complex(lung.width*random.between(-1, 1), lung.height*random.between(-1, 1)), random.between(0.008, 0.024))
	}
}

// placeNodule returns a place in either lung where a nodule stands clear of the wall and the heart.
func (c *chest) placeNodule(radius float64, random dice) point {
	for {
		lung := c.lungs[random.IntN(len(c.lungs))]
		p := lung.centre + complex(lung.width*random.between(-1, 1), lung.height*random.between(-1, 1))
		if c.lungDepth(lung, p) > radius+0.03 {
			return p
		}
	}
}

func (c *chest) paintNodule(n nodule, centre point) {
	c.paint(centre, 2*n.radius, n.density, func(p point) float64 {
		distance, angle := cmplx.Polar(p - centre)
		return n.edge(angle) - distance
	})
}

// scan adds a scanner's gain and noise.
func (c *chest) scan(gain, noise float64, random dice) *image.Gray {
	img := image.NewGray(image.Rect(0, 0, Side, Side))
	for i, grey := range c.grey {
		img.Pix[i] = uint8(255*min(max(gain*grey+noise*random.NormFloat64(), 0), 1) + 0.5)
	}
	return img
}
