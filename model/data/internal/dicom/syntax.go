package dicom

import (
	"regexp"
	"strconv"
	"strings"
)

// A codec is the way in which a file's frames are stored.
type codec int

const (
	uncompressed codec = iota
	runLength
	anyJPEG // the stream itself says whether it is baseline or lossless
)

const (
	implicitSyntax  = "1.2.840.10008.1.2"
	explicitSyntax  = implicitSyntax + ".1"
	deflatedSyntax  = implicitSyntax + ".1.99"
	bigEndianSyntax = implicitSyntax + ".2"
	rleSyntax       = implicitSyntax + ".5"
	codedSyntaxes   = implicitSyntax + ".4."
	baselineSyntax  = codedSyntaxes + "50"
	extendedSyntax  = codedSyntaxes + "51"
	losslessSyntax  = codedSyntaxes + "57"
	firstOrderJPEG  = codedSyntaxes + "70"

	askForRaw = "export it again uncompressed (Explicit VR Little Endian)"
)

var wellFormedUID = regexp.MustCompile(`^[12](\.[0-9]{1,12}){3,15}$`)

// codecOf returns the codec of a transfer syntax, or an error that names one that is not read.
func codecOf(uid string, set *dataset) (codec, error) {
	switch uid {
	case "", implicitSyntax, explicitSyntax, deflatedSyntax, bigEndianSyntax:
		return uncompressed, nil
	case rleSyntax:
		return runLength, nil
	case baselineSyntax, losslessSyntax, firstOrderJPEG:
		return anyJPEG, nil
	case extendedSyntax:
		if set.short(bitsStored, 8) <= 8 {
			return anyJPEG, nil
		}
	}
	if !wellFormedUID.MatchString(uid) {
		return 0, damaged("its transfer syntax is not a UID")
	}
	name, nextStep := describeSyntax(uid)
	if nextStep == "" {
		return 0, foreign(name)
	}
	return 0, unread(name+" ("+uid+")", nextStep)
}

// describeSyntax gives no next step for what GDCM decodes.
func describeSyntax(uid string) (name, nextStep string) {
	number, _, _ := strings.Cut(strings.TrimPrefix(uid, codedSyntaxes), ".")
	n, _ := strconv.Atoi(number) // 1 or 2 for a UID of another family
	switch {
	case n == 51:
		return "12-bit JPEG Extended", ""
	case n >= 52 && n <= 66:
		return "a retired JPEG process", ""
	case n == 80 || n == 81:
		return "JPEG-LS", ""
	case n >= 90 && n <= 93:
		return "JPEG 2000", ""
	case n == 94 || n == 95 || n == 204 || n == 205:
		return "a JPIP link in place of pixels", askForRaw
	case n >= 100 && n <= 108:
		return "MPEG, H.264 or HEVC video", "make images of it with `gdcmraw -i IN.dcm -o VIDEO` and `ffmpeg -i VIDEO %05d.png`"
	case n >= 110 && n <= 112:
		return "JPEG XL", askForRaw
	case n >= 201 && n <= 203:
		return "High-Throughput JPEG 2000", askForRaw
	}
	return "an unknown transfer syntax", convert
}
