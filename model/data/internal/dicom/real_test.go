package dicom

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

var samplesWithNoImage = map[string]string{
	"ExplVR_BigEndNoMeta.dcm": "no image (a radiotherapy",
	"ExplVR_LitEndNoMeta.dcm": "no image (a radiotherapy",
	"reportsi.dcm":            "no image (a report",
	"rtplan.dcm":              "no image (a radiotherapy",
	"rtstruct.dcm":            "no image (a radiotherapy",
	"test-SR.dcm":             "no image (a report",
	"waveform_ecg.dcm":        "no image (a waveform",
	"LICENSE":                 "not a DICOM file",
}

var samplesForGDCM = map[string]string{
	"693_J2KI.dcm":                  "JPEG 2000",
	"GDCMJ2K_TextGBR.dcm":           "JPEG 2000",
	"JPEG-lossy.dcm":                "12-bit JPEG Extended",
	"JPEG2000.dcm":                  "JPEG 2000",
	"JPEGLSNearLossless_08.dcm":     "JPEG-LS",
	"JPEGLSNearLossless_16.dcm":     "JPEG-LS",
	"JPGExtended.dcm":               "12-bit JPEG Extended",
	"MR_small_jp2klossless.dcm":     "JPEG 2000",
	"MR_small_jpeg_ls_lossless.dcm": "JPEG-LS",
	"SC_rgb_gdcm_KY.dcm":            "JPEG 2000",
	"SC_rgb_jls_lossy_line.dcm":     "JPEG-LS",
	"SC_rgb_jls_lossy_sample.dcm":   "JPEG-LS",
	"examples_jpeg2k.dcm":           "JPEG 2000",
}

func realFiles(t *testing.T) (readable, others []string) {
	files, _ := filepath.Glob("../../../../../shared/data/dicom/*") // the pattern is sound
	if files == nil {
		t.Skip("the real DICOM files are not on this machine")
	}
	for _, file := range files {
		if _, refused := samplesWithNoImage[filepath.Base(file)]; refused {
			others = append(others, file)
		} else {
			readable = append(readable, file)
		}
	}
	return readable, others
}

func contents(t *testing.T, path string) []byte {
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestOtherRealFilesAreRefusedByName(t *testing.T) {
	_, others := realFiles(t)
	equal(t, "files", len(others), len(samplesWithNoImage))
	for _, file := range others {
		want := samplesWithNoImage[filepath.Base(file)]
		equal(t, file+" holds no image", errors.Is(refused(t, contents(t, file), want), ErrNoImage), strings.HasPrefix(want, "no image"))
	}
}

func TestRealFilesWithoutGDCM(t *testing.T) {
	readable, _ := realFiles(t)
	t.Setenv("PATH", "")
	for _, file := range readable {
		name, data := filepath.Base(file), contents(t, file)
		switch {
		case samplesForGDCM[name] != "":
			err := refused(t, data, samplesForGDCM[name]+", and GDCM is not installed; run `"+InstallGDCM())
			equal(t, name+" needs GDCM", errors.Is(err, ErrNeedsGDCM), true)
		case strings.HasPrefix(name, "rtdose"):
			_ = refused(t, data, "a dose grid")
		case strings.HasPrefix(name, "liver"):
			_ = refused(t, data, "a segmentation")
		default:
			if _, err := Read(t.Context(), bytes.NewReader(data)); err != nil {
				t.Errorf("%s: %v", name, err)
			}
		}
	}
}

func TestRealFilesGivePydicomsPixels(t *testing.T) {
	readable, _ := realFiles(t)
	if exec.Command("python3", "-c", "import numpy, PIL, pydicom.pixels, libjpeg, openjpeg").Run() != nil {
		t.Skip("this needs python3 with numpy, pillow, pydicom 3, pylibjpeg-libjpeg and pylibjpeg-openjpeg")
	}
	needGDCM(t)
	out := t.TempDir()
	// pydicom's decoders refuse the malformed scan header of JPEG-lossy.dcm, which is mended in JPGExtended.dcm.
	const malformed, mended = "JPEG-lossy.dcm", "JPGExtended.dcm"
	sound := slices.DeleteFunc(slices.Clone(readable), func(file string) bool { return filepath.Base(file) == malformed })
	if log, err := exec.Command("python3", append([]string{"testdata/reference.py", out}, sound...)...).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, log)
	}
	for _, file := range readable {
		data, reference := contents(t, file), filepath.Join(out, strings.Replace(filepath.Base(file), malformed, mended, 1))
		f, tolerance := read(t, data), 0.5
		lossy := f.codec == anyJPEG && strings.Contains(string(data), baselineSyntax)
		allowed := 0.0
		if strings.Contains(string(data), extendedSyntax) {
			allowed = 1 // of 4,095: inverse cosine transforms round differently
		}
		if lossy {
			tolerance = 3.001
		} else if gap := widestGap(stored(t, f), contents(t, reference+".stored"), 1); gap > allowed {
			t.Errorf("%s: a stored sample is off by %g", file, gap)
		}
		levels, err := os.ReadFile(reference + ".shown")
		if err != nil && !lossy {
			continue // pydicom leaves open how an image with no window is shown
		}
		gap := 255 * widestGap(shown(t, f, Display{AsFile: true}), levels, 0xffff)
		if t.Logf("%s: lossy %v, within %.2f levels of 255", filepath.Base(file), lossy, gap); gap > tolerance {
			t.Errorf("%s: a pixel is off by %g levels of 255", file, gap)
		}
	}
}

func widestGap[T int64 | uint16](got []T, want []byte, unit float64) (gap float64) {
	if len(want) != 8*len(got) {
		return math.Inf(1)
	}
	for i, v := range got {
		gap = max(gap, math.Abs(float64(v)/unit-math.Float64frombits(binary.LittleEndian.Uint64(want[8*i:]))))
	}
	return gap
}
