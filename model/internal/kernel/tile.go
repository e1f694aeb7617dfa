package kernel

const (
	tileRows = 6 // rows of the result that one assembly tile keeps in registers
	// transposeBlock is the side of the squares that the assembly transposes.
	transposeBlock = 8
)

// tileFunc computes a column of tiles of a product. Strides are in bytes, and
// aSkip and bSkip lead from the end of one run to the start of the next.
type tileFunc func(a, b, c, ahead *float32, tiles, k, runs, aRow, aCol, aSkip, bRow, bSkip, cRow, aheadStep, add int)

// A tileSet holds the tiles of one width, by their number of rows.
type tileSet struct {
	width               int
	broadcast, lanewise [tileRows]tileFunc
}

// product is c = a·b, or c += a·b, with a of m×k and b of k×n. With runs above 1 it
// sums that many products whose operands lie aRun and bRun apart, which lets a
// convolution read its image in place.
type product struct {
	a, b, c                []float32
	m, n, k                int
	aRow, aCol, bRow, cRow int
	runs, aRun, bRun       int
	add                    bool
	// lanewise makes each element of a the first of n values, one for each column, as a depthwise convolution has it.
	lanewise bool
	ahead    []float32 // what the caller reads next; fetched into the cache meanwhile
}

func (s *isa) multiply(p *product) {
	runs, add, aLane := max(p.runs, 1), 0, 0
	if p.add {
		add = 1
	}
	if p.lanewise {
		aLane = 1
	}
	_ = p.a[(p.m-1)*p.aRow+(p.k-1)*p.aCol+(runs-1)*p.aRun+(p.n-1)*aLane]
	_ = p.b[(p.k-1)*p.bRow+p.n-1+(runs-1)*p.bRun]
	_ = p.c[(p.m-1)*p.cRow+p.n-1]
	col, fetched, pace := 0, 0, 0
	if len(p.ahead) > 0 {
		pace = min(lineFloats, ceilDiv(len(p.ahead), ceilDiv(p.m, tileRows)*p.k*runs*ceilDiv(p.n, s.panel(p.n))))
	}
	for i := range s.tiles {
		funcs, width := &s.tiles[i].broadcast, s.tiles[i].width
		if p.lanewise {
			funcs = &s.tiles[i].lanewise
		}
		for ; col+width <= p.n; col += width {
			for row := 0; row < p.m; {
				rows := min(tileRows, p.m-row)
				tiles := (p.m - row) / rows
				// A last tile of one or two rows would wait on its few sums, so it shares with the one before.
				if left := p.m - row; left == tileRows+1 || left == tileRows+2 {
					rows = 4
				} else if tiles > 1 && (left%tileRows == 1 || left%tileRows == 2) {
					tiles--
				}
				ahead, step := &p.b[0], 0
				if fetched < len(p.ahead) {
					ahead, step = &p.ahead[fetched], pace
					fetched += tiles * p.k * runs * pace
				}
				funcs[rows-1](&p.a[row*p.aRow+col*aLane], &p.b[col], &p.c[row*p.cRow+col], ahead, tiles, p.k, runs,
					p.aRow*floatBytes, p.aCol*floatBytes, (p.aRun-p.k*p.aCol)*floatBytes,
					p.bRow*floatBytes, (p.bRun-p.k*p.bRow)*floatBytes, p.cRow*floatBytes, step*floatBytes, add)
				row += tiles * rows
			}
		}
	}
	if col < p.n {
		p.portable(col)
	}
}

// panel is how many of the columns that are left the next tile takes.
func (s *isa) panel(left int) int {
	for i := range s.tiles {
		if s.tiles[i].width <= left {
			return s.tiles[i].width
		}
	}
	return min(left, widestPanel)
}

// portable computes the columns from col on.
func (p *product) portable(col int) {
	for i := range p.m {
		c := p.c[i*p.cRow+col : i*p.cRow+p.n]
		if !p.add {
			clear(c)
		}
		for run := range max(p.runs, 1) {
			a, b := p.a[i*p.aRow+run*p.aRun:], p.b[run*p.bRun+col:]
			k := 0
			for ; p.lanewise && k < p.k; k++ {
				for j, v := range a[k*p.aCol+col:][:len(c)] {
					c[j] += v * b[k*p.bRow+j]
				}
			}
			for ; k+4 <= p.k; k += 4 {
				a0, a1, a2, a3 := a[k*p.aCol], a[(k+1)*p.aCol], a[(k+2)*p.aCol], a[(k+3)*p.aCol]
				b0, b1 := b[k*p.bRow:][:len(c)], b[(k+1)*p.bRow:][:len(c)]
				b2, b3 := b[(k+2)*p.bRow:][:len(c)], b[(k+3)*p.bRow:][:len(c)]
				for j := range c {
					c[j] += a0*b0[j] + a1*b1[j] + a2*b2[j] + a3*b3[j]
				}
			}
			for ; k < p.k; k++ {
				AddScaled(c, a[k*p.aCol], b[k*p.bRow:])
			}
		}
	}
}

// AddScaled adds scale × the head of src to dst. The compiler may fuse the two, so the bits vary with the CPU.
func AddScaled(dst []float32, scale float32, src []float32) {
	for i, v := range src[:len(dst)] {
		dst[i] += scale * v
	}
}

// Transpose sets dst (cols×rows) to the transpose of src (rows×cols).
func (e *Engine) Transpose(dst, src []float32, rows, cols int) {
	e.isa.transposeStrided(dst, src, rows, cols, rows, cols)
}

func (s *isa) transposeStrided(dst, src []float32, rows, cols, dstRow, srcRow int) {
	_, _ = dst[(cols-1)*dstRow+rows-1], src[(rows-1)*srcRow+cols-1]
	var doneRows, doneCols int
	if s.transpose != nil && rows >= transposeBlock {
		doneRows, doneCols = rows&^(transposeBlock-1), cols&^(transposeBlock-1)
		for j := 0; j < doneCols; j += transposeBlock {
			s.transpose(&dst[j*dstRow], &src[j], rows/transposeBlock, dstRow*floatBytes, srcRow*floatBytes)
		}
	}
	for j := range cols {
		i := 0
		if j < doneCols {
			i = doneRows
		}
		for ; i < rows; i++ {
			dst[j*dstRow+i] = src[i*srcRow+j]
		}
	}
}
