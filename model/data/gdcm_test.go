package data

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"consilium/model/data/internal/dicom"
)

// jpeg2000 returns a CT slice as GDCM compresses it.
func jpeg2000(t testing.TB, slice plane) []byte {
	t.Helper()
	if _, err := exec.LookPath("gdcmconv"); err != nil {
		t.Skip("this needs gdcmconv: " + dicom.InstallGDCM())
	}
	in, out := filepath.Join(t.TempDir(), "in"), filepath.Join(t.TempDir(), "out")
	if err := os.WriteFile(in, slice.ct().encode(), 0o600); err != nil {
		t.Fatal(err)
	}
	if log, err := exec.Command("gdcmconv", "--j2k", in, out).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, log)
	}
	return must(os.ReadFile(out))
}

func TestJPEG2000IsDecodedOnce(t *testing.T) {
	scans := []plane{anatomy(32, 1), anatomy(32, 2), make(plane, 32*32)}
	files := tree{}
	for i, slice := range scans {
		files[fmt.Sprint("a/", i)] = jpeg2000(t, slice)
	}
	root, o := files.write(t), Options{Size: 32, Channels: 1, Cache: t.TempDir()}
	for _, start := range []string{"the first start", "a start with no GDCM to run"} {
		src := open(t, root, o)
		equal(t, start, names(src.All), []string{"a/0", "a/1"})
		equal(t, start, src.Skipped, []Skipped{{filepath.Join(root, "a/2"), "a blank image"}})
		equal(t, start, values(src.All, 1), input(shownAs(t, scans[1].ct().encode(), ""), 32, 1))
		t.Setenv("PATH", "")
	}
	advice := "3 compressed DICOM files need GDCM, which is not installed; run `" + dicom.InstallGDCM()
	refused(t, root, Options{}, advice)
	says(t, open(t, files.with("b", 9).write(t), Options{Size: 8}), "Left out", advice)
}
