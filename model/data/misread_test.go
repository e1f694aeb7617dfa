package data

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"image"
	"image/color"
	"image/jpeg"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/disintegration/imaging"
)

// tiffOf writes one strip of grey pixels. The tags are pairs of a number and a value, ascending.
func tiffOf(strip []byte, tags ...uint16) []byte {
	file := binary.LittleEndian.AppendUint32([]byte("II*\x00"), uint32(8+len(strip)))
	file = binary.LittleEndian.AppendUint16(append(file, strip...), uint16(len(tags)/2))
	for tag := range slices.Chunk(tags, 2) {
		file = must(binary.Append(file, binary.LittleEndian, []uint16{tag[0], 3, 1, 0, tag[1], 0}))
	}
	return append(file, 0, 0, 0, 0)
}

func TestTagsThatChangeThePicture(t *testing.T) {
	sideways := func(orientation uint16) []byte {
		return tiffOf([]byte{10, 200}, 256, 2, 257, 1, 258, 8, 259, 1, 262, 1, 273, 8, 274, orientation, 279, 2)
	}
	// One row that is the same as the all-zero row before it, and the end of the block.
	fax := func(photometric uint16) []byte {
		return tiffOf([]byte{0x80, 0x08, 0x00, 0x80}, 256, 1, 257, 1, 258, 1, 259, 4, 262, photometric, 273, 8, 279, 4)
	}
	for name, c := range map[string]struct {
		file  []byte
		width int
		first uint8
	}{
		"upright": {sideways(1), 2, 10}, "mirrored": {sideways(2), 2, 200}, "clockwise": {sideways(6), 1, 10}, "anticlockwise": {sideways(8), 1, 200},
		"a fax whose zero is white": {fax(0), 1, 255}, "a fax whose zero is black": {fax(1), 1, 0},
	} {
		img := shownAs(t, c.file, "")
		if first := color.GrayModel.Convert(img.At(0, 0)).(color.Gray).Y; img.Bounds().Dx() != c.width || first != c.first {
			t.Errorf("%s is %d wide and starts with %d", name, img.Bounds().Dx(), first)
		}
	}

	var photo bytes.Buffer
	check(t, jpeg.Encode(&photo, imaging.Rotate90(scan()), nil))
	const xmp = "\xff\xe1\x00\x1fhttp://ns.adobe.com/xap/1.0/\x00"
	img := shownAs(t, slices.Concat(photo.Bytes()[:2], []byte(xmp+quarterTurn), photo.Bytes()[2:]), "")
	equal(t, "a JPEG with XMP before its EXIF", []image.Rectangle{img.Bounds()}, []image.Rectangle{scan().Rect})
}

func TestTwelveBitsInColourAreStretched(t *testing.T) {
	for _, alpha := range []uint16{0xffff, 0xfffe} { // package png decodes these to two types
		img := image.NewNRGBA64(image.Rect(0, 0, 2, 1))
		img.SetNRGBA64(0, 0, color.NRGBA64{4000, 2000, 0, 0xffff})
		img.SetNRGBA64(1, 0, color.NRGBA64{0, 0, 0, alpha})
		r, g, b, a := shownAs(t, pngOf(img), "file").At(0, 0).RGBA()
		equal(t, "the first pixel", []uint32{r, g, b, a}, []uint32{0xffff, 0x7fff, 0, 0xffff})
	}
}

func slice(patient string, seed uint64) []byte {
	return dicomOf(patient, "MONOCHROME2", 0, widened, nil, greyImage(seed))
}

func TestCacheTellsApartSlicesOfOneSizeAndTime(t *testing.T) {
	o := Options{Size: 8, Channels: 1, Cache: t.TempDir()}
	for seed, patient := range []string{"p1", "p2"} {
		root := tree{"a/IM0": slice(patient, uint64(seed))}.write(t)
		check(t, os.Chtimes(filepath.Join(root, "a/IM0"), time.Time{}, time.Unix(1e9, 0)))
		all := open(t, root, o).All
		equal(t, "the patient", described(all), []string{"a/IM0 a " + patient})
		equal(t, "the pixels", values(all, 0), input(greyImage(uint64(seed)), 8, 1))
	}
}

func TestPatientIDIsHeldAgainstTheNamedPatient(t *testing.T) {
	files := tree{"1": slice("A", 1), "2": slice("A", 2), "3": slice("B", 3), "4": slice("B", 4)}
	files["labels.csv"] = []byte("path,label,patient\n1,x,\n2,x,ann\n3,x,bo\n4,x,bob\n")
	src := open(t, filepath.Join(files.write(t), "labels.csv"), Options{Size: 8})
	equal(t, "patients", described(src.All), []string{"1 x ann", "2 x ann", "3 x bo", "4 x bob"})
	if warning := warned(src, "One PatientID"); !strings.Contains(warning, "1 id, as in 3 and 4") {
		t.Errorf("the warning is %q", warning)
	}
}

func TestSplitFoldersAtOtherLevels(t *testing.T) {
	below := tree{}
	for _, folder := range []string{"a/train", "a/test", "b/train", "b/Test"} {
		below.with(folder, 2)
	}
	src := open(t, below.write(t), Options{Size: 4})
	equal(t, "test images", names(src.Test), []string{"a/test/000.png", "a/test/001.png", "b/Test/000.png", "b/Test/001.png"})

	above := tree{}.with("train/a", 2).with("test/a", 2).write(t)
	refused(t, above, Options{Arrangement: Arrangement{Layout: "class/patient"}}, "would make classes of its train and test folders")
}

func TestManifestsThatWouldLoseOrMixRows(t *testing.T) {
	for _, notes := range []string{"path,label,note\n000,a,%[1]s\n001,a,\n002,a,%[1]s\n", "note,path,label\n%[1]s,000,a\n%[1]s,001,a\n"} {
		refused(t, manifestFile(t, fmt.Sprintf(notes, `"`)), Options{}, "line 2 has a stray or unclosed quote")
	}
	refused(t, manifestFile(t, "path,label,patient,age\n000,a,p,50\npath,label,age,patient\n001,a,60,q\n"), Options{}, "line 3 is a second header with other columns")
	refused(t, manifestFile(t, " \n"), Options{}, "is empty")
}
