package dicom

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"
)

const (
	mediaClass          tag = 0x0002_0002
	transferSyntax      tag = 0x0002_0010
	imageType           tag = 0x0008_0008
	sopClass            tag = 0x0008_0016
	modality            tag = 0x0008_0060
	manufacturer        tag = 0x0008_0070
	seriesDescription   tag = 0x0008_103e
	patientID           tag = 0x0010_0020
	seriesUID           tag = 0x0020_000e
	instanceNumber      tag = 0x0020_0013
	imagePosition       tag = 0x0020_0032
	imageOrientation    tag = 0x0020_0037
	planePosition       tag = 0x0020_9113
	planeOrientation    tag = 0x0020_9116
	samplesPerPixel     tag = 0x0028_0002
	photometric         tag = 0x0028_0004
	planarConfiguration tag = 0x0028_0006
	numberOfFrames      tag = 0x0028_0008
	rows                tag = 0x0028_0010
	columns             tag = 0x0028_0011
	pixelSpacing        tag = 0x0028_0030
	bitsAllocated       tag = 0x0028_0100
	bitsStored          tag = 0x0028_0101
	highBit             tag = 0x0028_0102
	pixelRepresentation tag = 0x0028_0103
	paddingValue        tag = 0x0028_0120
	paddingLimit        tag = 0x0028_0121
	burnedIn            tag = 0x0028_0301
	windowCenter        tag = 0x0028_1050
	windowWidth         tag = 0x0028_1051
	rescaleIntercept    tag = 0x0028_1052
	rescaleSlope        tag = 0x0028_1053
	rescaleType         tag = 0x0028_1054
	windowFunction      tag = 0x0028_1056
	redDescriptor       tag = 0x0028_1101 // green and blue follow
	redData             tag = 0x0028_1201 // likewise
	redSegments         tag = 0x0028_1221
	modalityLUTs        tag = 0x0028_3000
	lutDescriptor       tag = 0x0028_3002
	lutData             tag = 0x0028_3006
	voiLUTs             tag = 0x0028_3010
	pixelMeasures       tag = 0x0028_9110
	frameVOI            tag = 0x0028_9132
	frameRescale        tag = 0x0028_9145
	presentationShape   tag = 0x2050_0020
	sharedGroups        tag = 0x5200_9229
	perFrameGroups      tag = 0x5200_9230
	floatPixelData      tag = 0x7fe0_0008
	doublePixelData     tag = 0x7fe0_0009
	pixelData           tag = 0x7fe0_0010
)

func (t tag) String() string { return fmt.Sprintf("(%04X,%04X)", t.group(), uint16(t)) }

// wanted keeps a dataset small, however many elements its file has.
func (t tag) wanted() bool {
	switch t {
	case mediaClass, transferSyntax, sopClass, sopInstance, patientID,
		imageType, modality, manufacturer, seriesDescription, burnedIn, rescaleType,
		seriesUID, instanceNumber, imagePosition, imageOrientation, pixelSpacing, planePosition, planeOrientation, pixelMeasures,
		samplesPerPixel, photometric, planarConfiguration, numberOfFrames, rows, columns,
		bitsAllocated, bitsStored, highBit, pixelRepresentation, paddingValue, paddingLimit,
		windowCenter, windowWidth, rescaleIntercept, rescaleSlope, windowFunction,
		redDescriptor, redDescriptor + 1, redDescriptor + 2, redData, redData + 1, redData + 2, redSegments,
		modalityLUTs, lutDescriptor, lutData, voiLUTs, frameVOI, frameRescale, presentationShape,
		sharedGroups, perFrameGroups, floatPixelData, doublePixelData, pixelData:
		return true
	}
	_, forCapture := inherited[t]
	return forCapture
}

// A dataset holds the attributes of one level of a file, so an icon's never mix with the image's.
// An empty attribute counts as absent. The first fault found in it, or below it, stays in err.
type dataset struct {
	elements map[tag]element
	class    string // the SOP class, at the top level
	parent   *dataset
	err      error
}

// dataset reads to the end or through the pixel data, after which there is at most padding.
func (r reader) dataset() *dataset {
	return r.collect(func() bool { return len(r.data) > 0 })
}

func (r *reader) collect(more func() bool) *dataset {
	set := &dataset{elements: map[tag]element{}}
	for e := (element{}); set.err == nil && e.tag != pixelData && more(); {
		if e, set.err = r.next(); e.tag.wanted() && len(e.data) > 0 {
			set.elements[e.tag] = e
		}
	}
	return set
}

func (d *dataset) fail(err error) {
	for ; d != nil; d = d.parent {
		d.err = cmp.Or(d.err, err)
	}
}

func (d *dataset) has(t tag) bool {
	_, ok := d.elements[t]
	return ok
}

func (d *dataset) text(t tag) string {
	return string(bytes.Trim(d.elements[t].data, " \t\r\n\x00"))
}

// code returns a coded string, which not every writer keeps in capitals.
func (d *dataset) code(t tag) string { return strings.ToUpper(d.text(t)) }

// short returns a 16-bit binary attribute.
func (d *dataset) short(t tag, absent int) int {
	e, ok := d.elements[t]
	if !ok {
		return absent
	}
	if len(e.data) < 2 {
		d.fail(damaged("attribute %v is too short", t))
		return absent
	}
	return int(e.order().Uint16(e.data))
}

// number returns the first value of a decimal attribute, bounded so that arithmetic on it stays finite.
func (d *dataset) number(t tag, absent float64) float64 {
	first, _, _ := bytes.Cut(d.elements[t].data, []byte{'\\'})
	if first = bytes.Trim(first, " \x00"); len(first) == 0 {
		return absent
	}
	n, err := strconv.ParseFloat(string(first), 64)
	if err != nil || math.IsNaN(n) || math.Abs(n) > math.MaxFloat32 {
		d.fail(damaged("attribute %v is not a number", t))
		return absent
	}
	return n
}

// first returns a sequence's first item, which is empty if there is none.
func (d *dataset) first(t tag) *dataset {
	items, err := d.elements[t].items(1)
	child := &dataset{}
	if len(items) > 0 {
		child = items[0].dataset()
	}
	child.parent = d
	d.fail(cmp.Or(err, child.err))
	return child
}
