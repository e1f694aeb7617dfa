package data

import (
	"fmt"
	"image"
	"image/draw"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestOnlyImagesTrain(t *testing.T) {
	slice, capture := anatomy(16, 1).ct(), header{tagClass: storageClass + "7"}
	others := map[string]header{
		"a localiser":                      slice.with(header{tagImageType: `ORIGINAL\PRIMARY\LOCALIZER `}),
		"a localiser,":                     uptake(900).mr().with(header{tagSeries: "localizer_sag"}),
		"a screen save,":                   slice.with(capture).with(header{tagImageType: `DERIVED\SECONDARY\SCREEN SAVE`}),
		"a screen save of the dose report": slice.with(capture).with(header{tagImageType: `DERIVED\SECONDARY\OTHER\CT_SOM5 PROT`}),
		"a segmentation":                   slice.with(header{tagClass: storageClass + "66.4"}),
		"a segmentation,":                  slice.with(capture).with(header{tagModality: "SEG"}),
		"a dose grid":                      slice.with(header{tagClass: storageClass + "481.2"}),
		"a document":                       slice.with(capture).with(header{tagModality: "DOC"}),
		"a blank image":                    make(plane, 256).ct(),
	}
	files := tree{"a/p/slice": slice.encode(), "a/p/capture": uptake(4000).xray().with(capture).encode(), "a/p/a blank": pngOf(image.NewGray(image.Rect(0, 0, 9, 9)))}
	for what, file := range others {
		files["a/p/"+what] = file.encode()
	}
	root := files.write(t)
	src := open(t, root, Options{Size: 8, Arrangement: Arrangement{Layout: "class/patient"}})
	equal(t, "images", names(src.All), []string{"a/p/capture", "a/p/slice"})
	equal(t, "files passed over", []int{len(src.Skipped)}, []int{len(others) + 1})
	for _, s := range src.Skipped {
		if !strings.HasPrefix(s.Reason, filepath.Base(s.Path)) {
			t.Errorf("%s is listed as %s", s.Path, s.Reason)
		}
		for _, err := range Frames(s.Path, Options{}) {
			equal(t, "what Frames says", []string{fmt.Sprint(err)}, []string{s.Reason})
		}
	}
	refused(t, tree{"a/1": others["a localiser"].encode()}.write(t), Options{}, "no images to learn from, only files such as")
}

func TestBlankFramesArePassedOver(t *testing.T) {
	blank := make(plane, 256).page(16, 1)
	root := tree{"a/1": tiffFile(blank, uptake(900).page(16, 1)), "a/2": tiffFile(blank, uptake(200).page(16, 1))}.write(t)
	src := open(t, root, Options{Size: 8})
	equal(t, "images", names(src.All), []string{"a/1[2]", "a/2[2]"})
	equal(t, "patients", []int{src.All.Patients()}, []int{2})
	equal(t, "skipped", src.Skipped, []Skipped{{filepath.Join(root, "a/1[1]"), "a blank image"}, {filepath.Join(root, "a/2[1]"), "a blank image"}})
}

func TestSliceThatIsMostlyAirIsNoMask(t *testing.T) {
	series, _ := filepath.Glob("../../../shared/data/volumes/head-ct/2[5-8].dcm")
	if series == nil {
		t.Skip("the real head CT is not on this machine")
	}
	files := tree{}
	for i, path := range series {
		file, exported := must(os.ReadFile(path)), image.NewGray(image.Rect(0, 0, 512, 512))
		draw.Draw(exported, exported.Rect, shownAs(t, file, "brain"), image.Point{}, draw.Src)
		files[fmt.Sprint("dicom/", i)], files[fmt.Sprint("png/", i)] = file, pngOf(exported)
	}
	src := open(t, files.write(t), Options{Size: 16, Window: "brain"})
	if warning := warned(src, "Segmentation masks"); warning != "" || src.All.Len() != 8 {
		t.Errorf("%d images, and %q", src.All.Len(), warning)
	}
}

func TestHeadersThatGiveTheClassAway(t *testing.T) {
	for trait, change := range map[string]header{
		"The modality":             {tagClass: storageClass + "4", tagModality: "MR"},
		"The manufacturer":         {tagManufacturer: "Acme"},
		"The window in the header": {tagCenter: "-600", tagWidth: "1500"},
		"The bit depth":            {tagBits: 16, tagHighBit: 15},
		"Burned-in text gives":     {tagBurnedIn: "YES"},
	} {
		for how, changed := range map[string]func(class, i int) bool{
			"wholly": func(class, _ int) bool { return class == 1 },
			"mostly": func(class, i int) bool { return class == 1 != (i%8 == 0) },
			"not":    func(_, i int) bool { return i%2 == 0 },
		} {
			files := tree{}
			for i := range 48 {
				file := anatomy(8, uint64(i)).ct()
				if changed(i/24, i) {
					file = file.with(change)
				}
				files[fmt.Sprintf("%d/%d", i/24, i)] = file.encode()
			}
			src := open(t, files.write(t), Options{Size: 8})
			telling := slices.DeleteFunc(src.Warnings, func(w string) bool { return !strings.Contains(w, "gives a class away") })
			if how == "not" && len(telling) != 0 || how != "not" && (len(telling) != 1 || !strings.HasPrefix(telling[0], trait)) {
				t.Errorf("%s goes %s with the class, and the warnings are %q", trait, how, telling)
			}
		}
	}
}

func TestWindowOfEachPatientGivesNothingAway(t *testing.T) {
	files := tree{}
	for i := range 80 {
		patient := fmt.Sprint(i / 20)
		files[fmt.Sprintf("%d/%d", i/40, i)] = anatomy(8, uint64(i)).ct().with(header{tagPatient: patient, tagWidth: "40" + patient}).encode()
	}
	equal(t, "the warning", []string{warned(open(t, files.write(t), Options{Size: 8}), "The window")}, []string{""})
}

func TestBurnedInTextIsNamedFromTheCacheToo(t *testing.T) {
	root := tree{"a/1": uptake(900).mr().with(header{tagBurnedIn: "YES"}).encode(), "a/2": uptake(800).mr().with(header{tagBurnedIn: "NO"}).encode()}.write(t)
	o := Options{Size: 8, Cache: t.TempDir()}
	for range 2 {
		says(t, open(t, root, o), "Burned-in text", "1 file (a/1)")
	}
}

func TestSignedValuesUnderAnUnsignedHeader(t *testing.T) {
	slice := anatomy(32, 1)
	mislabelled := slice.ct().with(header{tagIntercept: "0", tagPixels: slice.words()}).encode()
	alike(t, "CT", shownAs(t, mislabelled, ""), shownAs(t, slice.ct().encode(), ""), 0)
	src := open(t, tree{
		"a/ct": mislabelled, "a/mr": slice.mr().encode(),
		"a/sound ct": slice.painted(image.Rect(0, 0, 32, 4), 3071).ct().encode(), "a/sound x-ray": uptake(4095).painted(image.Rect(0, 0, 9, 9), 4095).xray().encode(),
	}.write(t), Options{Size: 8})
	says(t, src, "Signed values", "2 files (a/ct, a/mr)")
}
