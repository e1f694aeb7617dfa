package dicom

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"image"
	"image/color"
	"image/draw"
	"image/jpeg"
	"math/bits"
	"math/rand/v2"
	"slices"
	"testing"
)

// A losslessCase is a 5×6 frame of noise, and a way to encode it.
type losslessCase struct {
	precision, channels, predictor, dropped, restartRows int
	scanEach                                             bool
}

const noiseWidth, noiseHeight = 5, 6

func losslessCases() (cases []losslessCase) {
	for predictor := 1; predictor <= 7; predictor++ {
		cases = append(cases,
			losslessCase{precision: 16, channels: 1, predictor: predictor},
			losslessCase{precision: 12, channels: 1, predictor: predictor, dropped: 2, restartRows: 2},
			losslessCase{precision: 8, channels: 3, predictor: predictor, scanEach: predictor%2 == 0, restartRows: predictor % 3})
	}
	return cases
}

func segment(marker byte, body ...byte) []byte {
	return append(binary.BigEndian.AppendUint16([]byte{0xff, marker}, uint16(len(body)+2)), body...)
}

func (c losslessCase) samples() []int64 {
	random, samples := rand.New(rand.NewPCG(1, 2)), make([]int64, noiseWidth*noiseHeight*c.channels)
	for i := 1; i < len(samples); i++ { // the first stays 0, which at 16 bits is the difference 32768
		samples[i] = random.Int64N(1<<(c.precision-c.dropped)) << c.dropped
	}
	return samples
}

func (c losslessCase) stream() []byte {
	header := []byte{byte(c.precision), 0, noiseHeight, 0, noiseWidth, byte(c.channels)}
	var scans [][]int
	for channel := range c.channels {
		header = append(header, byte(channel+1), 0x11, 0)
		if channel == 0 || c.scanEach {
			scans = append(scans, nil)
		}
		scans[len(scans)-1] = append(scans[len(scans)-1], channel)
	}
	// Size 0 has the code 0, and size n the code 10 and then n-1 in four bits.
	codes := []byte{0, 1, 0, 0, 0, 0, 16, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0}
	for size := range byte(17) {
		codes = append(codes, size)
	}
	out := slices.Concat(startOfImage, segment(losslessFrame, header...), segment(huffmanTables, codes...),
		segment(restartInterval, 0, byte(c.restartRows*noiseWidth)))
	for _, channels := range scans {
		body := []byte{byte(len(channels))}
		for _, channel := range channels {
			body = append(body, byte(channel+1), 0)
		}
		out = slices.Concat(out, segment(startOfScan, append(body, byte(c.predictor), 0, byte(c.dropped))...), c.scan(channels))
	}
	return append(out, 0xff, 0xd9)
}

func (c losslessCase) scan(channels []int) (out []byte) {
	samples, interval := c.samples(), noiseHeight
	if c.restartRows > 0 {
		interval = c.restartRows
	}
	text := ""
	for y := range noiseHeight {
		for i := range noiseWidth * len(channels) {
			x := i / len(channels)
			at := func(x, y int) int {
				return int(samples[(max(y, 0)*noiseWidth+max(x, 0))*c.channels+channels[i%len(channels)]]) >> c.dropped
			}
			a, b, corner := at(x-1, y), at(x, y-1), at(x-1, y-1)
			guess := []int{a, b, corner, a + b - corner, a + (b-corner)>>1, b + (a-corner)>>1, (a + b) / 2}[c.predictor-1]
			switch {
			case y%interval == 0 && x == 0:
				guess = 1 << (c.precision - c.dropped - 1)
			case y%interval == 0:
				guess = a
			case x == 0:
				guess = b
			}
			text += differenceBits(int(int16(at(x, y) - guess)))
		}
		if (y+1)%interval == 0 {
			out, text = append(out, stuffed(text)...), ""
			if y+1 < noiseHeight {
				out = append(out, 0xff, firstRestart+byte(y/interval))
			}
		}
	}
	return out
}

func differenceBits(d int) string {
	size := bits.Len(uint(max(d, -d)))
	if size == 0 {
		return "0"
	}
	code := fmt.Sprintf("10%04b", size-1)
	if size == 16 {
		return code
	}
	if d < 0 {
		d += 1<<size - 1
	}
	return code + fmt.Sprintf("%0*b", size, d)
}

func stuffed(text string) (out []byte) {
	for chunk := range slices.Chunk([]byte(text + "1111111")[:(len(text)+7)/8*8], 8) {
		var b byte
		for _, digit := range chunk {
			b = b<<1 | digit&1
		}
		if out = append(out, b); b == 0xff {
			out = append(out, 0)
		}
	}
	return out
}

