package dicom

import (
	"cmp"
	"errors"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"

	"gonum.org/v1/gonum/spatial/r3"

	"consilium/model/data/internal/volume"
)

// This file reads a file as a part of a volume.

// summaryBytes hold nearly any file's header.
const summaryBytes = 32 << 10

// A Summary is what groups and orders a file among others.
type Summary struct {
	PatientID, Series string
	Frames            int
	Place             volume.Place // of a single frame
}

// Summarise reads no more of a diagnostic image than it must. Beside an error, it gives the series if it got that far.
func Summarise(file *io.SectionReader) (Summary, error) {
	start := make([]byte, summaryBytes)
	n, _ := file.ReadAt(start, 0) // load reports a file that cannot be read
	set, _, _ := parseFile(start[:n], freeSize)
	// Tags ascend, so a start with the bits has all else, unless a tomographic image keeps its position in functional groups.
	if set == nil || !set.has(bitsStored) || slices.Contains([]string{"2", "4", "130"}, family(set.class)) && !set.has(imagePosition) && set.number(numberOfFrames, 1) == 1 {
		data, err := load(file)
		if err != nil {
			return Summary{}, err
		}
		if set, _, err = parseFile(data, max(freeSize, maxRatio*int64(len(data)))); set == nil || set.err != nil {
			return identify(set), err
		}
	}
	set.err = nil
	s := identify(set)
	l, err := readLayout(set)
	if err := cmp.Or(notAnImage(set), err); err != nil {
		return s, err
	}
	s.Frames = l.frames
	s.Place, err = readPlace(set, set.first(perFrameGroups), l)
	return s, err
}

func identify(set *dataset) Summary {
	if set == nil {
		return Summary{}
	}
	return Summary{PatientID: set.text(patientID), Series: set.text(seriesUID)}
}

// Places says where each frame lies. Frames that are not placed one by one have no position.
func (f *File) Places() (places []volume.Place, err error) {
	groups, err := f.attributes.elements[perFrameGroups].items(f.frames)
	for i := 0; i < f.frames && err == nil; i++ {
		place := volume.Place{Width: f.width, Height: f.height}
		if i < len(groups) {
			place, err = readPlace(f.attributes, groups[i].dataset(), f.layout)
		}
		place.Instance = i + 1
		places = append(places, place)
	}
	return places, err
}

var errGeometry = damaged("its position, orientation or pixel spacing is not a list of numbers")

func readPlace(set, frame *dataset, l layout) (p volume.Place, err error) {
	numbers := func(group, t tag, count int) (values []float64) {
		text := cmp.Or(frame.first(group).text(t), set.first(sharedGroups).first(group).text(t), set.text(t))
		if strings.Trim(text, `\ `) == "" {
			return nil
		}
		for cell := range strings.SplitSeq(text, `\`) {
			value, bad := strconv.ParseFloat(strings.TrimSpace(cell), 64)
			if values = append(values, value); bad != nil || !(math.Abs(value) < 1e9) || len(values) > count {
				values = nil
				break
			}
		}
		if len(values) != count {
			values, err = nil, errGeometry
		}
		return values
	}
	p.Width, p.Height = l.width, l.height
	p.Instance, _ = strconv.Atoi(set.text(instanceNumber)) // it is a hint, and may be absent
	position, cosines, spacing := numbers(planePosition, imagePosition, 3), numbers(planeOrientation, imageOrientation, 6), numbers(pixelMeasures, pixelSpacing, 2)
	if position == nil || cosines == nil {
		return p, err
	}
	if spacing == nil || slices.Min(spacing) <= 0 {
		spacing = []float64{1, 1}
	}
	vector := func(v []float64) r3.Vec { return r3.Vec{X: v[0], Y: v[1], Z: v[2]} }
	p.Position, p.Across, p.Down = vector(position), r3.Scale(spacing[1], vector(cosines)), r3.Scale(spacing[0], vector(cosines[3:]))
	return p, err
}

// A Scale says what a grey file's values mean.
type Scale struct {
	Hounsfield, Inverted bool
	Window               Window // the first frame's; zero if it has none
}

// Scale is false for a file in colour.
func (f *File) Scale() (Scale, bool) {
	first, _ := f.grey.contrastOf(0) // Values reports a fault
	return Scale{f.grey.hounsfield, f.grey.inverted, first.window}, f.model == monochrome1 || f.model == monochrome2
}

// Values fills plane with a grey frame in its modality's units, and NaN for padding. looksSigned is as in Picture.
func (f *File) Values(i int, plane []float32) (looksSigned bool, err error) {
	if _, grey := f.Scale(); !grey || len(plane) != f.pixels() {
		return false, errors.New("its series mixes grey and colour, or sizes; export the series again")
	}
	stored, err := f.decode(i)
	if err != nil {
		return false, err
	}
	c, err := f.grey.contrastOf(i)
	if looksSigned = stored.looksSigned(f.grey.padding, f.grey.hounsfield); looksSigned && f.grey.hounsfield {
		stored.signed = true
	}
	padding := stored.paddingAtAnEnd(f.grey.padding)
	for at := range plane {
		if plane[at] = float32(math.NaN()); !within(stored.sample(at), padding) {
			plane[at] = float32(c.rescale(stored.sample(at), stored.signed))
		}
	}
	return looksSigned, err
}

// Levels takes a volume's values to greys from 0 to 1, by the first that fits of the display's window, the CT curve,
// the file's window if the display asks for that, and the volume's own range from black to white.
func (s Scale) Levels(d Display, black, white float64) (level func(float64) float64, windowed bool) {
	through := func(w Window) func(float64) float64 { return ramp(w.Center-w.Width/2, w.Width-1) }
	switch given := d.Window != (Window{}); {
	case s.Hounsfield && given:
		return through(d.Window), true
	case s.Hounsfield && (!d.AsFile || s.Window.Width <= 0):
		return hounsfieldLevel, false
	case given && !d.OnlyCT && through(d.Window)(white) > 0 && through(d.Window)(black) < 1:
		level, windowed = through(d.Window), true
	case d.AsFile && s.Window.Width > 0:
		level = through(s.Window)
	default:
		level = ramp(black, white-black)
	}
	if upright := level; s.Inverted {
		level = func(value float64) float64 { return 1 - upright(value) }
	}
	return level, windowed
}
