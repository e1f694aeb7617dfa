package dicom

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// A Header is what a file says of how it was made. Apart from PatientID, it identifies no one.
type Header struct {
	PatientID    string // trimmed; empty if the file has none
	Modality     string // such as CT; empty if unknown
	Manufacturer string
	Window       string // the first frame's, as CENTRE/WIDTH or "a VOI table"; empty if it has none
	Bits         int    // stored, in a sample
	BurnedIn     bool   // the file says that its pixels hold identifying text
}

const storage = "1.2.840.10008.5.1.4.1.1."

// family returns the first number of a storage class, such as 2 for the CT classes.
func family(class string) string {
	rest, isStorage := strings.CutPrefix(class, storage)
	if !isStorage {
		return ""
	}
	number, _, _ := strings.Cut(rest, ".")
	return number
}

var modalityOfFamily = map[string]string{"2": "CT", "3": "US", "4": "MR", "6": "US", "20": "NM", "128": "PT", "130": "PT"}

func readHeader(set *dataset, l layout) Header {
	short := func(text string) string { return strings.ToValidUTF8(text[:min(len(text), 64)], "?") }
	return Header{
		PatientID:    set.text(patientID),
		Modality:     cmp.Or(modalityOfFamily[family(set.class)], short(set.code(modality))),
		Manufacturer: short(set.text(manufacturer)),
		Bits:         l.stored,
		BurnedIn:     set.code(burnedIn) == "YES",
	}
}

// Scanners mark an MR localiser only by the name of its series.
var mrLocaliser = regexp.MustCompile(`(^|[^A-Z])(LOCALI[SZ]ER|(AAHEAD_|AA)?SCOUT|SURVEY|(3|THREE)[ -]?PL(ANE)? LOC)([^A-Z]|$)`)

// notAnImage names an object that has pixels and is no diagnostic image.
func notAnImage(set *dataset) error {
	types := strings.Split(strings.ReplaceAll(set.code(imageType), "_", " "), `\`)
	typed := func(names ...string) bool {
		return slices.ContainsFunc(types, func(value string) bool { return slices.Contains(names, strings.TrimSpace(value)) })
	}
	var kind string
	switch said := set.code(modality); {
	case family(set.class) == "66" || said == "SEG":
		kind = "a segmentation"
	case set.class == storage+"481.2" || said == "RTDOSE":
		kind = "a dose grid"
	case typed("LOCALIZER", "LOCALISER", "SCOUT", "TOPOGRAM"), said == "MR" && mrLocaliser.MatchString(set.code(seriesDescription)):
		kind = "a localiser"
	case typed("SCREEN SAVE", "SCREENSAVE", "SCREENSHOT", "SCREEN CAPTURE", "VXTL STATE"):
		kind = "a screen save"
	case typed("DOSE INFO", "DOSE REPORT", "CT SOM5 PROT"):
		kind = "a screen save of the dose report"
	case slices.Contains([]string{"DOC", "SR", "KO", "PR", "REG", "ECG", "RTPLAN", "RTSTRUCT"}, said):
		kind = "a document of modality " + said
	default:
		return nil
	}
	return fmt.Errorf("%s, which is %w", kind, notDiagnostic{})
}

type notDiagnostic struct{}

func (notDiagnostic) Error() string        { return "no diagnostic image" }
func (notDiagnostic) Is(target error) bool { return target == ErrNoImage }

// inHounsfieldUnits is false for a picture of a CT slice, and for a spectral scanner's maps of other quantities.
func inHounsfieldUnits(set *dataset, h Header) bool {
	rescale := set.first(sharedGroups).first(frameRescale)
	units := cmp.Or(set.code(rescaleType), rescale.code(rescaleType))
	if h.Modality != "CT" || units != "" && units != "US" && !strings.HasPrefix(units, "HU") && !strings.HasPrefix(units, "HOUNSFIELD") {
		return false
	}
	rescaled := set.number(rescaleIntercept, 0) != 0 || rescale.number(rescaleIntercept, 0) != 0
	return rescaled || h.Bits > 8 && (family(set.class) != "7" || set.has(rescaleIntercept) || set.short(pixelRepresentation, 0) == 1)
}
