package data

import (
	"encoding/binary"
	"image"
	"maps"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"consilium/model/data/internal/volume"
)

const realVolumes = "../../../shared/data/volumes"

func casesIn(t *testing.T, paths ...string) []Case {
	t.Helper()
	files, _, err := Files(t.Context(), paths, "")
	check(t, err)
	cases, err := (&Inputs{Files: files}).Cases(t.Context())
	check(t, err)
	return cases
}

// greysOf gives a case's slices by their numbers.
func greysOf(t *testing.T, c Case) map[int]string {
	t.Helper()
	greys := map[int]string{}
	check(t, c.Slices(t.Context(), Options{}, func(s Slice) { greys[s.Number] = string(s.Image.(*image.Gray).Pix) }))
	return greys
}

// sameValues takes padding to be the lowest value.
func sameValues(t *testing.T, v volume.Volume, path string) {
	t.Helper()
	raw := must(os.ReadFile(path))
	want := make([]float32, len(raw)/4)
	must(binary.Decode(raw, binary.LittleEndian, want))
	var got []float32
	check(t, v.Planes(func(values []float32) error { got = append(got, values...); return nil }))
	lowest := slices.Min(want)
	if !slices.EqualFunc(got, want, func(a, b float32) bool { return a == b || math.IsNaN(float64(a)) && b == lowest }) {
		t.Errorf("%s: the %d values differ from the %d wanted", filepath.Base(path), len(got), len(want))
	}
}

func TestRealVolumesAgainstNibabelAndPydicom(t *testing.T) {
	brains := must(filepath.Glob(realVolumes + "/hippocampus/*.nii.gz"))
	if brains == nil || exec.Command("python3", "-c", "import nibabel, pydicom").Run() != nil {
		t.Skip("this needs the real volumes, and python3 with nibabel and pydicom")
	}
	dir := t.TempDir()
	if log, err := exec.Command("python3", "testdata/volumes.py", realVolumes, dir).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, log)
	}
	for _, path := range brains {
		v, _, err := openNIfTI(t.Context(), path)
		check(t, err)
		sameValues(t, v, filepath.Join(dir, filepath.Base(path)+".values"))
	}
	head := must(openSeries(t.Context(), casesIn(t, realVolumes+"/head-ct")[0].scans[0]))
	sameValues(t, head.Volume, filepath.Join(dir, "head-ct.values"))
	var order []string
	for _, p := range head.planes {
		order = append(order, filepath.Base(p.path))
	}
	equal(t, "order", order, strings.Fields(string(must(os.ReadFile(filepath.Join(dir, "head-ct.order"))))))

	for name, count := range map[string]int{"ct": 28, "mr": 35} {
		cases := casesIn(t, filepath.Join(dir, name))
		series := greysOf(t, cases[0])
		equal(t, name, []int{len(cases), len(series)}, []int{3, count})
		for _, c := range cases[1:] {
			if !maps.Equal(greysOf(t, c), series) {
				t.Errorf("%s has other slices than its series", c.Name)
			}
		}
	}
}
