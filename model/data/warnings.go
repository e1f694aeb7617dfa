package data

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
	"gonum.org/v1/gonum/stat/distuv"
)

// minScored is the fewest held-out images of a class whose score means anything.
const minScored = 5

// A survey looks for what would make a score on a source false.
type survey struct {
	*Source
	parts  []part // of each of All's images
	named  map[part]bool
	copies [][]int
}

func (s survey) warnings(window string) []string {
	return slices.DeleteFunc(slices.Concat(s.headerWarnings(window), caseWarnings(s.All), []string{
		s.crossingPatients(), s.duplicates(), s.conflicts(), s.neighbours(), s.missingIDs(), s.dominantPatient(),
		s.masks(), s.tellingShapes(), s.smallClasses(),
	}), func(warning string) bool { return warning == "" })
}

func images(count int) string { return english.Plural(count, "image", "") }

func (s survey) crossingPatients() string {
	first, crossing, example := map[string]int{}, map[string]bool{}, ""
	for i, sample := range s.All.samples {
		if sample.patient == "" || s.parts[i] == unnamed {
			continue
		}
		if j, seen := first[sample.patient]; !seen {
			first[sample.patient] = i
		} else if s.parts[i] != s.parts[j] {
			crossing[sample.patient] = true
			example = cmp.Or(example, fmt.Sprintf("%s (%v) and %s (%v)", s.All.Name(j), s.parts[j], sample.name, s.parts[i]))
		}
	}
	if example == "" {
		return ""
	}
	return fmt.Sprintf("The data's own split has %s on more than one side, as with %s, so held-out scores will be too good; "+
		"keep each patient on one side, or name no split.", english.Plural(len(crossing), "patient", ""), example)
}

func (s survey) duplicates() string {
	count, crossing := 0, 0
	for _, group := range s.copies {
		count += len(group) - 1
		sides := map[part]bool{}
		for _, i := range group {
			sides[s.parts[i]] = true
		}
		if delete(sides, unnamed); len(sides) > 1 {
			crossing++
		}
	}
	if count == 0 {
		return ""
	}
	effect := "Copies are kept on one side of the split, but count twice"
	if crossing > 0 {
		effect = fmt.Sprintf("The data's own split has %d of them on two sides", crossing)
	}
	return fmt.Sprintf("Exact duplicates: %s, such as %s, a copy of %s. %s; remove them.", images(count), s.Duplicates[0][1], s.Duplicates[0][0], effect)
}

func (s survey) conflicts() string {
	count, example := 0, ""
	for _, group := range s.copies {
		a := s.All.samples[group[0]]
		if other := slices.IndexFunc(group, func(i int) bool { return !slices.Equal(s.All.Labels(i), a.labels()) }); other >= 0 {
			b := s.All.samples[group[other]]
			count++
			example = cmp.Or(example, fmt.Sprintf("%s (%s) and %s (%s)", a.name, s.All.LabelText(group[0]), b.name, s.All.LabelText(group[other])))
		}
	}
	if count == 0 {
		return ""
	}
	return fmt.Sprintf("Duplicates under two labels: %s, such as %s; decide which label is right.", images(count), example)
}

func distance(a, b *frame) (sum int) {
	for i, level := range a.Thumbnail {
		sum += max(int(level)-int(b.Thumbnail[i]), int(b.Thumbnail[i])-int(level))
	}
	return sum
}

// neighbours compares each image with the one before, against how much two images of its class usually differ.
func (s survey) neighbours() string {
	samples, random := s.All.samples, rand.New(rand.NewPCG(1, 1))
	byClass := make([][]*frame, len(s.All.classes))
	for _, sample := range samples {
		byClass[sample.label] = append(byClass[sample.label], sample.frame)
	}
	usual := make([]int, len(byClass))
	for class, frames := range byClass {
		if len(frames) == 0 {
			continue
		}
		distances := make([]int, 501)
		for i := range distances {
			distances[i] = distance(frames[random.IntN(len(frames))], frames[random.IntN(len(frames))])
		}
		slices.Sort(distances)
		usual[class] = distances[len(distances)/2]
	}
	count, example := 0, ""
	for i := 1; i < len(samples); i++ {
		a, b := samples[i-1], samples[i]
		together := a.patient != "" && a.patient == b.patient || s.named[test] && s.named[validation] && s.parts[i-1] == s.parts[i]
		if !together && a.label == b.label && a.frame.Digest != b.frame.Digest && 4*distance(a.frame, b.frame) < usual[a.label] {
			count, example = count+1, cmp.Or(example, a.name+" and "+b.name)
		}
	}
	if count < 3 || 20*count < len(samples) {
		return ""
	}
	return fmt.Sprintf("Near-identical neighbours: %d of the %d images closely resemble the file before them and count as another patient, such as %s. "+
		"Slices of one scan on both sides of the split make every score too good; give patient ids, or use --blocks N with a large N.", count, len(samples), example)
}

