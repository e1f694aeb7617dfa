package phantom

import (
	"context"
	"fmt"
	"image"
	"math"
	"math/rand/v2"
	"slices"

	"consilium/model/data"
)

// A scan has ScanSlices, and its nodule shows in NoduleSlices of them.
const ScanSlices, NoduleSlices = 40, 3

// A Scan is a synthetic chest CT. Its label is 1 if it has a nodule, and otherwise Normal.
type Scan struct {
	Slices []image.Image
	Label  int
}

// Scans is Source for whole scans, half of which have a nodule. Test case i is DrawScan(o.Seed, i).
func Scans(ctx context.Context, count int, o data.Options) *data.Source {
	o.Classes = []string{"normal", "nodule"}
	return source(ctx, count, o, func(all *data.Set, i int) {
		s := DrawScan(o.Seed, i)
		all.AddCase(fmt.Sprintf("scan-%04d", i), s.Label, s.Slices)
	})
}

func scanDice(seed uint64, index int) (_ dice, firstNoduleSlice int) {
	random := dice{rand.New(rand.NewPCG(seed, 1<<32+uint64(index)))}
	return random, random.IntN(ScanSlices - NoduleSlices + 1)
}

// HoldsNodule reports whether a slice of a scan, counted from 0, shows its nodule.
func HoldsNodule(seed uint64, index, slice int) bool {
	_, first := scanDice(seed, index)
	return index%2 == 1 && first <= slice && slice < first+NoduleSlices
}

// DrawScan draws the same scan whenever it is given the same seed and index. Each slice has vessels and noise of its own.
func DrawScan(seed uint64, index int) Scan {
	random, first := scanDice(seed, index)
	s, c := Scan{Label: index % 2}, newChest(random)
	c.paintBody(random)
	n := newNodule(Benign+random.IntN(2), random)
	body, centre := c.grey, c.placeNodule(n.radius, random)
	gain, noise := random.scanner()
	for slice := range ScanSlices {
		c.grey = slices.Clone(body)
		for _, lung := range c.lungs {
			c.paintVessels(lung, random)
		}
		if cut := n; HoldsNodule(seed, index, slice) {
			off := float64(2*(slice-first)+1)/NoduleSlices - 1 // from the ball's centre, in radii
			cut.radius *= math.Sqrt(1 - off*off)
			c.paintNodule(cut, centre)
		}
		s.Slices = append(s.Slices, c.scan(gain, noise, random))
	}
	return s
}
