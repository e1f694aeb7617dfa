package data

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
	"gonum.org/v1/gonum/stat/distuv"

	"consilium/model/data/internal/dicom"
)

// traits are what a file says of how it was made, and what reading it showed. An array of an archive has none.
type traits struct {
	_                              struct{} `cbor:",toarray"`
	Modality, Manufacturer, Window string
	Bits                           int
	BurnedIn                       bool
	Hounsfield, Windowed           bool // as in dicom.Picture, of any frame
	LooksSigned                    bool
}

// with adds what a further frame showed.
func (t traits) with(other traits) traits {
	other.Windowed, other.LooksSigned = t.Windowed || other.Windowed, t.LooksSigned || other.LooksSigned
	return other
}

// kind is the modality, with the two of plain radiography as one.
func (t traits) kind() string {
	switch {
	case t.Modality == "CR" || t.Modality == "DX":
		return "X-ray"
	case t.Modality == "CT" && !t.Hounsfield:
		return "CT with no Hounsfield values"
	case t.Modality == "OT" || t.Modality == "SC":
		return ""
	}
	return t.Modality
}

// A Review gathers the warnings that hold of files whatever their labels. The zero Review is for the default window.
type Review struct {
	Window                       string // as in Options
	files                        int
	kinds                        map[string]int
	unwindowed, signed, burnedIn someFiles
}

// someFiles counts files, and names the first few.
type someFiles struct {
	count int
	names []string
}

func (s *someFiles) add(name string, belongs bool) {
	if !belongs {
		return
	}
	if s.count++; len(s.names) < 5 {
		s.names = append(s.names, name)
	}
}

func (s someFiles) String() string {
	names := strings.Join(s.names, ", ")
	if more := s.count - len(s.names); more > 0 {
		names += fmt.Sprintf(" and %d more", more)
	}
	return fmt.Sprintf("%s (%s)", english.Plural(s.count, "file", ""), names)
}

// Add takes in one frame of a file.
func (r *Review) Add(name string, f Frame) { r.add(name, f.traits) }

func (r *Review) add(name string, t traits) {
	if r.files++; r.kinds == nil {
		r.kinds = map[string]int{}
	}
	if t.kind() != "" {
		r.kinds[t.kind()]++
	}
	r.unwindowed.add(name, !t.Windowed)
	r.signed.add(name, t.LooksSigned)
	r.burnedIn.add(name, t.BurnedIn)
}

// Warnings may name files.
func (r *Review) Warnings() (warnings []string) {
	if len(r.kinds) > 1 {
		var counts []string
		for _, kind := range slices.Sorted(maps.Keys(r.kinds)) {
			counts = append(counts, fmt.Sprintf("%s (%s)", kind, english.Plural(r.kinds[kind], "file", "")))
		}
		warnings = append(warnings, fmt.Sprintf("Mixed modalities: %s. A model is for one kind of image; leave the others out.", strings.Join(counts, ", ")))
	}
	if d, _ := parseWindow(r.Window); d.Window != (dicom.Window{}) && r.unwindowed.count > 0 {
		reach := "It applies to grey DICOM images whose values it covers"
		if d.OnlyCT {
			reach = "It applies to CT in DICOM, where Hounsfield values are known"
		}
		warnings = append(warnings, fmt.Sprintf("The window %s cannot apply to %v. %s, so these are shown as with %s; give the DICOM originals, or use preprocess.window=%[4]s.",
			r.Window, r.unwindowed, reach, DefaultWindow))
	}
	if r.signed.count > 0 {
		warnings = append(warnings, fmt.Sprintf("Signed values under an unsigned header, by their looks: %v. CT is read as signed; in any other image, "+
			"negative values show as white. Set PixelRepresentation to 1, or export them again.", r.signed))
	}
	if r.burnedIn.count > 0 {
		warnings = append(warnings, fmt.Sprintf("Burned-in text, by their headers (BurnedInAnnotation): %v. It can identify a patient, "+
			"and can give the class away; export them without it, or black it out.", r.burnedIn))
	}
	return warnings
}

// headerWarnings come of the files' traits.
func (s survey) headerWarnings(window string) []string {
	review, seen := Review{Window: window}, map[*traits]bool{}
	for _, sample := range s.All.samples {
		if t := sample.frame.traits; !seen[t] {
			seen[t] = true
			review.add(sample.name, *t)
		}
	}
	quoted := func(text string) string { return cmp.Or(strings.Trim(fmt.Sprintf("%q", text), `"`), "none") }
	return append(review.Warnings(),
		s.telling("The modality", func(t *traits) string { return quoted(t.Modality) }),
		s.telling("The manufacturer", func(t *traits) string { return quoted(strings.ToUpper(t.Manufacturer)) }),
		s.telling("The window in the header", func(t *traits) string { return quoted(t.Window) }),
		s.telling("The bit depth", func(t *traits) string { return english.Plural(t.Bits, "bit", "") }),
		s.telling("Burned-in text", func(t *traits) string { return map[bool]string{true: "such text", false: "none"}[t.BurnedIn] }))
}

// telling finds a value of a trait that goes with one class by more than chance. A patient's
// images share their headers, so they count once.
func (s survey) telling(trait string, value func(*traits) string) string {
	type unit struct {
		patient, value string
		file           *traits // for an image with no patient
		class          int
	}
	groups, totals, units := map[string][]int{}, make([]int, len(s.All.classes)), map[unit]bool{}
	for _, sample := range s.All.samples {
		u := unit{patient: sample.patient, value: value(sample.frame.traits), class: sample.label}
		if u.patient == "" {
			u.file = sample.frame.traits
		}
		if units[u] {
			continue
		}
		if units[u] = true; groups[u.value] == nil {
			groups[u.value] = make([]int, len(totals))
		}
		groups[u.value][u.class]++
		totals[u.class]++
	}
	least, warning := 1.0, ""
	for _, name := range slices.Sorted(maps.Keys(groups)) {
		size := sum(groups[name])
		for class, count := range groups[name] {
			share, usual := float64(count)/float64(size), float64(totals[class])/float64(len(units))
			if usual == 1 || share < usual+(1-usual)/3 {
				continue
			}
			chance := distuv.Binomial{N: float64(size), P: usual}.Survival(float64(count-1)) * float64(len(groups))
			// A value that all of one class has, and no other, tells the class however small the data.
			if whole := count == size && count == totals[class]; whole && count >= 2 {
				chance = min(chance, 1e-3)
			}
			if chance < 0.01 && (chance < least || chance == least && name != "none") {
				least, warning = chance, fmt.Sprintf("%s gives a class away: of the %d patients or files with %s, %d are %s, which has %.0f%% of all. "+
					"A model can learn the source of an image instead of the finding; take all classes from the same scanners, and export them alike.",
					trait, size, name, count, s.All.classes[class], 100*usual)
			}
		}
	}
	return warning
}