func (s survey) missingIDs() string {
	count, example := 0, ""
	for _, sample := range s.All.samples {
		if sample.patient == "" {
			count, example = count+1, cmp.Or(example, sample.name)
		}
	}
	if count == 0 || s.named[test] {
		return ""
	}
	return fmt.Sprintf("No patient id: %d of the %d images, such as %s, so each is split on its own. "+
		"If a patient can have several, name the ids with --layout or a manifest's patient column.", count, s.All.Len(), example)
}

func (s survey) dominantPatient() string {
	counts := map[string]int{}
	for _, sample := range s.All.samples {
		if counts[sample.patient]++; sample.patient != "" && 2*counts[sample.patient] > s.All.Len() && s.All.Len() >= 10 {
			return fmt.Sprintf("One patient has most of the images, such as %s. If an anonymiser gave all files one id, "+
				"name the patients with --layout or a manifest's patient column.", sample.name)
		}
	}
	return ""
}

var maskName = regexp.MustCompile(`(?i)(^|[^a-z])(masks?|segs?|segmentations?|gt)([^a-z]|$)`)

func (s survey) masks() string {
	count, example := 0, ""
	for _, sample := range s.All.samples {
		if looks := sample.frame.Mask; looks == plainlyMask || looks == perhapsMask && maskName.MatchString(sample.name) {
			count, example = count+1, cmp.Or(example, sample.name)
		}
	}
	if count == 0 {
		return ""
	}
	return fmt.Sprintf("Segmentation masks, by their looks: %s, such as %s; leave them out with --exclude.", images(count), example)
}

// tellingShapes finds a size or shape that one class has nearly to itself, by more than chance.
func (s survey) tellingShapes() string {
	groups, sizes := map[string][]int{}, map[string]int{}
	for _, sample := range s.All.samples {
		f, shape := sample.frame, "not square"
		if f.Width == f.Height {
			shape = "square"
		}
		for _, name := range []string{shape, fmt.Sprintf("%d×%d pixels", f.Width, f.Height)} {
			if groups[name] == nil {
				groups[name] = make([]int, len(s.All.classes))
			}
			for _, label := range sample.labels() {
				groups[name][label]++
			}
			sizes[name]++
		}
	}
	totals, largest, warning := s.All.Counts(), 0, ""
	for _, name := range slices.Sorted(maps.Keys(groups)) {
		size, most := sizes[name], slices.Max(groups[name])
		class := slices.Index(groups[name], most)
		chance := distuv.Binomial{N: float64(size), P: float64(totals[class]) / float64(s.All.Len())}
		if 10*most >= 9*size && size > largest && chance.P < 1 && chance.Survival(float64(most-1))*float64(len(groups)) < 1e-3 {
			largest, warning = size, fmt.Sprintf("Size or shape gives a class away: of the %d images that are %s, %d are %s, which has %.0f%% of all images. "+
				"A model can learn the source of an image instead of the finding; export all classes in the same way.", size, name, most, s.All.classes[class], 100*chance.P)
		}
	}
	return warning
}

func (s survey) smallClasses() string {
	var small []string
	validating, testing := s.Validation.Counts(), s.Test.Counts()
	for class, count := range s.All.Counts() {
		if count > 0 && min(validating[class], testing[class]) < minScored {
			small = append(small, fmt.Sprintf("%s (%d to validate, %d to test)", s.All.classes[class], validating[class], testing[class]))
		}
	}
	if small == nil {
		return ""
	}
	return fmt.Sprintf("Too small to score on this data alone: %s. A class needs %d images on each side; add images of more patients.", strings.Join(small, ", "), minScored)
}
