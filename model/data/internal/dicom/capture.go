package dicom

import (
	"crypto/rand"
	"errors"
	"image"
	"io"
	"maps"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"
)

// This file writes a picture as a Secondary Capture Image (PS3.3 A.8.1).

const (
	captureClass = storage + "7"
	// implementationUID is a UUID's, which needs no registered root (PS3.5 B.2).
	implementationUID = "2.25.286743948275646906213769695328514765651"
	// Series of results are numbered high, so that viewers list them after the scanner's.
	firstCaptureSeries = 9001

	sopInstance tag = 0x0008_0018
	studyUID    tag = 0x0020_000d
)

// inherited is what a capture copies from its source. A PACS files an image by these, and may refuse one that disagrees with its study.
var inherited = map[tag]struct {
	vr       string
	required bool // even if empty
}{
	0x0008_0005: {"CS", false}, // Specific Character Set
	0x0008_0020: {"DA", true},  // Study Date
	0x0008_0030: {"TM", true},  // Study Time
	0x0008_0050: {"SH", true},  // Accession Number
	0x0008_0090: {"PN", true},  // Referring Physician's Name
	0x0008_1030: {"LO", false}, // Study Description
	0x0010_0010: {"PN", true},  // Patient's Name
	patientID:   {"LO", true},
	0x0010_0021: {"LO", false}, // Issuer of Patient ID
	0x0010_0030: {"DA", true},  // Patient's Birth Date
	0x0010_0040: {"CS", true},  // Patient's Sex
	studyUID:    {"UI", true},
	0x0020_0010: {"SH", true}, // Study ID
	0x0020_0060: {"CS", true}, // Laterality
	burnedIn:    {"CS", false},
	0x0028_2110: {"CS", false}, // Lossy Image Compression
}

// A Source is the image that a capture is made from.
type Source struct {
	class, instance, series string
	inherited               attributes
}

// ReadSource keeps what names a file's patient and study.
func ReadSource(r io.Reader) (Source, error) {
	data, err := load(r)
	if err != nil {
		return Source{}, err
	}
	set, _, err := parseFile(data, max(freeSize, maxRatio*int64(len(data))))
	if set == nil || set.err != nil { // its pixels may be in any syntax
		return Source{}, err
	}
	if set.text(studyUID) == "" {
		return Source{}, errors.New("a DICOM file with no Study Instance UID")
	}
	s := Source{set.class, set.text(sopInstance), set.text(seriesUID), attributes{}}
	for t, rule := range inherited {
		value := strings.TrimRight(string(set.elements[t].data), " \x00")
		if len(value) > maxShortValue {
			return Source{}, damaged("attribute %v is too long", t)
		}
		if separator := map[string]string{"DA": ".", "TM": ":"}[rule.vr]; separator != "" { // of the standard's forerunner, ACR-NEMA
			value = strings.ReplaceAll(value, separator, "")
		}
		if value != "" || rule.required {
			s.inherited.text(t, rule.vr, value)
		}
	}
	return s, nil
}

// A Capture is a picture that was made from a source.
type Capture struct {
	Source
	// Frame counts from 1, or is 0 for all of the source. It is negative for a picture that lies across the source's series.
	Frame   int
	Picture *image.RGBA // opaque, and under 65,536 pixels a side
	// Description names the series in up to 64 characters, and Comment says what the picture does.
	Description, Comment string
}

// A Recorder gives each series of sources a new series in the same study. Its zero value is ready.
type Recorder struct {
	series  map[[3]string]*captureSeries
	inStudy map[string]int
}

type captureSeries struct {
	uid            string
	began          time.Time
	number, images int
}

func (r *Recorder) seriesFor(s Source) *captureSeries {
	if r.series == nil {
		r.series, r.inStudy = map[[3]string]*captureSeries{}, map[string]int{}
	}
	study := string(s.inherited[studyUID].value)
	key := [3]string{string(s.inherited[patientID].value), study, s.series} // an anonymiser may give all patients one UID
	if r.series[key] == nil {
		r.series[key] = &captureSeries{uid: newUID(), began: time.Now(), number: firstCaptureSeries + r.inStudy[study]}
		r.inStudy[study]++
	}
	return r.series[key]
}

// Write gives the capture a new instance in its series.
func (r *Recorder) Write(w io.Writer, c Capture) error {
	const date, clock = "20060102", "150405"
	series, instance, now, a := r.seriesFor(c.Source), newUID(), time.Now(), maps.Clone(c.inherited)
	series.images++
	a.text(imageType, "CS", `DERIVED\SECONDARY\SCREEN CAPTURE`) // by which notAnImage keeps it out of training
	a.text(sopClass, "UI", captureClass)
	a.text(sopInstance, "UI", instance)
	a.text(0x0008_0021, "DA", series.began.Format(date))  // Series Date
	a.text(0x0008_0023, "DA", now.Format(date))           // Content Date
	a.text(0x0008_0031, "TM", series.began.Format(clock)) // Series Time
	a.text(0x0008_0033, "TM", now.Format(clock))          // Content Time
	a.text(modality, "CS", "OT")
	a.text(0x0008_0064, "CS", "WSD") // Conversion Type: a workstation
	a.text(manufacturer, "LO", "Consilium")
	a.text(seriesDescription, "LO", c.Description)
	a.text(seriesUID, "UI", series.uid)
	a.text(0x0020_0011, "IS", strconv.Itoa(series.number)) // Series Number
	a.text(instanceNumber, "IS", strconv.Itoa(series.images))
	a.text(0x0020_0020, "CS", "")               // Patient Orientation
	a.text(0x0020_4000, "LT", ascii(c.Comment)) // Image Comments
	c.refer(a)
	a.pixels(c.Picture)
	return a.writeFile(w, instance)
}

// multiFrameClasses are those whose frames a reference may name. Some writers put several in a file of another class.
var multiFrameClasses = []string{
	"2.1", "2.2", "3.1", "4.1", "4.3", "4.4", "6.2", "7.1", "7.2", "7.3", "7.4", "12.1", "12.1.1", "12.2", "12.2.1", "13.1.1", "13.1.3", "20", "77.1.5.4", "77.1.6", "128.1", "130",
}

// refer adds the Source Image Sequence.
func (c Capture) refer(a attributes) {
	const maxUID = 64
	if c.Frame < 0 || c.class == "" || c.instance == "" || max(len(c.class), len(c.instance)) > maxUID {
		return
	}
	reference := attributes{}
	reference.text(0x0008_1150, "UI", c.class)
	reference.text(0x0008_1155, "UI", c.instance)
	if c.Frame > 0 && slices.Contains(multiFrameClasses, strings.TrimPrefix(c.class, storage)) {
		reference.text(0x0008_1160, "IS", strconv.Itoa(c.Frame))
	}
	a.sequence(0x0008_2112, reference)
}

// ascii escapes other letters, since the character set is the source's. It keeps to the length of a long text.
func ascii(text string) string {
	const maxLongText = 10240
	quoted := strconv.QuoteToASCII(text)
	return quoted[1:min(len(quoted)-1, maxLongText)]
}

// newUID is a random UUID, as a number.
func newUID() string {
	var uuid [16]byte
	_, _ = rand.Read(uuid[:]) // it never fails
	uuid[6], uuid[8] = uuid[6]&0x0f|0x40, uuid[8]&0x3f|0x80
	return "2.25." + new(big.Int).SetBytes(uuid[:]).String()
}
