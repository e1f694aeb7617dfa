package xai

import (
	"cmp"
	"image"
	"iter"
	"math"
	"math/rand/v2"
	"slices"
)

// A grid is a heat map at its own resolution, row by row, with values from 0 to 1.
type grid struct {
	width, height int
	cells         []float32
}

// flat reports whether the map points nowhere.
func (g grid) flat() bool { return slices.Min(g.cells) == slices.Max(g.cells) }

func (g grid) shuffled(random *rand.Rand) grid {
	g.cells = slices.Clone(g.cells)
	random.Shuffle(len(g.cells), func(i, j int) { g.cells[i], g.cells[j] = g.cells[j], g.cells[i] })
	return g
}

// enlarged yields the map's rows at an image's size, in one reused buffer. It uses a cubic B-spline,
// whose peak can lie between cells; a bilinear map always peaks at a cell's centre.
func (g grid) enlarged(size image.Point) iter.Seq2[int, []float32] {
	return func(yield func(int, []float32) bool) {
		columns := make([]spline, size.X)
		for x := range columns {
			columns[x] = splineAt(x, size.X, g.width)
		}
		narrow, row := make([]float32, g.width), make([]float32, size.X)
		for y := range size.Y {
			down := splineAt(y, size.Y, g.height)
			for x := range narrow {
				narrow[x] = down.of(g.cells[x:], g.width)
			}
			for x, across := range columns {
				row[x] = across.of(narrow, 1)
			}
			if !yield(y, row) {
				return
			}
		}
	}
}

// A spline holds the four cells nearest to a pixel's centre along one axis, and their weights.
type spline struct {
	cells   [4]int
	weights [4]float32
}

func splineAt(pixel, pixels, cells int) spline {
	position := (float64(pixel)+0.5)*float64(cells)/float64(pixels) - 0.5
	before := math.Floor(position)
	t := float32(position - before)
	far := func(d float32) float32 { return d * d * d / 6 }
	near := func(d float32) float32 { return (4 - 6*d*d + 3*d*d*d) / 6 }
	s := spline{weights: [4]float32{far(1 - t), near(t), near(1 - t), far(t)}}
	for i := range s.cells {
		s.cells[i] = min(max(int(before)-1+i, 0), cells-1)
	}
	return s
}

func (s spline) of(values []float32, stride int) float32 {
	var sum float32
	for i, cell := range s.cells {
		sum += s.weights[i] * values[cell*stride]
	}
	return sum
}

// peak returns the hottest pixel of the enlarged map and its heat, or the centre and zero if there is none.
func (g grid) peak(size image.Point) (at image.Point, hottest float32) {
	at = size.Div(2)
	if g.flat() {
		return at, 0
	}
	for y, row := range g.enlarged(size) {
		if heat := slices.Max(row); heat > hottest {
			at, hottest = image.Pt(slices.Index(row, heat), y), heat
		}
	}
	return at, hottest
}

// hottestFirst orders a square image's pixels by heat. Much of a map is often exactly zero. Those
// pixels go cell by cell in a random order, so that neither their place nor speckle decides a score.
func (g grid) hottestFirst(size int, random *rand.Rand) []int {
	cellRank := random.Perm(len(g.cells))
	order, heat, ties := make([]int, size*size), make([]float32, size*size), make([]int, size*size)
	for y, row := range g.enlarged(image.Pt(size, size)) {
		for x := range row {
			i := y*size + x
			order[i], heat[i], ties[i] = i, row[x], cellRank[y*g.height/size*g.width+x*g.width/size]
		}
	}
	slices.SortFunc(order, func(a, b int) int {
		return cmp.Or(cmp.Compare(heat[b], heat[a]), ties[a]-ties[b], a-b)
	})
	return order
}