func (c losslessCase) file(pixels encapsulated) attrs {
	a := eightBit(map[int]string{1: monochrome2, 3: rgb}[c.channels], noiseWidth, noiseHeight, pixels)
	return a.with(attrs{bitsAllocated: (c.precision + 7) / 8 * 8, bitsStored: c.precision, pixelRepresentation: 0, planarConfiguration: 0})
}

func TestLosslessJPEG(t *testing.T) {
	for _, c := range losslessCases() {
		t.Run(fmt.Sprintf("%+v", c), func(t *testing.T) {
			stream := c.stream()
			equal(t, "samples", stored(t, read(t, build(losslessSyntax, c.file(encapsulated{nil, stream})))), c.samples())
			_ = refused(t, build(losslessSyntax, c.file(encapsulated{nil, stream[:len(stream)-6]})), "cut short")
		})
	}
}

func TestFramesInFragments(t *testing.T) {
	a, b := losslessCase{precision: 8, channels: 1, predictor: 1}, losslessCase{precision: 8, channels: 1, predictor: 4, dropped: 3}
	first, second := a.stream(), b.stream()
	offsets := binary.LittleEndian.AppendUint32(make([]byte, 4), uint32(16+(len(first)+1)&^1))
	for name, pixels := range map[string]encapsulated{
		"one each": {nil, first, second},
		"table":    {offsets, first[:20], first[20:], second[:8], second[8:30], second[30:]},
		"no table": {nil, first[:20], first[20:], second[:8], second[8:30], second[30:]},
	} {
		f := read(t, build(losslessSyntax, a.file(pixels).with(attrs{numberOfFrames: "2"})))
		equal(t, name, stored(t, f), append(a.samples(), b.samples()...))
	}
	_ = refused(t, build(losslessSyntax, a.file(encapsulated{nil, first, second, first}).with(attrs{numberOfFrames: "2"})), "3 frames, not 2")
}

// baseline encodes a 9×9 picture of one colour.
func baseline(c color.Color) []byte {
	var img draw.Image = image.NewRGBA(image.Rect(0, 0, 9, 9))
	if _, ok := c.(color.Gray); ok {
		img = image.NewGray(img.Bounds())
	}
	draw.Draw(img, img.Bounds(), image.NewUniform(c), image.Point{}, draw.Src)
	var out bytes.Buffer
	_ = jpeg.Encode(&out, img, &jpeg.Options{Quality: 100}) // a buffer does not fail
	return out.Bytes()
}

func TestBaselineJPEG(t *testing.T) {
	for _, syntax := range []string{baselineSyntax, extendedSyntax} {
		f := read(t, build(syntax, eightBit(monochrome2, 9, 9, encapsulated{nil, baseline(color.Gray{Y: 77})})))
		equal(t, "grey", stored(t, f), slices.Repeat([]int64{77}, 81))
	}
	plain := baseline(color.RGBA{200, 100, 50, 255})
	jfif := slices.Concat(startOfImage, segment(jfifMarker, []byte("JFIF\x00\x01\x01\x00\x00\x01\x00\x01\x00\x00")...), plain[2:])
	for model, stream := range map[string][]byte{ybrFull422: plain, rgb: jfif} {
		got := shown(t, read(t, build(baselineSyntax, eightBit(model, 9, 9, encapsulated{nil, stream}))), Display{})
		means := channelMeans(got)
		near(t, model, means[:], []float64{200, 100, 50}, 1.01)
	}
}

func rle(segments ...[]byte) []byte {
	out := make([]byte, rleHeaderLength)
	out[0] = byte(len(segments))
	for i, s := range segments {
		binary.LittleEndian.PutUint32(out[4+4*i:], uint32(len(out)))
		out = append(out, s...)
	}
	return out
}

// rleFile has a run, a code that means nothing, a literal and a byte of padding.
var rleFile = grey(0, 0, 0).with(attrs{pixelData: encapsulated{nil, rle([]byte{0xfe, 1}, []byte{0x80, 2, 7, 8, 9, 0})}})

func TestRLE(t *testing.T) {
	equal(t, "samples", stored(t, read(t, build(rleSyntax, rleFile))), []int64{0x107, 0x108, 0x109})
}

// channelMeans are in 8-bit levels.
func channelMeans(samples []uint16) (means [3]float64) {
	for i, v := range samples {
		means[i%3] += float64(v) / 257 / float64(len(samples)/3)
	}
	return means
}
