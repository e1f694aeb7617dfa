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

// blocked is a large product c = a·b or c += a·b, with c of m×n. The tiles read b
// in panels: a few columns, one row after another.
type blocked struct {
	a, b        []float32
	c           output
	m, n, k     int
	aTransposed bool // a is stored as k×m
	exact       bool // not for AMX
	aInPanels   bool // which only AMX has use for
	bInPanels   bool // else b is row-major, and each task copies what it needs

	rows, cols, parts int // of a block; and how many partial sums share k
	partials          []float32
}

// packTransposed sets *panels to those of the transpose of w, which is n×k.
func (e *Engine) packTransposed(panels *[]float32, w []float32, n, k int, exact bool) {
	if !exact && e.isa.splits(n, k) {
		e.keep(panels, splitFloats(n, k))
		e.splitWhole(panels, factor{Rows{w, k}, n, k, false, true})
		return
	}
	e.blocked = blocked{a: e.keep(panels, n*k), b: w, n: n, k: k}
	Each(e, ceilDiv(n, widestPanel), e, func(e *Engine, task int) {
		p := &e.blocked
		for col, end := task*widestPanel, min((task+1)*widestPanel, p.n); col < end; {
			width := e.isa.panel(end - col)
			e.isa.transposeStrided(p.a[col*p.k:], p.b[col*p.k:], width, p.k, width, p.k)
			col += width
		}
	})
	e.blocked = blocked{}
}

func (e *Engine) multiplyBlocked(product blocked) {
	e.blocked = product
	p, multiply := &e.blocked, (*Engine).multiplyBlock
	p.rows, p.cols, p.parts = evenly(p.m, blockRows, stripRows), evenly(p.n, blockCols, widestPanel), 1
	if p.aTransposed { // a weight gradient, whose k is long; the parts depend on the shape alone
		p.parts = max(1, min(leastTasks/p.blocks(), p.k/(2*blockDepth)))
	}
	if p.exact || !e.isa.splits(p.n, p.k) {
		p.shrink(leastTasks, stripRows, widestPanel)
	} else {
		e.planSplit()
		multiply = (*Engine).multiplySplit
	}
	p.partials = Resize(&e.scratch[3], (p.parts-1)*p.m*p.n)
	eachWith(e, p.blocks()*p.parts, e, multiply)
	if p.parts > 1 {
		Each(e, ceilDiv(p.m, stripRows), e, (*Engine).addPartials)
	}
	e.blocked = blocked{}
}

func (p *blocked) blocks() int { return ceilDiv(p.m, p.rows) * ceilDiv(p.n, p.cols) }

// shrink halves the blocks, down to whole units, until they make enough tasks.
func (p *blocked) shrink(tasks, rowUnit, colUnit int) {
	for p.blocks()*p.parts < tasks && (p.rows > rowUnit || p.cols > colUnit) {
		if p.cols > colUnit && (2*p.cols > p.rows || p.rows == rowUnit) {
			p.cols = evenly(p.cols, p.cols/2, colUnit)
		} else {
			p.rows = evenly(p.rows, p.rows/2, rowUnit)
		}
	}
}

// evenly cuts total into the fewest pieces of about most, and rounds a piece up to whole units.
func evenly(total, most, unit int) int {
	return ceilDiv(ceilDiv(total, ceilDiv(total, most)), unit) * unit
}

// A block is one task's part of c, and of k.
type block struct {
	c                    output
	row, col, rows, cols int
	from, until          int
}

// block numbers the tasks so that the threads divide the larger operand between them.
func (p *blocked) block(task int) block {
	down, across := ceilDiv(p.m, p.rows), ceilDiv(p.n, p.cols)
	row, col, part := task/across%down*p.rows, task%across*p.cols, task/(across*down)
	if p.n > p.m {
		row, col = task%down*p.rows, task/down%across*p.cols
	}
	b := block{p.c, row, col, min(p.rows, p.m-row), min(p.cols, p.n-col), part * p.k / p.parts, (part + 1) * p.k / p.parts}
	if part > 0 {
		b.c = output{Rows: Rows{p.partials[(part-1)*p.m*p.n:], p.n}}
	}
	return b
}

func (e *Engine) addPartials(task int) {
	p := &e.blocked
	first, end := task*stripRows*p.n, min((task+1)*stripRows, p.m)*p.n
	sum := Row(p.c.Data[first:])
	e.Run(Add, p.parts-1, end-first, sum, sum, Rows{p.partials[first:], p.m * p.n})
}

func (e *Engine) multiplyBlock(w *worker, task int) {
	p := &e.blocked
	b := p.block(task)
	left, right, first, end := b.col, b.col+b.cols, b.from, b.until
	depth := evenly(end-first, blockDepth, lineFloats)
	copies := w.scratch(depth * (p.rows + p.cols))
	strips, panels := copies[:depth*p.rows], copies[depth*p.rows:]
	for at := first; at < end; at += depth {
		tile := product{k: min(depth, end-at), cRow: p.n, add: at > first || b.c.add}
		if p.aTransposed {
			e.copyPanels(strips, Rows{p.a, p.m}.From(at, b.row), tile.k, b.rows, stripRows)
		}
		if !p.bInPanels {
			e.copyPanels(panels, Rows{p.b, p.n}.From(at, left), tile.k, b.cols, 0)
		}
		for col := left; col < right; col += tile.n {
			tile.n = e.isa.panel(right - col)
			tile.b, tile.bRow = panels[(col-left)*tile.k:], tile.n
			if p.bInPanels {
				tile.b, tile.ahead = p.b[col*p.k+at*tile.n:], e.piece(col+tile.n, first, depth)
				if col+tile.n < right {
					tile.ahead = e.piece(col+tile.n, at, depth)
				} else if at+depth < end {
					tile.ahead = e.piece(left, at+depth, depth)
				}
			}
			if !p.aTransposed {
				tile.a, tile.c, tile.m, tile.aRow, tile.aCol = p.a[b.row*p.k+at:], b.c.From(b.row, col).Data, b.rows, p.k, 1
				e.isa.multiply(&tile)
				continue
			}
			for top := 0; top < b.rows; top += stripRows {
				tile.m = min(stripRows, b.rows-top)
				tile.a, tile.c, tile.aRow, tile.aCol = strips[top*tile.k:], b.c.From(b.row+top, col).Data, 1, tile.m
				e.isa.multiply(&tile)
			}
		}
	}
	e.emitInPlace(&b.c, b.row, b.col, b.rows, b.cols)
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
