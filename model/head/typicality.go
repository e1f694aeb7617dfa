package head

import (
	"errors"
	"math"
	"slices"
)

const (
	// sketchWidth bounds the features that distances go by, so that their covariance fits a file's header.
	sketchWidth = 128
	// typicalRidge is a share of their mean variance.
	typicalRidge = 0.01
	// An image is unfamiliar beyond typicalMargin times the distance that typicalShare of the validation images keep within.
	typicalShare, typicalMargin = 0.99, 1.1
	// Distances are binned by their logarithm.
	distanceBins, binsPerE = 512, 48
)

// Typicality says how far an image's features lie from the training images', by the Mahalanobis distance.
type Typicality struct {
	Mean []float32 `cbor:"1,keyasint"`
	// Factor is the Cholesky factor of the covariance, row by row.
	Factor []float32 `cbor:"2,keyasint"`
	// Limit is the distance beyond which an image is unfamiliar. It is zero until validation has set it.
	Limit float64 `cbor:"3,keyasint"`
}

// place is where a feature goes in a count sketch, and with which sign.
func place(feature int) (at int, sign float64) {
	return feature % sketchWidth, float64(1 - 2*int(uint32(feature/sketchWidth*feature)*2654435761>>31))
}

func sketch(features []float64) []float64 {
	sketched := make([]float64, min(len(features), sketchWidth))
	for i, value := range features {
		at, sign := place(i)
		sketched[at] += mul(sign, value)
	}
	return sketched
}

func newTypicality(m moments) (_ *Typicality, classMeans [][]float32) {
	mean := sketch(m.mean)
	covariance := make(triangle, triangleLen(len(mean)))
	for i := range m.mean {
		a, signA := place(i)
		for j, value := range m.total.row(i) {
			b, signB := place(j)
			if a == b && i != j { // its mirror image lands here too
				signB += signB
			}
			covariance.row(max(a, b))[min(a, b)] += mul(mul(signA, signB), value)
		}
	}
	for _, own := range m.means {
		classMeans = append(classMeans, convert[float32](sketch(own)))
	}
	t := &Typicality{Mean: convert[float32](mean), Factor: convert[float32](covariance.cholesky(mul(typicalRidge, covariance.meanDiagonal())))}
	if t.check(len(m.mean)) != nil {
		return nil, nil
	}
	return t, classMeans
}

// Distance is in deviations, over all the sketched features together.
func (t *Typicality) Distance(features []float32) float64 {
	x := difference(sketch(convert[float64](features)), convert[float64](t.Mean))
	triangle(convert[float64](t.Factor)).forward(x)
	return math.Sqrt(dot(x, x))
}

// Unfamiliar reports whether an image is unlike those that the model was made from.
func (t *Typicality) Unfamiliar(features []float32) bool { return !(t.Distance(features) <= t.Limit) }

// Encode gives the bytes for an exported model.
func (t *Typicality) Encode() []byte {
	encoded, _ := encoding.Marshal(t) // a fixed type cannot fail
	return encoded
}

// DecodeTypicality reverses Encode, for a model with so many features.
func DecodeTypicality(encoded []byte, width int) (*Typicality, error) {
	t := new(Typicality)
	if err := decoding.Unmarshal(encoded, t); err != nil {
		return nil, errors.New("its typicality cannot be decoded")
	}
	return t, t.check(width)
}

func (t *Typicality) check(width int) error {
	if side := min(width, sketchWidth); len(t.Mean) != side || len(t.Factor) != triangleLen(side) || !finite(t.Mean...) || !finite(t.Factor...) {
		return errors.New("its typicality does not fit its features")
	}
	return nil
}

// typicalRange sets the limit from a histogram of the validation images' distances.
func (s Settings) typicalRange() Step {
	return Step{
		Name: "typicality", Validation: true, Lanes: distanceBins,
		summarise: func(f *Findings, c Cases, lanes []int64) {
			for _, image := range slices.Concat(c.Units...) {
				if f.Typicality == nil {
					return
				}
				if bin := binsPerE * math.Log1p(f.Typicality.Distance(c.Features[image])); bin < distanceBins {
					lanes[int(bin)]++
				} else { // or it is no number
					lanes[distanceBins-1]++
				}
			}
		},
		derive: func(f *Findings, sum total) {
			var all, within int64
			for _, images := range sum.lanes {
				all += sane(images)
			}
			for bin := 0; f.Typicality != nil && all >= leastCalibration && float64(within) < mul(typicalShare, float64(all)); bin++ {
				within += sane(sum.lanes[bin])
				f.Typicality.Limit = mul(typicalMargin, exp(float64(bin+1)/binsPerE)-1)
			}
		},
	}
}
