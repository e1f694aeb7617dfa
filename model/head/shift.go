package head

import "math"

// FarShift is the Shift from which a site's images count as unlike the other sites'.
const FarShift = 3

// Shift is how far one site's training images lie from the other sites' of the same classes: the Mahalanobis distance between
// their means, less what chance would give. The site's cases must be among those that the findings were summed from.
// Classes are compared one by one, so another mix of them is no shift. It is zero where nothing can be compared.
func (f *Findings) Shift(c Cases) float64 {
	if f.Typicality == nil {
		return 0
	}
	if c.Marks != nil {
		c = c.pooled()
	}
	factor, side := triangle(convert[float64](f.Typicality.Factor)), len(f.Typicality.Mean)
	own, sum, part := make([]float64, len(f.Images)), make([]float64, side), make([]float64, side)
	var squares, images, patients float64
	for _, unit := range c.Units {
		clear(part)
		has := map[int]bool{}
		for _, image := range unit {
			if class := c.Labels[image]; f.fits(class) && finite(c.Features[image]...) {
				own[class], images, has[class] = own[class]+1, images+1, true
				for i, value := range difference(sketch(convert[float64](c.Features[image])), convert[float64](f.ClassMeans[class])) {
					part[i] += value
				}
			}
		}
		factor.forward(part)
		for i, value := range part {
			sum[i] += value
		}
		squares, patients = squares+dot(part, part), patients+float64(len(has))
	}
	// The features are regressed on being at this site, within classes. The weight is that indicator's sum of squares.
	var weight, allImages, allPatients float64
	for class, count := range own {
		if total := float64(f.Images[class]); f.fits(class) {
			weight, allImages, allPatients = weight+count*max(0, 1-count/total), allImages+total, allPatients+float64(f.Patients[class])
		}
	}
	if weight < leastPatients {
		return 0
	}
	// A patient's images vary together. Here that can be measured; at the other sites they are taken to be all alike.
	share, perOtherPatient := images/allImages, (allImages-images)/max(1, allPatients-patients)
	chance := ((1-share)*squares/images + share*float64(side)*perOtherPatient) / weight
	const chanceMargin, mostExplained = 2, 0.99
	gap := max(0, dot(sum, sum)/(weight*weight)-chanceMargin*chance)
	// The covariance is of all sites, and so holds the gap itself.
	return math.Sqrt(gap / (1 - min(gap*weight/allImages, mostExplained)))
}
