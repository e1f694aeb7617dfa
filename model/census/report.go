package census

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

// A Report is a census as one site sees it.
type Report struct {
	// Sites are those that it covers.
	Sites []string `json:"sites"`
	Totals
	// Approximate says that the counts are scaled up from a secret sample of the patients.
	Approximate bool `json:"approximate"`
	// Warnings are the same at every site.
	Warnings []string `json:"warnings"`

	// Here is this site's part, or nil if it has none. Differences say how that is unlike the rest. Neither leaves the site.
	Here        *Totals  `json:"here"`
	Differences []string `json:"differences"`
}

// Totals describe some sites' images. An image with no patient id counts as a patient.
type Totals struct {
	Images       int64            `json:"images"`
	Patients     int64            `json:"patients"`
	Unidentified int64            `json:"images_without_patient_id"`
	Classes      map[string]Count `json:"classes"`
	// OtherClasses are those that the census does not name.
	OtherClasses Count `json:"other_classes"`
	// Sizes go by an image's longer side in pixels, as "64-127".
	Sizes      map[string]Count `json:"sizes"`
	Modalities map[string]Count `json:"modalities"`
	// Appearance is in levels from 0 to 255, among patients.
	Appearance map[string]Spread `json:"appearance"`
}

// A Count is null for a class that has some patients, but fewer than LeastPatients.
type Count struct {
	Images   *int64 `json:"images"`
	Patients *int64 `json:"patients"`
}

// A Spread is a mean and a standard deviation.
type Spread struct {
	Mean      float64 `json:"mean"`
	Deviation float64 `json:"deviation"`
}

// Orders gives the keys of Sizes, Modalities and Appearance in the order in which to show them.
func Orders() (sizes, modality, appearance []string) {
	return slices.Clone(sizeBands[:]), slices.Clone(modalities[:]), slices.Clone(looks[:])
}

// Report is nil until the last step has been summed. own, which may be nil, is the site's lanes in that sum.
func (c Census) Report(f *Findings, own []int64) *Report {
	all := readTally(f.Tally)
	if all == nil {
		return nil
	}
	r := &Report{Sites: f.Sites, Totals: c.totals(f, all), Approximate: f.Sampled, Warnings: c.warnings(f, all), Differences: []string{}}
	if here := readTally(own); here != nil {
		if rest := all.without(here); rest != nil {
			r.Here, r.Differences = new(c.totals(f, here)), append(r.Differences, differences(c.classes(f), here, rest)...)
		}
	}
	return r
}

func (c Census) totals(f *Findings, t *tally) Totals {
	scaled := func(count int64) int64 {
		if f.Sampled {
			return int64(math.Round(float64(count) * leftOutOneIn / (leftOutOneIn - 1)))
		}
		return count
	}
	count := func(c category) Count { return Count{new(scaled(c.images)), new(scaled(c.patients))} }
	occurring := func(names []string, categories []category) map[string]Count {
		counts := map[string]Count{}
		for i, name := range names {
			if categories[i].images > 0 {
				counts[name] = count(categories[i])
			}
		}
		return counts
	}
	ofClass := func(class int) Count {
		if !f.Screened || slices.Contains(f.Rare, class) {
			return Count{}
		}
		return count(t.classes[class])
	}
	totals := Totals{
		Images: scaled(t.images), Patients: scaled(t.patients), Unidentified: scaled(t.unidentified), Classes: map[string]Count{}, OtherClasses: ofClass(otherClass),
		Sizes: occurring(sizeBands[:], t.sizes[:]), Modalities: occurring(modalities[:], t.modalities[:]), Appearance: map[string]Spread{},
	}
	for class, name := range c.classes(f) {
		totals.Classes[name] = ofClass(class)
	}
	for i := 0; i < len(looks) && t.patients > 0; i++ {
		mean, deviation := t.looks[i].over(t.patients)
		totals.Appearance[looks[i]] = Spread{mean, deviation}
	}
	return totals
}

