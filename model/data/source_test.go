package data

import (
	"fmt"
	"image"
	"path"
	"strings"
	"testing"
)

var byPatient = Options{Size: 8, Arrangement: Arrangement{Layout: "patient/class"}}

func patients(count int) tree {
	files := tree{}
	for patient := range count {
		files.with(fmt.Sprintf("p%d/a", patient), 2).with(fmt.Sprintf("p%d/b", patient), 1)
	}
	return files
}

// sides fails if two images with one unit lie on two sides.
func sides(t *testing.T, src *Source, unit func(name string) string) map[string]int {
	t.Helper()
	found := map[string]int{}
	for side, set := range []*Set{src.Train, src.Validation, src.Test} {
		for _, name := range names(set) {
			if earlier, seen := found[unit(name)]; seen && earlier != side {
				t.Errorf("%s is parted from the rest of %s", name, unit(name))
			}
			found[unit(name)] = side
		}
	}
	return found
}

func topFolder(name string) string { return strings.Split(name, "/")[0] }

func TestNewImagesMoveNoPatient(t *testing.T) {
	src := open(t, patients(100).write(t), byPatient)
	if v, n := src.Validation.Patients(), src.Test.Patients(); min(v, n) < 4 || max(v, n) > 18 {
		t.Errorf("%d and %d of 100 patients are held out", v, n)
	}
	grown := patients(150)
	for patient := range 100 {
		grown.with(fmt.Sprintf("p%d/c", patient), 1)
	}
	after := sides(t, open(t, grown.write(t), byPatient), topFolder)
	for patient, side := range sides(t, src, topFolder) {
		if after[patient] != side {
			t.Errorf("%s moved", patient)
		}
	}
}

func TestACopyUnderAnotherPatientIsNotHeldOut(t *testing.T) {
	files := patients(40)
	for patient := range 40 {
		files[fmt.Sprintf("p%d/a/copy.png", patient)] = files["p0/a/000.png"]
	}
	src := open(t, files.write(t), byPatient)
	sides(t, src, topFolder)
	sides(t, src, func(name string) string { return string(files[name]) })
	if len(src.Skipped) == 0 || len(src.Duplicates) != 1 || len(src.Duplicates[0]) != 41 {
		t.Errorf("skipped %v, with the duplicates %v", src.Skipped, src.Duplicates)
	}
}

func TestBlocksKeepNeighboursTogether(t *testing.T) {
	files := tree{}
	for i := range 200 {
		files[fmt.Sprintf("%c/slice (%d).png", 'a'+i/100, i%100)] = pngOf(greyImage(uint64(i)))
	}
	src := open(t, files.write(t), Options{Size: 8, Arrangement: Arrangement{Blocks: 10}})
	blocks := sides(t, src, func(name string) string {
		var number int
		must(fmt.Sscanf(path.Base(name), "slice (%d)", &number))
		return fmt.Sprint(path.Dir(name), number/10)
	})
	equal(t, "blocks", []int{len(blocks), src.All.Patients()}, []int{20, 20})
}

func TestWarnings(t *testing.T) {
	if src := open(t, patients(150).write(t), byPatient); len(src.Warnings) > 0 {
		t.Errorf("sound data has the warnings %q", src.Warnings)
	}
	twice, masked, shaped, sliced := patients(3), patients(3), patients(20), tree{}
	twice["p0/b/again.png"] = twice["p0/a/000.png"]
	mask := image.NewGray(image.Rect(0, 0, 12, 10))
	copy(mask.Pix[30:], strings.Repeat("\xff", 40))
	masked["p1/a/outline.png"] = pngOf(mask)
	for i := range 40 {
		shaped[fmt.Sprintf("p%d/c/wide.png", i)] = pngOf(greyImage(uint64(1000 + i)).SubImage(image.Rect(0, 0, 12, 5)))
		slice := greyImage(uint64(i / 4))
		slice.Pix[0] = byte(i)
		sliced[fmt.Sprintf("p%d/a/x.png", i)] = pngOf(slice)
	}
	for want, files := range map[string]tree{
		"Exact duplicates: 1 image, such as p0/b/again.png":                    twice,
		"Duplicates under two labels: 1 image":                                 twice,
		"Too small to score on this data alone: a (":                           twice,
		"Segmentation masks, by their looks: 1 image, such as p1/a/outline":    masked,
		"Size or shape gives a class away: of the 40 images that are 12×5":     shaped,
		"Near-identical neighbours: 30 of the 40":                              sliced,
		"One patient has most":                                                 patients(2).with("p0/c", 9),
		"The data's own split has 1 patient on more than one side, as with te": tree{}.with("train/p/a", 1).with("train/q/b", 1).with("test/p/a", 1),
	} {
		if src := open(t, files.write(t), byPatient); warned(src, want) == "" {
			t.Errorf("no warning %q among %q", want, src.Warnings)
		}
	}
}
