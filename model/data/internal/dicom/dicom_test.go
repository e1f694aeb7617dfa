package dicom

import (
	"bytes"
	"errors"
	"image"
	"image/color"
	"io"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

// containers holds the row 1, 2, 770 in each form of file, among things that must not be taken for it.
func containers() map[string][]byte {
	decoy := grey(9, 9).with(attrs{patientID: "another", privateTag: open{{privateTag: sequence{{}}}, {}}})
	a := grey(1, 2, 770).with(attrs{
		privateTag: unknown{decoy}, privateTag + 1: sequence{decoy}, privateTag + 2: open{},
		iconImage: open{decoy.with(attrs{pixelData: encapsulated{nil, {0xfe, 0xff, 0xdd, 0xe0}}})},
	})
	return map[string][]byte{
		"implicit":         build(implicitSyntax, a),
		"explicit":         build(explicitSyntax, a),
		"big endian":       build(bigEndianSyntax, a),
		"deflated":         build(deflatedSyntax, a),
		"no preamble":      build(explicitSyntax, a)[preambleLength+len(magic):],
		"bare implicit":    implicitLE.encode(a),
		"bare explicit":    explicitLE.encode(a),
		"bare big endian":  explicitBE.encode(a),
		"wrong syntax":     wrap(explicitSyntax, implicitLE.encode(a)),
		"rubbish at close": append(build(explicitSyntax, a), "abc"...),
	}
}

func TestContainers(t *testing.T) {
	for name, data := range containers() {
		t.Run(name, func(t *testing.T) {
			f, err := Read(t.Context(), iotest.OneByteReader(bytes.NewReader(data)))
			if err != nil {
				t.Fatal(err)
			}
			equal(t, "samples", stored(t, f), []int64{1, 2, 770})
			equal(t, "patient", f.PatientID, secretID)
		})
	}
}

func TestSniffPassesOverOtherFiles(t *testing.T) {
	for _, head := range []string{
		"", "\x08\x00", "\x89PNG\r\n\x1a\n\x00\x00\x00\rIHDR", "II*\x00\x08\x00\x00\x00", "file,label\n",
		string(baseline(color.Gray{})), string(make([]byte, 512)), "\x08" + string(make([]byte, 511)),
	} {
		if Sniff([]byte(head)) {
			t.Errorf("%.20q was taken for DICOM", head)
		}
	}
}

var cellCases = map[string]struct {
	file attrs
	want []int64
}{
	"bits above":       {grey(0xf001, 0x0fff).with(attrs{bitsStored: 12, highBit: 11}), []int64{1, 4095}},
	"signed 12":        {grey(0x0fff, 0xf7ff, 0x0800).with(attrs{bitsStored: 12, highBit: 11, pixelRepresentation: 1}), []int64{-1, 2047, -2048}},
	"bits below":       {grey(0x001f, 0xffe3).with(attrs{bitsStored: 12, highBit: 15, pixelRepresentation: 1}), []int64{1, -2}},
	"signed 8":         {eightBit(monochrome2, 2, 1, []byte{0x80, 5}).with(attrs{pixelRepresentation: 1}), []int64{-128, 5}},
	"bytes in words":   {eightBit(monochrome2, 3, 1, words{0x0201, 3}), []int64{1, 2, 3}},
	"unsigned 32":      {grey(minus1, minus1).with(attrs{columns: 1, bitsAllocated: 32}), []int64{1<<32 - 1}},
	"signed 32":        {grey(minus1, minus1).with(attrs{columns: 1, bitsAllocated: 32, pixelRepresentation: 1}), []int64{-1}},
	"frames of 3 bits": {eightBit(monochrome2, 3, 1, []byte{0b01_110_001, 1}).with(attrs{bitsAllocated: 1, numberOfFrames: "3"}), []int64{1, 0, 0, 0, 1, 1, 1, 0, 1}},
}

func TestCells(t *testing.T) {
	for name, c := range cellCases {
		for _, syntax := range []string{implicitSyntax, bigEndianSyntax} {
			equal(t, name+" "+syntax, stored(t, read(t, build(syntax, c.file))), c.want)
		}
	}
}

// refusals maps words that an error must hold to a file that earns them.
func refusals() map[string][]byte {
	changed := func(changes attrs) []byte { return build(explicitSyntax, grey(1, 2).with(changes)) }
	coded := func(syntax string, side int, stream []byte) []byte {
		return build(syntax, eightBit(monochrome2, side, side, encapsulated{nil, stream}))
	}
	// header claims 4096×4096 pixels and holds none.
	header := func(process, precision byte) []byte {
		return slices.Concat(startOfImage, segment(process, precision, 16, 0, 16, 0, 1, 1, 0x11, 0), segment(startOfScan, 1, 1, 0, 1, 0, 0))
	}
	nested := attrs{}
	for range maxNesting + 1 {
		nested = attrs{privateTag: open{nested}}
	}
	return map[string][]byte{
		"not a DICOM file": []byte("file,label\n"),
		"JPEG 2000, and GDCM is not installed; run `" + InstallGDCM():                             coded(codedSyntaxes+"90", 1, nil),
		"High-Throughput JPEG 2000 (1.2.840.10008.1.2.4.201), which is not read; export it again": coded(codedSyntaxes+"201", 1, nil),
		"32769×32769 pixels, past":    coded(codedSyntaxes+"90", maxSide+1, nil),
		"JPEG-LS":                     coded(codedSyntaxes+"80", 1, nil),
		"video":                       coded(codedSyntaxes+"102.1", 1, nil),
		"JPIP":                        build(codedSyntaxes+"94", grey(1).with(attrs{pixelData: nil})),
		"unknown transfer syntax":     coded("1.2.840.113619.5.2", 1, nil),
		"not a UID":                   coded(secretID, 1, nil),
		"12-bit JPEG Extended":        coded(baselineSyntax, 4096, header(extendedFrame, 12)),
		"progressive":                 coded(baselineSyntax, 4096, header(0xc2, 8)),
		"4096×4096×1, not 2×2×1":      coded(baselineSyntax, 2, header(baselineFrame, 8)),
		"a JPEG frame is malformed":   coded(baselineSyntax, 4096, header(baselineFrame, 8)),
		"malformed or cut short":      coded(losslessSyntax, 4096, header(losslessFrame, 8)),
		"RLE frame is too short":      coded(rleSyntax, 4096, rle([]byte{0x81, 0})),
		"RLE segment is too short":    coded(rleSyntax, 2, rle([]byte{0xff, 0})),
		"does not have 1 segments":    coded(rleSyntax, 2, rle([]byte{0xfd, 0}, []byte{0xfd, 0})),
		"does not say how":            coded(explicitSyntax, 1, []byte{1, 2}),
		"its pixels are not":          build(rleSyntax, grey(1)),
		"holds fewer than 2 frames":   build(rleSyntax, rleFile.with(attrs{numberOfFrames: "2"})),
		"does not inflate":            wrap(deflatedSyntax, []byte{0xff, 0xff}),
		"floating-point":              changed(attrs{pixelData: nil, floatPixelData: words{0, 0}}),
		"pixel data is missing":       changed(attrs{pixelData: nil, iconImage: sequence{grey(1)}}),
		"pixel data is too short":     changed(attrs{rows: 4096, columns: 4096}),
		"8193×8192 pixels, past":      changed(attrs{rows: 8192, columns: 8193}),
		"32769×1 pixels, past":        changed(attrs{columns: maxSide + 1}),
		"limit of 100000 frames":      changed(attrs{numberOfFrames: "100001"}),
		"over 256 times its size":     changed(attrs{rows: 8192, columns: 8192}),
		"nested past the limit of 64": changed(nested),
		"not a count":                 changed(attrs{numberOfFrames: "-1"}),
		"cell of 12 bits":             changed(attrs{bitsAllocated: 12}),
		"do not fit in 16 bits":       changed(attrs{highBit: 16}),
		"missing or unknown":          changed(attrs{photometric: secretID}),
		"CMYK colour":                 changed(attrs{photometric: "CMYK"}),
		"RGB cannot have 1 samples":   changed(attrs{photometric: rgb}),
		"(0028,1053) is not a number": changed(attrs{rescaleSlope: secretID}),
		"(0028,1050) is not a number": changed(attrs{perFrameGroups: sequence{{frameVOI: sequence{window("NaN", "1")}}}}),
		"slope is 0":                  changed(attrs{rescaleSlope: "0"}),
		"1 of its 2 frames":           changed(attrs{columns: 1, numberOfFrames: "2", perFrameGroups: sequence{{}}}),
		"not match its descriptor":    changed(attrs{voiLUTs: table(0, 16, words{1}, 2)}),
		"palette is missing":          changed(attrs{photometric: paletteColour}),
		"segmented palette":           changed(attrs{photometric: paletteColour, redSegments: words{0, 1, 0}}),
	}
}

// allocated returns the number of bytes that do takes from the heap.
func allocated(do func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	do()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestRefusalsAreNamedAndCheap(t *testing.T) {
	t.Setenv("PATH", "") // no GDCM
	for want, data := range refusals() {
		t.Run(want, func(t *testing.T) {
			var err error
			if n := allocated(func() { err = refused(t, data, want) }); n > 1<<20 {
				t.Errorf("took %d bytes", n)
			}
			equal(t, "holds no image", errors.Is(err, ErrNoImage), false)
		})
	}
}

func TestDeflateBomb(t *testing.T) {
	bomb := build(deflatedSyntax, grey(1).with(attrs{privateTag: make([]byte, freeSize)}))
	if n := allocated(func() { _ = refused(t, bomb, "over 256 times its size") }); n > 1<<20 {
		t.Errorf("took %d bytes", n)
	}
}

func TestLongFileIsRefusedUnread(t *testing.T) {
	start := bytes.NewReader(build(explicitSyntax, grey(1)))
	if _, err := Read(t.Context(), io.NewSectionReader(start, 0, maxBytes+1)); err == nil || !strings.Contains(err.Error(), "limit of 2 GiB") {
		t.Errorf("got %v", err)
	}
}

func TestNoImage(t *testing.T) {
	directory := slices.Concat(explicitLE.encode(attrs{mediaClass: "1.2.840.10008.1.3.10", transferSyntax: explicitSyntax}),
		explicitLE.encode(attrs{0x0004_1220: sequence{{patientID: secretID, iconImage: sequence{grey(1)}}}}))
	for want, data := range map[string][]byte{
		"DICOMDIR":     directory,
		"a report":     build(codedSyntaxes+"90", attrs{sopClass: "1.2.840.10008.5.1.4.1.1.88.22"}),
		"another kind": build(implicitSyntax, attrs{sopClass: "1.3.12.2.1107.5.9.1"}),
	} {
		equal(t, want, errors.Is(refused(t, data, want), ErrNoImage), true)
	}
}

func TestEveryTruncationIsDamage(t *testing.T) {
	for _, data := range [][]byte{containers()["explicit"], containers()["bare implicit"], build(rleSyntax, rleFile)} {
		for length := range len(data) {
			if _, err := Read(t.Context(), bytes.NewReader(data[:length])); err == nil || errors.Is(err, ErrNoImage) {
				t.Fatalf("%d of %d bytes gave %v", length, len(data), err)
			}
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Setenv("PATH", "")
	for _, files := range []map[string][]byte{containers(), refusals()} {
		for _, data := range files {
			f.Add(data)
		}
	}
	for _, c := range greyCases {
		f.Add(build(explicitSyntax, c.file))
	}
	for _, c := range colourCases {
		f.Add(build(implicitSyntax, c.file))
	}
	for _, c := range cellCases {
		f.Add(build(bigEndianSyntax, c.file))
	}
	for _, c := range losslessCases() {
		stream := c.stream()
		f.Add(build(losslessSyntax, c.file(encapsulated{nil, stream[:20], stream[20:], stream}).with(attrs{numberOfFrames: "2"})))
	}
	f.Add(build(rleSyntax, rleFile))
	f.Add(build(baselineSyntax, eightBit(monochrome2, 9, 9, encapsulated{nil, baseline(color.Gray{Y: 77})})))
	f.Add(build(baselineSyntax, eightBit(ybrFull422, 9, 9, encapsulated{nil, baseline(color.White)})))
	f.Fuzz(func(t *testing.T, data []byte) {
		file, err := Read(t.Context(), bytes.NewReader(data))
		if err != nil {
			return
		}
		for _, i := range []int{0, file.Frames - 1} {
			img, err := file.Frame(i, Display{})
			if err == nil && (img.Bounds().Empty() || img.Bounds() != image.Rect(0, 0, file.width, file.height)) {
				t.Errorf("frame %d is %v, in a file of %d×%d", i, img.Bounds(), file.width, file.height)
			}
		}
	})
}
