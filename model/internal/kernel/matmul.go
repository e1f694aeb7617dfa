package kernel

// A block of a large product keeps its operands in the second-level cache.
const (
	blockRows, blockCols, blockDepth = 384, 256, 384

	widestPanel = 64
	// stripRows of a transposed a are copied together, so that a tile reads it in order.
	stripRows = 8 * tileRows
	// leastTasks keeps the threads evenly loaded.
	leastTasks = 16
)

// blocked is a large product c = a·b or c += a·b, with c of m×n and row-major. The tiles read b
// in panels: a few columns, one row after another.
type blocked struct {
	a, b, c     []float32
	m, n, k     int
	aTransposed bool // a is stored as k×m
	bInPanels   bool // else b is row-major, and each task copies what it needs
	add         bool

	rows, cols, parts int // of a block; and how many partial sums share k
	partials          []float32
}

// packTransposed sets panels to those of the transpose of w, which is n×k.
func (e *Engine) packTransposed(panels, w []float32, n, k int) {
	e.blocked = blocked{b: w, c: panels, n: n, k: k}
	Each(e, ceilDiv(n, widestPanel), e, func(e *Engine, task int) {
		p := &e.blocked
		for col, end := task*widestPanel, min((task+1)*widestPanel, p.n); col < end; {
			width := e.isa.panel(end - col)
			e.isa.transposeStrided(p.c[col*p.k:], p.b[col*p.k:], width, p.k, width, p.k)
			col += width
		}
	})
	e.blocked = blocked{}
}

func (e *Engine) multiplyBlocked(p blocked) {
	p.rows, p.cols, p.parts = evenly(p.m, blockRows, stripRows), evenly(p.n, blockCols, widestPanel), 1
	blocks := func() int { return ceilDiv(p.m, p.rows) * ceilDiv(p.n, p.cols) }
	if p.aTransposed { // a weight gradient, whose k is long; the parts depend on the shape alone
		p.parts = max(1, min(leastTasks/blocks(), p.k/(2*blockDepth)))
	}
	for blocks()*p.parts < leastTasks && (p.rows > stripRows || p.cols > widestPanel) {
		if p.cols > widestPanel && (2*p.cols > p.rows || p.rows == stripRows) {
			p.cols = evenly(p.cols, p.cols/2, widestPanel)
		} else {
			p.rows = evenly(p.rows, p.rows/2, stripRows)
		}
	}
	p.partials = Resize(&e.scratch[3], (p.parts-1)*p.m*p.n)
	e.blocked = p
	Each(e, blocks()*p.parts, e, (*Engine).multiplyBlock)
	if p.parts > 1 {
		Each(e, ceilDiv(p.m, stripRows), e, (*Engine).addPartials)
	}
	e.blocked = blocked{}
}

// evenly cuts total into the fewest pieces of about most, and rounds a piece up to whole units.
func evenly(total, most, unit int) int {
	return ceilDiv(ceilDiv(total, ceilDiv(total, most)), unit) * unit
}

func (e *Engine) addPartials(task int) {
	p := &e.blocked
	first, end := task*stripRows*p.n, min((task+1)*stripRows, p.m)*p.n
	sum := Row(p.c[first:])
	e.Run(Add, p.parts-1, end-first, sum, sum, Rows{p.partials[first:], p.m * p.n})
}

func (e *Engine) multiplyBlock(task int) {
	p := &e.blocked
	down, across := ceilDiv(p.m, p.rows), ceilDiv(p.n, p.cols)
	row, left, part := task/across%down*p.rows, task%across*p.cols, task/(across*down)
	rows, right := min(p.rows, p.m-row), min(left+p.cols, p.n)
	first, end, c := part*p.k/p.parts, (part+1)*p.k/p.parts, p.c
	if part > 0 {
		c = p.partials[(part-1)*p.m*p.n:]
	}
	depth := evenly(end-first, blockDepth, lineFloats)
	copies := e.borrow(depth * (p.rows + p.cols))
	defer e.giveBack(copies)
	strips, panels := copies[:depth*p.rows], copies[depth*p.rows:]
	for at := first; at < end; at += depth {
		tile := product{k: min(depth, end-at), cRow: p.n, add: at > first || p.add && part == 0}
		if p.aTransposed {
			e.copyPanels(strips, Rows{p.a, p.m}.From(at, row), tile.k, rows, stripRows)
		}
		if !p.bInPanels {
			e.copyPanels(panels, Rows{p.b, p.n}.From(at, left), tile.k, right-left, 0)
		}
		for col := left; col < right; col += tile.n {
			tile.n = e.isa.panel(right - col)
			tile.b, tile.bRow = panels[(col-left)*tile.k:], tile.n
			if p.bInPanels {
				tile.b, tile.ahead = p.b[col*p.k+at*tile.n:], e.piece(col+tile.n, at, depth)
				if col+tile.n == right && at+depth < end {
					tile.ahead = e.piece(left, at+depth, depth)
				}
			}
			if !p.aTransposed {
				tile.a, tile.c, tile.m, tile.aRow, tile.aCol = p.a[row*p.k+at:], c[row*p.n+col:], rows, p.k, 1
				e.isa.multiply(&tile)
				continue
			}
			for top := 0; top < rows; top += stripRows {
				tile.m = min(stripRows, rows-top)
				tile.a, tile.c, tile.aRow, tile.aCol = strips[top*tile.k:], c[(row+top)*p.n+col:], 1, tile.m
				e.isa.multiply(&tile)
			}
		}
	}
}

// piece is some rows of the panel that starts at col, or nothing past the last panel.
func (e *Engine) piece(col, at, depth int) []float32 {
	p := &e.blocked
	width := e.isa.panel(p.n - col)
	return p.b[col*p.k+at*width:][:min(depth, p.k-at)*width]
}

// copyPanels cuts src into panels of one width, or with zero of the tiles' own widths.
func (e *Engine) copyPanels(dst []float32, src Rows, rows, cols, width int) {
	const together = 16 // rows, so that the source is read nearly in order
	for row := 0; row < rows; row += together {
		for col, n := 0, 0; col < cols; col += n {
			if n = min(width, cols-col); width == 0 {
				n = e.isa.panel(cols - col)
			}
			e.Run(Copy, min(together, rows-row), n, Rows{dst[col*rows+row*n:], n}, src.From(row, col))
		}
	}
}
