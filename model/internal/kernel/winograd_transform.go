package kernel

// maxSide is the side of the largest Winograd tile.
const maxSide = 6

// A matrix is one Winograd transform T, which turns a square d into T·d·Tᵀ.
type matrix struct {
	t   [][]float32
	add bool // add to the destination
}

// transformFunc applies one matrix to n channels. Offsets and strides are in bytes.
// Bit 8i+j of a mask says that cell (i, j) exists.
type transformFunc func(dst, src *float32, n, dstAt, dstRow, dstCol, srcAt, srcRow, srcCol int, dstMask, srcMask uint64)

// A grid is a square of cells, each a run of channels; cell (i, j) starts at
// data[at+i*row+j*col]. Only rows top..bottom-1 and columns left..right-1 exist:
// the others read as zero and are not written.
type grid struct {
	data                     []float32
	at, row, col             int
	top, bottom, left, right int
}

// square is a whole grid whose cells lie step apart.
func square(data []float32, at, side, step int) grid {
	return grid{data: data, at: at, row: side * step, col: step, bottom: side, right: side}
}

// mask marks the cells that exist, and checks that they hold n channels each.
func (g *grid) mask(n int) uint64 {
	_, _ = g.data[g.at+g.top*g.row+g.left*g.col], g.data[g.at+(g.bottom-1)*g.row+(g.right-1)*g.col+n-1]
	const everyRow = 0x0101010101010101
	return (1<<uint(g.right) - 1<<uint(g.left)) * everyRow & (1<<uint(8*g.bottom) - 1<<uint(8*g.top))
}

// transform applies winogradMatrices[which] to n channels.
func (s *isa) transform(which int, dst, src *grid, n int) {
	done := s.vectorised(n)
	if done > 0 {
		s.transforms[which](&dst.data[0], &src.data[0], done,
			dst.at*floatBytes, dst.row*floatBytes, dst.col*floatBytes,
			src.at*floatBytes, src.row*floatBytes, src.col*floatBytes, dst.mask(n), src.mask(n))
	}
	for ; done < n; done += portableChannels {
		winogradMatrices[which].portable(dst, src, done, min(portableChannels, n-done))
	}
}

const portableChannels = 64

func (m *matrix) portable(dst, src *grid, first, n int) {
	for i := dst.top; i < dst.bottom; i++ {
		var half [maxSide][portableChannels]float32 // row i of T·d
		for k := src.top; k < src.bottom; k++ {
			for j := src.left; j < src.right && m.t[i][k] != 0; j++ {
				AddScaled(half[j][:n], m.t[i][k], src.data[src.at+k*src.row+j*src.col+first:])
			}
		}
		for j := dst.left; j < dst.right; j++ {
			cell := dst.data[dst.at+i*dst.row+j*dst.col+first:][:n]
			if !m.add {
				clear(cell)
			}
			for k, t := range m.t[j] {
				if t != 0 {
					AddScaled(cell, t, half[k][:])
				}
			}
		}
	}
}
