// Package phantom draws synthetic chest CT slices, each with a nodule at a known place or with none.
package phantom

import (
	"context"
	"fmt"
	"image"
	"math"
	"math/rand/v2"

	"consilium/model/data"
)

// Side is the side at which phantoms are drawn, in pixels.
const Side = 128

// The labels.
const (
	Normal = iota
	Benign
	Malignant
	classes
)

// A Phantom is a synthetic chest CT slice.
type Phantom struct {
	Image *image.Gray
	Label int
	// Nodule and Radius are in the image's pixels. The radius is zero if there is no nodule.
	Nodule image.Point
	Radius float64
}

// Source returns count synthetic training images, with a fifth as many for validation and a third
// as many for testing. The classes are equally common. Test image i is Draw(o.Seed, i).
// It stops short if ctx ends.
func Source(ctx context.Context, count int, o data.Options) *data.Source {
	o.Classes = []string{"normal", "benign", "malignant"}
	return source(ctx, count, o, func(all *data.Set, i int) {
		p := Draw(o.Seed, i)
		all.Add(fmt.Sprintf("phantom-%04d", i), p.Label, p.Image)
	})
}

func source(ctx context.Context, count int, o data.Options, add func(all *data.Set, i int)) *data.Source {
	all := data.NewSet(o)
	draw := func(images int) *data.Set {
		var indices []int
		for i := 0; i < images && ctx.Err() == nil; i++ {
			indices = append(indices, all.Len())
			add(all, indices[i])
		}
		return all.Subset(indices)
	}
	src := &data.Source{All: all, NamedTest: true}
	src.Test = draw(count / 3) // first, so that its indices start at 0
	src.Validation = draw(count / 5)
	src.Train = draw(count)
	return src
}

// Draw draws the same phantom whenever it is given the same seed and index.
func Draw(seed uint64, index int) Phantom {
	random := dice{rand.New(rand.NewPCG(seed, uint64(index)))}
	p := Phantom{Label: index % classes}
	c := newChest(random)
	c.paintBody(random)
	for _, lung := range c.lungs {
		c.paintVessels(lung, random)
	}
	if p.Label != Normal {
		n := newNodule(p.Label, random)
		centre := c.placeNodule(n.radius, random)
		c.paintNodule(n, centre)
		x, y := c.toPixel(centre)
		p.Nodule, p.Radius = image.Pt(int(x), int(y)), n.radius*c.scale
	}
	gain, noise := random.scanner()
	p.Image = c.scan(gain, noise, random)
	return p
}

type dice struct{ *rand.Rand }

func (d dice) between(low, high float64) float64 { return low + (high-low)*d.Float64() }

func (d dice) scanner() (gain, noise float64) { return d.between(0.9, 1.1), d.between(0.015, 0.04) }

func (d dice) angle() float64 { return d.between(0, 2*math.Pi) }

// A nodule is a blob whose edge lies at a distance that depends on the direction.
type nodule struct {
	radius, density float64
	lobes, spicules ripple
}

// A ripple is a wave around an outline. Its depth is a fraction of the radius.
type ripple struct{ count, phase, depth float64 }

func (r ripple) at(angle float64) float64 { return math.Cos(r.count*angle + r.phase) }

// newNodule makes a benign nodule small, round and smooth, and a malignant one larger, lobulated
// and often spiculated.
func newNodule(label int, random dice) nodule {
	n := nodule{density: random.between(0.68, 0.88)}
	if label == Benign {
		n.radius = random.between(0.055, 0.08)
		n.lobes = ripple{2, random.angle(), random.between(0, 0.06)}
		return n
	}
	n.radius = random.between(0.095, 0.135)
	n.lobes = ripple{float64(3 + random.IntN(3)), random.angle(), random.between(0.08, 0.2)}
	n.spicules = ripple{float64(7 + random.IntN(5)), random.angle(), max(random.between(-0.2, 0.6), 0)}
	return n
}

func (n nodule) edge(angle float64) float64 {
	spike := math.Pow(max(n.spicules.at(angle+0.2*n.lobes.at(angle)), 0), 6)
	return n.radius * (1 + n.lobes.depth*n.lobes.at(angle) + n.spicules.depth*spike)
}
