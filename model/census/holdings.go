package census

import (
	"context"
	"math"
	"slices"

	"consilium/model/data"
)

// Holdings are what a census needs of one site's images. They never leave the site.
type Holdings struct {
	classes  []string
	patients [][]picture
}

type picture struct {
	classes        []int
	size, modality int // places in sizeBands and modalities
	identified     bool
	looks          [len(looks)]float64
}

// looks are measured on each image as a model would get it, in levels from 0 to 255.
var looks = [...]string{"brightness", "contrast", "saturation", "red", "green", "blue"}

// sizeBands go by an image's longer side, in pixels.
var sizeBands = [...]string{"1-31", "32-63", "64-127", "128-255", "256-511", "512-1023", "1024-2047", "2048-4095", "4096+"}

var modalities = [...]string{"not stated", "X-ray", "CT", "MR", "MG", "US", "PT", "NM", "XA", "SM", "OP", "ES", "other"}

// Survey looks at each image of a set. progress may be nil.
func Survey(ctx context.Context, set *data.Set, progress func(done float64)) (Holdings, error) {
	h, units := Holdings{classes: set.Classes()}, set.Units()
	pixels := make([]float32, set.Size()*set.Size()*set.Channels())
	for _, unit := range units {
		var pictures []picture
		for _, i := range unit {
			if err := ctx.Err(); err != nil {
				return h, err
			}
			if err := set.Image(i, pixels); err != nil {
				return h, err
			}
			origin := set.Origin(i)
			pictures = append(pictures, picture{
				classes: set.Labels(i), size: sizeBand(max(origin.Width, origin.Height)), modality: modality(origin.Modality),
				identified: set.Patient(i) != "", looks: measure(pixels, set.Channels()),
			})
		}
		if h.patients = append(h.patients, pictures); progress != nil {
			progress(float64(len(h.patients)) / float64(len(units)))
		}
	}
	return h, nil
}

func sizeBand(side int) (band int) {
	for ; side >= 32 && band < len(sizeBands)-1; side /= 2 {
		band++
	}
	return band
}

func modality(code string) int {
	if code == "" {
		return 0
	}
	if known := slices.Index(modalities[:], code); known > 0 {
		return known
	}
	return len(modalities) - 1
}

// measure gives the mean and the deviation of the grey level, the mean gap between the colour channels, and each one's mean.
func measure(pixels []float32, channels int) [len(looks)]float64 {
	var grey, squares, gap, red, green, blue float64
	for pixel := range slices.Chunk(pixels, channels) {
		r, g, b := float64(pixel[0]), float64(pixel[channels/2]), float64(pixel[channels-1])
		level := 0.299*r + 0.587*g + 0.114*b
		grey, squares, gap = grey+level, squares+level*level, gap+max(r, g, b)-min(r, g, b)
		red, green, blue = red+r, green+g, blue+b
	}
	count := float64(len(pixels) / channels)
	measured := [...]float64{grey, math.Sqrt(max(0, count*squares-grey*grey)), gap, red, green, blue}
	for i := range measured {
		measured[i] *= 255 / count
	}
	return measured
}

// patientsBy counts the patients in each of some groups, given the group of each of the site's classes.
func (h Holdings) patientsBy(groupOf []int, groups int) []int64 {
	counts := make([]int64, groups)
	for _, pictures := range h.patients {
		has := map[int]bool{}
		for _, p := range pictures {
			for _, class := range p.classes {
				has[groupOf[class]] = true
			}
		}
		for group := range has {
			counts[group]++
		}
	}
	return counts
}

// patientsByClass goes by the site's own classes.
func (h Holdings) patientsByClass() []int64 {
	own := make([]int, len(h.classes))
	for class := range own {
		own[class] = class
	}
	return h.patientsBy(own, len(own))
}
