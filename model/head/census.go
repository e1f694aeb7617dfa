package head

import "slices"

// leastPatients is the fewest whose features are summed as one class.
const leastPatients = 10

// census counts the images and the patients of each class.
func (s Settings) census() Step {
	classes := len(s.Classes)
	return Step{
		Name: "census", Validation: s.Width == 0, Lanes: 2 * classes,
		summarise: func(_ *Findings, c Cases, lanes []int64) {
			for _, unit := range c.Units {
				has := map[int]bool{}
				for _, image := range unit {
					lanes[c.Labels[image]]++
					has[c.Labels[image]] = true
				}
				for class := range has {
					lanes[classes+class]++
				}
			}
		},
		derive: func(f *Findings, sum total) {
			for class := range classes {
				images := sane(sum.lanes[class])
				f.Images, f.Patients = append(f.Images, images), append(f.Patients, min(images, sane(sum.lanes[classes+class])))
				// A trainer may have learned a class that its validation cases lack.
				f.Named = append(f.Named, s.Width == 0 || s.Trained && images > 0 || f.fits(class))
			}
			if s.Trained && !sum.whole && slices.Contains(f.Named, false) { // a site that is missing may have taught the model that class
				clear(f.Named)
			}
			s.begin(f)
		},
	}
}

func sane(count int64) int64 { return min(max(count, 0), 1<<40) }

func (f *Findings) fits(class int) bool { return f.Patients[class] >= leastPatients }

// begin sets the priors from the census, and makes the trained head the first candidate.
func (s Settings) begin(f *Findings) {
	counts := make([]float64, len(f.Images))
	for class, images := range f.Images {
		counts[class] = float64(images)
	}
	f.Decision = Decision{Rule: Balanced, Priors: shares(counts)}
	if f.Shares = logs(f.Decision.Priors); s.Trained && count(f.Named, true) > 1 && slices.Max(f.Images) > 0 {
		f.Heads = []Head{f.newHead(nil, 1, s.Adjusted)}
	}
}

// newHead is as yet uncalibrated. Scores that are not adjusted hold the priors already.
func (f *Findings) newHead(weights []float32, scale float64, adjusted bool) Head {
	h := Head{weights, scale, make([]float64, len(f.Shares))}
	for class := 0; class < len(f.Shares) && !adjusted; class++ {
		h.Offset[class] = -f.Shares[class]
	}
	return h
}

// shares gives each class half a case more, so that none is impossible.
func shares(counts []float64) []float64 {
	result, all := make([]float64, len(counts)), 0.0
	for class, count := range counts {
		result[class] = max(count, 0) + 0.5
		all += result[class]
	}
	for class := range result {
		result[class] /= all
	}
	return result
}

func count[T comparable](values []T, wanted T) (found int) {
	for _, value := range values {
		if value == wanted {
			found++
		}
	}
	return found
}
