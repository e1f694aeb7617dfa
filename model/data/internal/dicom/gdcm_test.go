package dicom

import (
	"bytes"
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"testing"
	"time"
)

func needGDCM(t *testing.T) {
	t.Helper()
	if _, err := exec.LookPath("gdcmconv"); err != nil {
		t.Skip("this needs gdcmconv: " + InstallGDCM())
	}
}

// forGDCM writes a file whose attributes have the value representations that GDCM expects: none.
func forGDCM(a attrs) []byte {
	const sopInstance = 0x0008_0018
	return implicitLE.encode(attrs{sopInstance: "1.2.3.44", samplesPerPixel: 1, bitsStored: 16, highBit: 15, pixelRepresentation: 0}.with(a).
		with(attrs{sopClass: a[sopClass].(string) + "\x00"}))
}

func compressed(t *testing.T, option string, file []byte) []byte {
	t.Helper()
	in, out := filepath.Join(t.TempDir(), "in"), filepath.Join(t.TempDir(), "out")
	if err := os.WriteFile(in, file, 0o600); err != nil {
		t.Fatal(err)
	}
	if log, err := exec.Command("gdcmconv", option, in, out).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, log)
	}
	return contents(t, out)
}

func TestGDCMGivesTheUncompressedFilesPicture(t *testing.T) {
	needGDCM(t)
	cells := make([]uint16, 2*64*64)
	for i := range cells {
		cells[i] = uint16(i*i%1999 - 1000)
	}
	slice := grey(cells...).with(window("40", "400")).with(attrs{rows: 128, columns: 64, pixelRepresentation: 1})
	for name, a := range map[string]attrs{
		"CT":          slice.with(attrs{sopClass: ctClass, rescaleIntercept: "-24", rescaleSlope: "2"}),
		"MR":          slice.with(attrs{rescaleIntercept: "-24", rescaleSlope: "2"}),
		"MONOCHROME1": slice.with(attrs{sopClass: storage + "1", photometric: monochrome1}),
		"two frames":  slice.with(attrs{sopClass: storage + "7.3", rows: 64, numberOfFrames: "2"}),
	} {
		for _, option := range []string{"--j2k", "--jpegls"} {
			file := forGDCM(a)
			want, got := read(t, file), read(t, compressed(t, option, file))
			equal(t, name+" "+option, got.Header, want.Header)
			equal(t, name+" "+option+" looks the same", slices.Equal(shown(t, got, Display{}), shown(t, want, Display{})), true)
		}
	}
}

func TestSegmentedPalette(t *testing.T) {
	needGDCM(t)
	// One entry, and then a line through all the others.
	line, descriptor := func(end uint16) words { return words{0, 1, 0, 1, 0xffff, end} }, words{0, 0, 16}
	file := forGDCM(grey(0, 0xffff).with(attrs{
		sopClass: storage + "6.1", photometric: paletteColour,
		redDescriptor: descriptor, redDescriptor + 1: descriptor, redDescriptor + 2: descriptor,
		redSegments: line(0xffff), redSegments + 1: line(0x8080), redSegments + 2: line(0),
	}))
	var colours []float64
	for _, level := range shown(t, read(t, file), Display{}) {
		colours = append(colours, float64(level))
	}
	near(t, "colours", colours, []float64{0, 0, 0, 0xffff, 0x8080, 0}, 1)
}

func TestGDCMNamesADamagedStream(t *testing.T) {
	needGDCM(t)
	cells := make([]uint16, 64*64)
	for i := range cells {
		cells[i] = uint16(i * i % 1999)
	}
	plain := grey(cells...).with(attrs{rows: 64, columns: 64})
	for option, syntax := range map[string]string{"--j2k": "90", "--jpegls": "80"} {
		file := compressed(t, option, forGDCM(plain))
		set, _, _ := parseFile(file, freeSize)
		fragments, _ := findFragments(set.elements[pixelData], 1)
		stream := fragments[0][0]
		for _, damage := range [][]byte{stream[:len(stream)/4*2], make([]byte, 64)} {
			broken := slices.Concat(file[:bytes.LastIndex(file, []byte("\xe0\x7f\x10\x00"))], explicitLE.encode(attrs{pixelData: encapsulated{nil, damage}}))
			equal(t, "its syntax", bytes.Contains(broken, []byte(codedSyntaxes+syntax)), true)
			_ = refused(t, broken, "damaged")
		}
	}
}

// A script stands in for gdcmconv, to see how it is run.
func TestGDCMIsConfined(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("this needs a shell")
	}
	programs, scratch := t.TempDir(), t.TempDir()
	t.Setenv("PATH", programs+":"+os.Getenv("PATH"))
	t.Setenv("TMPDIR", scratch)
	file := build(codedSyntaxes+"90", eightBit(monochrome2, 1, 1, encapsulated{nil, {0, 0}}))
	install := func(script string) {
		if err := os.WriteFile(filepath.Join(programs, "gdcmconv"), []byte("#!/bin/sh\n"+script), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	install(`echo ` + secretID + ` >&2; ls -ld . | grep -q '^drwx------' && exit 7`)
	_ = refused(t, file, "could not decode (exit status 7)")

	install("exec sleep 60")
	defer func(usual time.Duration) { gdcmPatience = usual }(gdcmPatience)
	gdcmPatience = 50 * time.Millisecond
	_ = refused(t, file, "did not decode in 50ms")

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := Read(ctx, bytes.NewReader(file))
	equal(t, "cancelled", errors.Is(err, context.Canceled), true)
	left, _ := os.ReadDir(scratch)
	equal(t, "files left behind", len(left), 0)
}
