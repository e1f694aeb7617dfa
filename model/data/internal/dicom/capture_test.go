package dicom

import (
	"bytes"
	"errors"
	"image"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// oddPicture has an odd number of bytes, and its bytes count up.
func oddPicture() *image.RGBA {
	picture := image.NewRGBA(image.Rect(0, 0, 5, 3))
	for i := range 45 {
		picture.Pix[i/3*4+i%3] = byte(i)
	}
	return picture
}

func sourceFile(patient, series string) []byte {
	a := attributes{}
	a.text(0x0008_0005, "CS", "ISO_IR 100")
	a.text(0x0008_0020, "DA", "1997.04.24")
	a.text(0x0010_0010, "PN", "M\xfcller^Test")
	a.text(sopInstance, "UI", "1.2.3.4.5")
	a.text(patientID, "LO", patient)
	a.text(studyUID, "UI", "1.2.3")
	a.text(seriesUID, "UI", series)
	a.pixels(oddPicture())
	var file bytes.Buffer
	_ = a.writeFile(&file, "1.2.3.4.5")
	return file.Bytes()
}

func capture(t *testing.T, r *Recorder, file []byte) ([]byte, error) {
	source, err := ReadSource(bytes.NewReader(file))
	if err != nil {
		return nil, err
	}
	var out bytes.Buffer
	if err := r.Write(&out, Capture{source, 1, oddPicture(), "Heat map", "bénin\x1b, probability 0.9"}); err != nil {
		t.Fatal(err)
	}
	return out.Bytes(), nil
}

func TestCapturesShareASeriesOnlyIfTheirSourcesDo(t *testing.T) {
	var r Recorder
	var got []*dataset
	for _, from := range [][2]string{{"a", "1.1"}, {"a", "1.2"}, {"b", "1.1"}, {"a", "1.1"}} {
		file, _ := capture(t, &r, sourceFile(from[0], from[1]))
		set, _, err := parseFile(file, freeSize)
		if err != nil || set.text(patientID) != from[0] || set.text(0x0010_0010) != "M\xfcller^Test" || set.text(0x0008_0020) != "19970424" {
			t.Fatalf("the capture has lost its patient or its date: %v", err)
		}
		if _, err := Read(t.Context(), bytes.NewReader(file)); !errors.Is(err, ErrNoImage) {
			t.Errorf("a capture could be trained on: %v", err)
		}
		got = append(got, set)
	}
	for i, same := range []bool{true, false, false, true} {
		if (got[i].text(seriesUID) == got[0].text(seriesUID)) != same {
			t.Errorf("capture %d is in the wrong series", i)
		}
	}
	if got[3].text(instanceNumber) != "2" || got[3].text(sopInstance) == got[0].text(sopInstance) {
		t.Error("the second of a series is not a new instance")
	}
}

const checkCaptures = `
import glob, sys, pydicom
for path in glob.glob(sys.argv[1] + "/*.capture"):
    made, source = pydicom.dcmread(path), pydicom.dcmread(path.removesuffix(".capture"), force=True)
    assert made.SOPClassUID == pydicom.uid.SecondaryCaptureImageStorage and made.SOPInstanceUID.is_valid, path
    assert made.pixel_array.shape == (3, 5, 3) and made.pixel_array.ravel().tolist() == list(range(45)), path
    assert made.SeriesInstanceUID != source.get("SeriesInstanceUID"), path
    for key in "StudyInstanceUID", "PatientID", "PatientName", "AccessionNumber", "PatientSex":
        assert str(made.get(key) or "") == str(source.get(key) or ""), (path, key)
    assert made.SourceImageSequence[0].ReferencedSOPInstanceUID == source.SOPInstanceUID, path
`

func TestCapturesOfRealFilesPassPydicomAndDciodvfy(t *testing.T) {
	files, _ := filepath.Glob("../../../../../shared/data/dicom/*")
	if _, err := exec.LookPath("dciodvfy"); err != nil || files == nil || exec.Command("python3", "-c", "import pydicom, numpy").Run() != nil {
		t.Skip("this test needs ../shared/data/dicom, dciodvfy, and python3 with pydicom")
	}
	dir, count := t.TempDir(), 0
	for _, path := range files {
		source, _ := os.ReadFile(path)
		made, err := capture(t, new(Recorder), source)
		if err != nil {
			continue
		}
		path, count = filepath.Join(dir, filepath.Base(path)), count+1
		if err := errors.Join(os.WriteFile(path, source, 0o600), os.WriteFile(path+".capture", made, 0o600)); err != nil {
			t.Fatal(err)
		}
		if said, _ := exec.Command("dciodvfy", path+".capture").CombinedOutput(); strings.Contains(string(said), "Error") || !strings.Contains(string(said), "SCImage") {
			t.Errorf("%s:\n%s", path, said)
		}
	}
	if said, err := exec.Command("python3", "-c", checkCaptures, dir).CombinedOutput(); err != nil || count < 40 {
		t.Errorf("%d captures: %v\n%s", count, err, said)
	}
	t.Logf("%d captures", count)
}

func FuzzCapture(f *testing.F) {
	f.Add(sourceFile("a", "1.1"))
	f.Fuzz(func(t *testing.T, file []byte) {
		if made, err := capture(t, new(Recorder), file); err == nil {
			if _, err := ReadSource(bytes.NewReader(made)); err != nil {
				t.Errorf("the capture cannot be read: %v", err)
			}
		}
	})
}
