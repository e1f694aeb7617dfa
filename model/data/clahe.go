package data

// MaxCLAHE is the highest clip limit. From 2 to 4 is usual.
const MaxCLAHE = 40

const (
	claheTiles   = 8  // a side, at most
	claheMinTile = 16 // pixels a side, so that a tile has as many pixels as there are levels
)

// equalise applies contrast-limited adaptive histogram equalisation in place. No level may take
// more than limit times its even share of a tile. A colour image keeps its hues.
func (p pixels) equalise(size int, limit float64) pixels {
	if limit == 0 {
		return p
	}
	grey, channels := p, len(p)/(size*size)
	if channels == 3 {
		grey = p.luma()
	}
	tiles := max(1, min(claheTiles, size/claheMinTile))
	curves := make([][256]float32, tiles*tiles)
	for i, level := range grey {
		curves[i/size*tiles/size*tiles+i%size*tiles/size][level]++
	}
	for i := range curves {
		histogramToCurve(&curves[i], float32(limit))
	}
	// between gives the two tiles whose centres lie around a pixel, and the weight of the second.
	between := func(at int) (first, second int, weight float32) {
		place := max(0, (float32(at)+0.5)*float32(tiles)/float32(size)-0.5)
		first = int(place)
		return first, min(first+1, tiles-1), place - float32(first)
	}
	for y := range size {
		top, bottom, down := between(y)
		for x := range size {
			left, right, across := between(x)
			level := grey[y*size+x]
			row := func(tile int) float32 {
				return (1-across)*curves[tile*tiles+left][level] + across*curves[tile*tiles+right][level]
			}
			change := int((1-down)*row(top)+down*row(bottom)+0.5) - int(level)
			for i := (y*size + x) * channels; i < (y*size+x+1)*channels; i++ {
				p[i] = byte(max(0, min(255, int(p[i])+change)))
			}
		}
	}
	return p
}

func histogramToCurve(counts *[256]float32, limit float32) {
	var total, excess, below float32
	for _, count := range counts {
		total += count
	}
	for level, count := range counts {
		counts[level] = min(count, limit*total/256)
		excess += count - counts[level]
	}
	for level, count := range counts {
		below += count + excess/256
		counts[level] = 255 * below / total
	}
}
