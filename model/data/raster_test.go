package data

import (
	"bytes"
	"encoding/binary"
	"image"
	"image/color"
	"image/gif"
	"image/jpeg"
	"io"
	"maps"
	"math"
	"math/bits"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"consilium/model/data/internal/dicom"
)

// A page is a TIFF's tags, and its strips, or its tiles if it has a tile width.
type page struct {
	tags   map[uint16][]uint32
	blocks [][]byte
}

func (p page) with(tag uint16, values ...uint32) page {
	p.tags = maps.Clone(p.tags)
	p.tags[tag] = values
	return p
}

// page has samples of a format: 1 for unsigned, 2 for signed and 3 for floating point.
func (p plane) page(depth, format uint32) page {
	var strip []byte
	for _, v := range p {
		cell := uint64(v)
		if format == 3 {
			cell = uint64(math.Float32bits(float32(v) / 1000))
		}
		strip = append(strip, binary.LittleEndian.AppendUint64(nil, cell)[:depth/8]...)
	}
	side := uint32(p.side())
	return page{map[uint16][]uint32{256: {side}, 257: {side}, 258: {depth}, 262: {1}, 339: {format}}, [][]byte{strip}}
}

func tiffFile(pages ...page) []byte {
	order, file, link := binary.LittleEndian, []byte("II*\x00\x00\x00\x00\x00"), 4
	for _, p := range pages {
		var offsets, counts []uint32
		for _, block := range p.blocks {
			offsets, counts, file = append(offsets, uint32(len(file))), append(counts, uint32(len(block))), append(file, block...)
		}
		if p.tags[322] != nil {
			p = p.with(324, offsets...).with(325, counts...)
		} else {
			p = p.with(273, offsets...).with(279, counts...)
		}
		directory := order.AppendUint16(nil, uint16(len(p.tags)))
		for _, tag := range slices.Sorted(maps.Keys(p.tags)) {
			value := p.tags[tag][0]
			if len(p.tags[tag]) > 1 {
				value, file = uint32(len(file)), must(binary.Append(file, order, p.tags[tag]))
			}
			directory = must(binary.Append(directory, order, []uint32{4<<16 | uint32(tag), uint32(len(p.tags[tag])), value}))
		}
		order.PutUint32(file[link:], uint32(len(file)))
		file = append(append(file, directory...), 0, 0, 0, 0)
		link = len(file) - 4
	}
	return file
}

// colourFiles returns one picture of 16×16 pixels in the forms that the decoders alone would misread.
func colourFiles() (want image.Image, files map[string][]byte) {
	pix := noise(16*16*3, 1)
	plain := page{map[uint16][]uint32{256: {16}, 257: {16}, 258: {8, 8, 8}, 262: {2}, 277: {3}}, [][]byte{pix}}
	planes, reversed, bgrx := make([][]byte, 3), make([]byte, len(pix)), []byte{}
	for i, v := range pix {
		planes[i%3], reversed[i] = append(planes[i%3], v), bits.Reverse8(v)
	}
	for rgb := range slices.Chunk(pix, 3) {
		bgrx = append(bgrx, rgb[2], rgb[1], rgb[0], 0)
	}
	bmpOf := func(headerLength, alphaMask uint32) []byte {
		head := make([]uint32, 3+headerLength/4)
		copy(head, []uint32{0, 0, 14 + headerLength, headerLength, 16, math.MaxUint32 - 15, 32<<16 | 1})
		head[16] = alphaMask
		return slices.Concat(must(binary.Append([]byte("BM"), binary.LittleEndian, head)), bgrx)
	}
	planar := page{plain.tags, planes}.with(284, 2)
	return rgbImage(pix, image.Rect(0, 0, 16, 16)), map[string][]byte{
		"plain":               tiffFile(plain),
		"planar strips":       tiffFile(planar),
		"planar tiles":        tiffFile(planar.with(322, 16).with(323, 16)),
		"FillOrder 2":         tiffFile(page{plain.tags, [][]byte{reversed}}.with(266, 2)),
		"after its thumbnail": tiffFile(make(plane, 4).page(8, 1).with(254, 1), plain),
		"a V4 BMP":            bmpOf(108, 0),
		"a V5 BMP":            bmpOf(124, 0),
		"a BMP of no alpha":   bmpOf(124, 0xff000000),
	}
}

func TestOnePictureInEveryLayout(t *testing.T) {
	want, files := colourFiles()
	for name, file := range files {
		alike(t, name, shownAs(t, file, ""), want, 0)
	}
}

func TestEveryPageOfATIFF(t *testing.T) {
	pages := []plane{uptake(100), uptake(150), uptake(200)}
	file := tiffFile(pages[0].page(8, 1), pages[1].page(8, 1), pages[2].page(8, 1))
	all := open(t, tree{"a/stack.tif": file}.write(t), Options{Size: 64}).All
	equal(t, "images", names(all), []string{"a/stack.tif[1]", "a/stack.tif[2]", "a/stack.tif[3]"})
	equal(t, "patients", []int{all.Patients()}, []int{1})
	for i, p := range pages {
		equal(t, "the peak", []int{greyAt(must(all.Picture(i)), 30, 34)}, []int{p[34*64+30]})
	}
}

