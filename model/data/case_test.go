package data

import (
	"encoding/binary"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const tagUID, tagPosition, tagOrientation, tagFrames = 0x0020_000e, 0x0020_0032, 0x0020_0037, 0x0028_0008

var byCase = Options{Unit: CaseUnit, Size: 16, Channels: 1}

// storey is a plane of a volume that grows brighter towards the head.
func storey(uid, z int) plane {
	p := make(plane, 16*16)
	for i, v := range noise(len(p), uint64(100*uid+z)) {
		p[i] = int(v) + 300*z
	}
	return p
}

func placed(uid, z int) header {
	return storey(uid, z).mr().with(header{
		tagUID: fmt.Sprint("1.2.", uid), tagPosition: fmt.Sprintf(`0\0\%d`, 3*z), tagOrientation: `1\0\0\0\1\0`, tagCenter: fmt.Sprint(128 + 300*z), tagWidth: "256",
	})
}

// withSeries adds five slices, whose names are in another order.
func (files tree) withSeries(prefix string, uid int) tree {
	for name, z := range []int{3, 0, 4, 2, 1} {
		files[fmt.Sprint(prefix, name)] = placed(uid, z).encode()
	}
	return files
}

// niftiOf is the volume of withSeries, stored from the head down.
func niftiOf(uid int) []byte {
	file := make([]byte, 352)
	for at, field := range map[int]any{
		0: int32(348), 40: []int16{3, 16, 16, 5}, 70: int16(512), 254: int16(1), 280: []float32{-1, 0, 0, 0, 0, -1, 0, 0, 0, 0, -3, 0}, 344: []byte("n+1"),
	} {
		must(binary.Encode(file[at:], binary.LittleEndian, field))
	}
	for z := range 5 {
		file = append(file, storey(uid, 4-z).words()...)
	}
	return file
}

// enhanced is the same as one file, with its frames out of order.
func enhanced(uid int) []byte {
	var pixels, groups []byte
	for _, z := range []int{2, 0, 1, 4, 3} {
		pixels = append(pixels, storey(uid, z).words()...)
		groups = append(groups, header{0xfffe_e000: header{0x0020_9113: header{tagPosition: placed(uid, z)[tagPosition]}}.encode()}.encode()...)
	}
	shared := header{0x0020_9116: header{tagOrientation: `1\0\0\0\1\0`}, 0x0028_9110: header{0x0028_0030: `1\1`}}
	return placed(uid, 0).with(header{tagPosition: nil, tagOrientation: nil, tagFrames: "5", 0x5200_9229: shared, 0x5200_9230: groups, tagPixels: pixels}).encode()
}

func lengths(set *Set) (all []string) {
	for i := range set.Len() {
		all = append(all, fmt.Sprint(set.Name(i), ":", set.Case(i).Len()))
	}
	return all
}

func TestEveryKindOfCaseGivesTheSameSlicesScaledAsAWhole(t *testing.T) {
	files := tree{"a/v.nii": niftiOf(1), "a/w.dcm": enhanced(1)}.withSeries("a/s/", 1)
	for z := range 5 {
		files[fmt.Sprintf("a/x/%d.png", 8+z)] = pngOf(storey(1, z).deep())
	}
	src := open(t, files.write(t), byCase)
	equal(t, "cases", lengths(src.All), []string{"a/s:5", "a/v.nii:5", "a/w.dcm:5", "a/x:5"})
	equal(t, "copies", src.Duplicates[0], names(src.All)[:3]) // pictures are rounded twice
	for i := range 4 {
		for z := range 5 {
			got := values(src.All.Case(i), z)
			if !slices.EqualFunc(got, values(src.All.Case(0), z), func(a, b float32) bool { return max(a-b, b-a) < 1.5/255 }) {
				t.Errorf("slice %d of %s is not that of the series", z, src.All.Name(i))
			}
			if want := float32(300*z) / 1455; slices.Min(got) < want-0.02 || slices.Max(got) > want+0.2 {
				t.Errorf("slice %d runs from %g to %g, want a sixth of the range from %g", z, slices.Min(got), slices.Max(got), want)
			}
		}
	}
}

func TestFilesAreGroupedIntoCases(t *testing.T) {
	files := tree{"a/p/notes.txt": []byte("notes"), "b/s/scout": placed(4, 9).with(header{tagImageType: "LOCALIZER"}).encode()}
	files.withSeries("a/x", 1).withSeries("a/y", 2).withSeries("b/s/", 4).with("a/p", 3).with("b", 2).with("b/s", 1)
	files["b/t/1"] = files["b/s/1"] // a series may lie in two folders
	delete(files, "b/s/1")
	src := open(t, files.write(t), byCase)
	equal(t, "cases", lengths(src.All), []string{"a/p:3", "a/x0:5", "a/y0:5", "b/000.png:1", "b/001.png:1", "b/s:5"})
	equal(t, "skipped", []int{len(src.Skipped), src.All.Slices().Len()}, []int{3, 20})
}

func TestAManifestNamesCases(t *testing.T) {
	files := tree{"v.nii": niftiOf(3)}.with("p", 4).withSeries("s/", 2)
	sheet := func(text string) string {
		files["labels.csv"] = []byte(text)
		return filepath.Join(files.write(t), "labels.csv")
	}
	equal(t, "by row", lengths(open(t, sheet("path,label\np,a\ns,b\nv,a\n"), byCase).All), []string{"p:4", "s:5", "v.nii:5"})
	o := byCase
	o.CaseColumn = "study"
	rows := "path,label,study\np/000.png,a,1\np/001.png,b,2\np/002.png,a,01\ns,b,3\nv.nii,b,3\n"
	equal(t, "by column", lengths(open(t, sheet(strings.Replace(rows, "01\n", "1\n", 1)), o).All), []string{"p/000.png:2", "p/001.png:1", "s:10"})
	refused(t, sheet(rows+"p/003.png,a,2\n"), o, `one case under two labels, "b" and "a": p/001.png and p/003.png`)
	refused(t, sheet(rows+"p/003.png,a,\n"), o, `line 7 has nothing in the column "study"`)
	refused(t, sheet("path,label,study,split\np/000.png,a,1,train\np/001.png,a,1,test\n"), o, "one case under two splits")
	refused(t, sheet("path,label,study\ns/0,a,1\ns/1,a,2\n"), o, "one case under two case ids")
	refused(t, sheet(rows), Options{Arrangement: o.Arrangement}, "add --set data.unit=case")
	if src := open(t, sheet(rows), byCase); warned(src, "Every case has one image") != "" {
		t.Error(src.Warnings)
	} else if src = open(t, sheet(strings.Split(rows, "s,b")[0]), byCase); warned(src, "Every case has one image") == "" {
		t.Error(src.Warnings)
	}
}

func TestABadCaseIsLeftOutWhole(t *testing.T) {
	for name, changes := range map[string]tree{
		"missing slice":    {"b/s/3": []byte("lost")},
		"doubled slice":    {"b/s/5": placed(3, 2).encode()},
		"several folders":  tree{}.withSeries("b/copy/", 3),
		"mixed sizes":      {"b/s/3": placed(3, 2).with(header{0x0028_0010: 8}).encode()},
		"two orientations": {"b/s/3": placed(3, 2).with(header{tagOrientation: `1\0\0\0\0\-1`}).encode()},
		"cut short":        {"b/s/2": placed(3, 4).encode()[:500]},
		"cannot be read":   {"b/s/5.dcm": nil},
		"list of numbers":  {"b/s/2": placed(3, 4).with(header{tagPosition: `0\0`}).encode()},
	} {
		files := tree{}.withSeries("a/s/", 1).withSeries("a/t/", 2).withSeries("b/s/", 3)
		maps.Copy(files, changes)
		src := open(t, files.write(t), byCase)
		if src.All.Len() != 2 || !slices.ContainsFunc(src.Skipped, func(s Skipped) bool { return strings.Contains(s.Reason, name) }) {
			t.Errorf("%s: %v, with %v skipped", name, lengths(src.All), src.Skipped)
		}
	}
	files := tree{}.withSeries("a/s/", 1)
	files["b/s/1"] = files["a/s/1"]
	refused(t, files.write(t), byCase, "one case under two labels")
	refused(t, tree{"a/v.nii": niftiOf(1)[:2000]}.write(t), byCase, "cut short")
	refused(t, tree{"a/v.nii": niftiOf(1)}.write(t), Options{}, "--set data.unit=case")
}

func TestACaseIsDecodedAgainWhenAnyFileChanges(t *testing.T) {
	root, o := tree{"a/w.dcm": enhanced(2)}.withSeries("a/s/", 1).write(t), byCase
	o.Cache = t.TempDir()
	first := open(t, root, o).All.Fingerprint()
	segments := must(filepath.Glob(o.Cache + "/*" + segmentSuffix))
	if open(t, root, o).All.Fingerprint() != first || !slices.Equal(segments, must(filepath.Glob(o.Cache+"/*"+segmentSuffix))) {
		t.Error("the cache was not used")
	}
	check(t, os.WriteFile(filepath.Join(root, "a/s/2"), placed(1, 4).with(header{tagPixels: storey(7, 4).words()}).encode(), 0o600))
	if open(t, root, o).All.Fingerprint() == first {
		t.Error("a changed slice was not read")
	}
	o.Unit = ImageUnit
	equal(t, "images", []int{open(t, root, o).All.Len()}, []int{10})
}

func TestTheNumberOfSlicesMayGiveAClassAway(t *testing.T) {
	files := tree{}
	for i := range 20 {
		files.with(fmt.Sprintf("%c/%d", 'a'+i%2, i), 2+i%2)
	}
	if src := open(t, files.write(t), byCase); !strings.Contains(warned(src, "The number of slices"), "a case of b has more") {
		t.Error(src.Warnings)
	}
}

func FuzzCase(f *testing.F) {
	f.Add(niftiOf(1))
	f.Add(enhanced(1))
	f.Add(placed(1, 0).encode())
	f.Fuzz(func(t *testing.T, file []byte) {
		for _, c := range casesIn(t, tree{"f": file}.write(t)) {
			seen := map[int]bool{}
			_ = c.decode(t.Context(), Options{}, func(s Slice) error {
				if s.Number < 1 || seen[s.Number] || s.Bounds().Empty() {
					t.Errorf("slice %d of %v", s.Number, s.Bounds())
				}
				seen[s.Number] = true
				return nil
			})
		}
	})
}