func (c Census) warnings(f *Findings, all *tally) []string {
	found := []string{}
	add := func(format string, args ...any) { found = append(found, fmt.Sprintf(format, args...)) }
	if !f.Screened {
		add("A step of the census was void, so no class is counted. Take another once all sites are up.")
	}
	if len(f.Rare) > 0 {
		add("Classes with fewer than %d patients are left out of every figure.", LeastPatients)
	}
	if all.classes[otherClass].images > 0 {
		add("Some classes are not named, since their names are rare or may be patients' ids. Each site is told if it holds any; to count one, give it in --classes.")
	}
	if all.unidentified > 0 {
		add("Images that have no patient id count as a patient each.")
	}
	if f.Sampled {
		add("The counts are estimates from a secret sample of the patients. An exact sum was read before, over other sites or images, and a second would give one site's away.")
	}
	return found
}

// A difference is told if it is both beyond chance, in standard errors, and large enough to matter.
const (
	leastErrors     = 3
	leastRatio      = 1.5 // of two shares, or of what they leave
	leastDeviations = 0.8 // among the other sites' patients
	leastLevels     = 2
)

func differences(classes []string, here, rest *tally) (found []string) {
	if here.patients == 0 || rest.patients == 0 {
		return nil
	}
	shares := func(format string, names []string, own, others []category) {
		var told []string
		occurring := 0
		for i, name := range names {
			if occurring += int(min(1, own[i].images+others[i].images)); shareDiffers(own[i].share, others[i].share, here.patients, rest.patients) {
				told = append(told, fmt.Sprintf("%s is %.0f%% of this site's images, and %.0f%% of the other sites'.",
					fmt.Sprintf(format, name), 100*float64(own[i].images)/float64(here.images), 100*float64(others[i].images)/float64(max(1, rest.images))))
			}
		}
		if occurring == 2 && len(told) == 2 { // each says what the other does
			told = told[1:]
		}
		found = append(found, told...)
	}
	shares("The class %q", classes, here.classes[:], rest.classes[:])
	shares("The size of %s pixels", sizeBands[:], here.sizes[:], rest.sizes[:])
	shares("The modality %q", modalities[:], here.modalities[:], rest.modalities[:])
	if unlike := unlikeLooks(here, rest); unlike != nil {
		found = append(found, fmt.Sprintf("This site's images look unlike the other sites': %s. Look for another stain, scanner, window or export.", strings.Join(unlike, "; ")))
	}
	if unnamed := here.classes[otherClass].images; unnamed > 0 {
		found = append(found, fmt.Sprintf("%d of this site's images are of classes that the census does not name. "+
			"'consilium data check' lists the site's classes; if they are patients, see --layout, and if they go by other names elsewhere, --class-map.", unnamed))
	}
	return found
}

// beyondChance is a z-test between two groups of patients, with the deviation that they have together.
func beyondChance(own, others moments, here, rest int64) bool {
	a, _ := own.over(here)
	b, _ := others.over(rest)
	_, deviation := moments{own.sum + others.sum, own.squares + others.squares}.over(here + rest)
	return math.Abs(a-b) > leastErrors*deviation*math.Sqrt(1/float64(here)+1/float64(rest))
}

func shareDiffers(own, others moments, here, rest int64) bool {
	a, _ := own.over(here)
	b, _ := others.over(rest)
	low, high := min(a, b), max(a, b)
	return (high >= leastRatio*low || 1-low >= leastRatio*(1-high)) && beyondChance(own, others, here, rest)
}

func unlikeLooks(here, rest *tally) (unlike []string) {
	compared := looks[:]
	if here.looks[slices.Index(compared, "saturation")].sum+rest.looks[slices.Index(compared, "saturation")].sum == 0 {
		compared = compared[:slices.Index(compared, "saturation")] // grey has no colours to tell
	}
	for i, name := range compared {
		own, _ := here.looks[i].over(here.patients)
		others, deviation := rest.looks[i].over(rest.patients)
		if math.Abs(own-others) >= max(leastLevels, leastDeviations*deviation) && beyondChance(here.looks[i], rest.looks[i], here.patients, rest.patients) {
			unlike = append(unlike, fmt.Sprintf("%s %.0f against %.0f", name, own, others))
		}
	}
	return unlike
}
