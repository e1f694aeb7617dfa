package metrics

import "math/rand/v2"

// fourInFive keeps four patients in five, and leaves out one at least. It lists their images, and numbers those anew in kept.
func fourInFive(units [][]int, secret *rand.Rand) (images []int, kept [][]int) {
	for _, u := range secret.Perm(len(units))[:4*len(units)/5] {
		var unit []int
		for _, image := range units[u] {
			unit, images = append(unit, len(images)), append(images, image)
		}
		kept = append(kept, unit)
	}
	return images, kept
}

func pickOut[T any](all []T, places []int) (picked []T) {
	for _, place := range places {
		picked = append(picked, all[place])
	}
	return picked
}

// Sample is of four patients in five, for a sum that must not cancel against another.
func (p Predictions) Sample(secret *rand.Rand) Predictions {
	images, units := fourInFive(p.Units, secret)
	p.Outcomes, p.Units = pickOut(p.Outcomes, images), units
	return p
}

// Sample is as that of Predictions.
func (d Detections) Sample(secret *rand.Rand) Detections {
	images, units := fourInFive(d.Units, secret)
	d.Marks, d.Probabilities, d.Units = pickOut(d.Marks, images), pickOut(d.Probabilities, images), units
	return d
}

// standFor makes a sample's result serve the noised scores of all: each interval reaches its figure, and the patients are scaled up.
func (r *Result) standFor(sampled int64) {
	reach := func(i *Interval, figure *float64) {
		if i != nil && figure != nil {
			i[0], i[1] = min(i[0], *figure), max(i[1], *figure)
		}
	}
	reach(r.Intervals["accuracy"], &r.Accuracy)
	for _, class := range r.Classes {
		for i, figure := range [...]*float64{sensitivity: &class.Sensitivity, specificity: &class.Specificity, ppv: class.PPV, npv: class.NPV} {
			reach(class.Intervals[diagnosticKeys[i]], figure)
		}
	}
	*r.Patients = int((int64(*r.Patients)*int64(r.Count) + sampled/2) / sampled)
}