func film() []byte {
	greys := color.Palette{color.Gray{10}, color.Gray{200}}
	first, patch := image.NewPaletted(image.Rect(0, 0, 4, 4), greys), image.NewPaletted(image.Rect(1, 1, 2, 2), color.Palette{color.Gray{99}})
	first.Pix[0] = 1
	var file bytes.Buffer
	if err := gif.EncodeAll(&file, &gif.GIF{Image: []*image.Paletted{first, patch}, Delay: []int{1, 1}}); err != nil {
		panic(err)
	}
	return file.Bytes()
}

func TestEveryFrameOfAGIF(t *testing.T) {
	var levels []int
	for _, frame := range must(framesOf(t, film(), "")) {
		levels = append(levels, greyAt(frame, 0, 0), greyAt(frame, 1, 1))
	}
	equal(t, "levels", levels, []int{200, 10, 200, 99})
}

func rasterRefusals() map[string][]byte {
	grey, png, huge := uptake(200).page(8, 1), pngOf(greyImage(1)), film()
	copy(huge[6:], "\x00\x20\x00\x20") // 8192×8192
	second := huge[bytes.LastIndex(huge, []byte{0x21, 0xf9}) : len(huge)-1]
	stack := tiffFile(grey, grey)
	return map[string][]byte{
		"a TIFF compressed as JPEG":               tiffFile(grey.with(259, 7)),
		"32-bit floating-point samples, 3 to a":   tiffFile(uptake(200).page(32, 3).with(277, 3)),
		"page 2 of 2: 40000×64 pixels, past":      tiffFile(grey, grey.with(256, 40000)),
		"a damaged or unsupported TIFF":           stack[:len(stack)-100],
		"a BigTIFF":                               []byte("II+\x00\x08\x00\x00\x00"),
		"an animated PNG":                         slices.Concat(png[:33], []byte("\x00\x00\x00\x08acTL\x00\x00\x00\x02\x00\x00\x00\x00\xf3\x8d\x93\x70"), png[33:]),
		"an animated WebP":                        []byte("RIFF\x16\x00\x00\x00WEBPVP8X\x0a\x00\x00\x00\x02\x00\x00\x00\x07\x00\x00\x07\x00\x00"),
		"a GIF past the limit":                    slices.Concat(huge[:len(huge)-1], bytes.Repeat(second, 3), huge[len(huge)-1:]),
		"a TIFF of 2 separate planes that are no": tiffFile(grey.with(277, 2).with(284, 2)),
	}
}

func TestRastersAreRefusedByName(t *testing.T) {
	for want, file := range rasterRefusals() {
		if _, err := framesOf(t, file, ""); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got error %v, want %q", err, want)
		}
	}
}

func TestFilesAsPillowSavesThem(t *testing.T) {
	if exec.Command("python3", "-c", "import numpy, PIL").Run() != nil {
		t.Skip("this needs python3 with numpy and pillow")
	}
	dir := t.TempDir()
	if log, err := exec.Command("python3", "testdata/resave.py", dir).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, log)
	}
	files := must(filepath.Glob(filepath.Join(dir, "*-*")))
	equal(t, "files", []int{len(files)}, []int{13})
	for _, path := range files {
		kind, _, _ := strings.Cut(filepath.Base(path), "-")
		tolerance := 1
		if strings.Contains(path, "lossy") {
			tolerance = 8
		}
		alike(t, filepath.Base(path), shownAs(t, must(os.ReadFile(path)), ""), shownAs(t, must(os.ReadFile(filepath.Join(dir, kind+".png"))), ""), tolerance)
	}
}

func TestGreyUltrasoundLabelledRGB(t *testing.T) {
	want := image.NewRGBA(scan().Rect)
	for i, level := range scan().Pix {
		copy(want.Pix[4*i:], []byte{level, level, level, 0xff})
	}
	var stream bytes.Buffer
	check(t, jpeg.Encode(&stream, want, &jpeg.Options{Quality: 100})) // subsampled, and with no JFIF marker
	const item, undefined, end = 0xfffe_e000, "\xe0\x7f\x10\x00\xff\xff\xff\xff", "\xfe\xff\xdd\xe0\x00\x00\x00\x00"
	file := slices.Concat(header{
		0x0002_0010: "1.2.840.10008.1.2.4.50", tagModality: "US", 0x0028_0002: 3, tagPhotometric: "RGB", 0x0028_0010: 32, 0x0028_0011: 48, 0x0028_0100: 8,
	}.encode(), []byte(undefined), header{item: ""}.encode(), header{item: stream.String()}.encode(), []byte(end))
	alike(t, "the image", shownAs(t, file, ""), want, 2)
}

func FuzzRaster(f *testing.F) {
	_, files := colourFiles()
	maps.Copy(files, rasterRefusals())
	for _, file := range files {
		f.Add(file)
	}
	f.Add(film())
	f.Add(tiffFile(anatomy(16, 1).page(32, 3).with(317, 3).with(322, 16).with(323, 16), anatomy(8, 1).page(16, 2).with(317, 2)))
	f.Add(pngOf(anatomy(8, 1).plus(2000).deep()))
	f.Fuzz(func(t *testing.T, file []byte) {
		count, decode, _ := openRaster(io.NewSectionReader(bytes.NewReader(file), 0, int64(len(file))), file[:min(len(file), 512)], dicom.Display{})
		for i := range min(count, 3) {
			if frame, err := decode(i); err == nil && frame.Bounds().Empty() {
				t.Errorf("frame %d has no pixels", i)
			}
		}
	})
}
