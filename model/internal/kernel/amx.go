package kernel

// AMX multiplies bfloat16, which keeps 8 bits of a float32's 24. So each value is split into its nearest
// bfloat16 and the nearest to what that leaves, and a·b is summed in float32 as high·high + high·low + low·high.
// That is within 2⁻¹⁵ of each product, and several times as fast as AVX-512.
//
// A split operand is panels of amxSide rows of a, or columns of b. A panel is steps of amxDepth along k, and
// a step is a tile of high halves and one of low halves. A word of a tile pairs the values at k and k+amxSide.
const (
	amxSide    = 16
	amxDepth   = 2 * amxSide
	amxStrip   = 2 * amxSide // the assembly takes two panels of each operand at once
	tileFloats = amxSide * amxSide
	stepFloats = 2 * tileFloats

	amxRows, amxCols, amxSteps = 384, 512, 12 // of a block
	// An operand of up to cachedFloats stays in the second-level cache. One of up to sharedFloats is split once for all tasks.
	cachedFloats, sharedFloats = 128 << 10, 1 << 20
)

// amxFuncs is the assembly, which amx_linux_amd64.s describes. Strides are in bytes.
type amxFuncs struct {
	split    func(dst, src *float32, rows, count, srcRow, srcStep, srcSecond, dstStep, dstLow, masks int)
	turn     func(tiles *float32, count int)
	multiply func(a, b, c, after *float32, offsets *int, steps, down, across, aPanel, aLow, bPanel, cRow, fetch, add int)
}

// splits reports whether AMX takes a product with this b. A small one would be mostly padding.
func (s *isa) splits(n, k int) bool { return s.amx != nil && n > amxSide && k >= amxDepth }

// A factor is some rows of a product's a, or columns of its b, as float32.
type factor struct {
	Rows
	width, k int
	kDown    bool // k runs down the rows
	isB      bool
}

func (f factor) part(first, width, at, depth int) factor {
	if f.width, f.k = min(width, f.width-first), min(depth, f.k-at); f.kDown {
		f.Rows = f.From(at, first)
	} else {
		f.Rows = f.From(first, at)
	}
	return f
}

func panelFloats(k int) int { return ceilDiv(k, amxDepth) * stepFloats }

func splitFloats(width, k int) int { return 2 * ceilDiv(width, amxStrip) * panelFloats(k) }

// lanes masks the first n of a vector.
func lanes(n int) int { return 1<<max(0, min(n, amxSide)) - 1 }

// splitRows splits rows of k values. Each goes to a line of every step, and its low halves lie low further on.
func (s *isa) splitRows(dst []float32, src Rows, rows, k, step, low int) {
	whole, rest := k/amxDepth, k%amxDepth
	_, _ = src.Data[(rows-1)*src.Stride+k-1], dst[(k-1)/amxDepth*step+low+rows*amxSide-1]
	for _, part := range [...]struct{ first, count, masks int }{{0, whole, -1}, {whole, min(rest, 1), lanes(rest) | lanes(rest-amxSide)<<amxSide}} {
		if part.count > 0 {
			s.amx.split(&dst[part.first*step], &src.Data[part.first*amxDepth], rows, part.count,
				src.Stride*floatBytes, amxDepth*floatBytes, amxSide*floatBytes, step*floatBytes, low*floatBytes, part.masks)
		}
	}
}

// splitColumns splits one step of the columns, from up to amxDepth rows. It pads them with zeros.
func (s *isa) splitColumns(dst []float32, src Rows, rows, cols, panel int) {
	whole, rest := cols/amxSide, cols%amxSide
	_, _ = src.Data[(rows-1)*src.Stride+cols-1], dst[(cols-1)/amxSide*panel+stepFloats-1]
	paired, single := max(rows-amxSide, 0), min(rows, amxSide)
	for _, lines := range [...]struct{ first, end, halves int }{{0, paired, 1<<amxSide | 1}, {paired, single, 1}, {single, amxSide, 0}} {
		for _, part := range [...]struct{ first, count, mask int }{{0, whole, lanes(amxSide)}, {whole, min(rest, 1), lanes(rest)}} {
			if lines.first < lines.end && part.count > 0 {
				s.amx.split(&dst[part.first*panel+lines.first*amxSide], &src.From(min(lines.first, rows-1), part.first*amxSide).Data[0], lines.end-lines.first, part.count,
					src.Stride*floatBytes, amxSide*floatBytes, amxSide*src.Stride*floatBytes, panel*floatBytes, tileFloats*floatBytes, part.mask*lines.halves)
			}
		}
	}
}

// split leaves rubbish past the factor's width, which reaches only sums that nobody reads.
func (s *isa) split(dst []float32, f factor) {
	panel, turned := panelFloats(f.k), f.kDown != f.isB // a line of a's tiles runs along k, and one of b's across it
	for at := 0; at < f.k && f.kDown; at += amxDepth {
		s.splitColumns(dst[at/amxDepth*stepFloats:], f.From(at, 0), min(amxDepth, f.k-at), f.width, panel)
	}
	for first := 0; first < f.width; first += amxSide {
		tiles := dst[first/amxSide*panel:][:panel]
		if !f.kDown {
			s.splitRows(tiles, f.From(first, 0), min(amxSide, f.width-first), f.k, stepFloats, tileFloats)
		}
		if turned {
			s.amx.turn(&tiles[0], panel/tileFloats)
		}
	}
}

// splitWhole is split on the engine's threads.
func (e *Engine) splitWhole(dst *[]float32, f factor) []float32 {
	e.splitting.dst, e.splitting.factor = Resize(dst, splitFloats(f.width, f.k)), f
	Each(e, ceilDiv(f.width, amxStrip), e, func(e *Engine, strip int) {
		f := e.splitting.factor
		e.isa.split(e.splitting.dst[2*strip*panelFloats(f.k):], f.part(strip*amxStrip, amxStrip, 0, f.k))
	})
	e.splitting.dst, e.splitting.factor = nil, factor{}
	return *dst
}

// splitProduct is c = a·b or c += a·b on split operands. c must have room for whole strips.
type splitProduct struct {
	a, b                 []float32
	c                    Rows
	m, n                 int
	offsets              []int // of a's steps, in bytes, with the furthest last
	aPanel, aLow, bPanel int
	add                  bool
	// after, if set, is the strip of b that the caller reads next. Each strip is then fetched into the cache ahead of its use.
	after []float32
}

func (s *isa) multiplyStrips(p *splitProduct) {
	steps, down, across := len(p.offsets), ceilDiv(p.m, amxStrip), ceilDiv(p.n, amxStrip)
	_ = p.a[(2*down-1)*p.aPanel+p.offsets[steps-1]/floatBytes+p.aLow+tileFloats-1]
	_ = p.b[(2*across-1)*p.bPanel+steps*stepFloats-1]
	_ = p.c.Data[(down*amxStrip-1)*p.c.Stride+across*amxStrip-1]
	after, fetch, add := &p.b[0], 0, 0
	if len(p.after) > 0 {
		after, fetch = &p.after[0], ceilDiv(stepFloats/lineFloats, down)
	}
	if p.add {
		add = 1
	}
	s.amx.multiply(&p.a[0], &p.b[0], &p.c.Data[0], after, &p.offsets[0], steps, down, across,
		p.aPanel*floatBytes, p.aLow*floatBytes, p.bPanel*floatBytes, p.c.Stride*floatBytes, fetch, add)
}

// sumsFor cuts room for a block's sums from the front of memory. Their rows are an odd number of cache lines apart.
func sumsFor(w *worker, rows, cols, more int) (sums Rows, rest []float32) {
	stride := cols + lineFloats
	memory := w.scratch(rows*stride + more)
	return Rows{memory[:rows*stride], stride}, memory[rows*stride:]
}

var stepOffsets = func() (offsets [amxSteps]int) {
	for i := range offsets {
		offsets[i] = i * stepFloats * floatBytes
	}
	return offsets
}()

func (p *blocked) factors() (a, b factor) {
	a, b = factor{Rows{p.a, p.k}, p.m, p.k, p.aTransposed, false}, factor{Rows{p.b, p.n}, p.n, p.k, true, true}
	if p.aTransposed {
		a.Stride = p.m
	}
	return a, b
}

// planSplit sizes the blocks, which changes no result, and splits the small operands that several of them read.
func (e *Engine) planSplit() {
	p := &e.blocked
	p.rows, p.cols = evenly(p.m, amxRows, amxStrip), evenly(p.n, amxCols, amxStrip)
	if p.n*p.k <= cachedFloats && p.m >= 4*amxStrip && !p.aTransposed { // then few rows at a time stay in the first-level cache
		p.rows, p.cols = evenly(p.m, max(amxStrip, 8192/(p.n+p.k)), amxStrip), evenly(p.n, p.n, amxStrip)
	}
	p.shrink(4*e.Threads-3, amxStrip, amxStrip)
	a, b := p.factors()
	if p.parts == 1 && p.cols < p.n && p.m*p.k <= sharedFloats {
		p.a, p.aInPanels = e.splitWhole(&e.scratch[1], a), true
	}
	if p.parts == 1 && p.rows < p.m && p.n*p.k <= sharedFloats && !p.bInPanels {
		p.b, p.bInPanels = e.splitWhole(&e.scratch[2], b), true
	}
}

func (e *Engine) multiplySplit(w *worker, task int) {
	p := &e.blocked
	block, depth := p.block(task), evenly(ceilDiv(p.k, p.parts), amxSteps*amxDepth, amxDepth)
	sums, memory := sumsFor(w, p.rows, p.cols, depth*(p.rows+p.cols))
	a, b := p.factors()
	whole := func(panels []float32, first, at int) []float32 {
		return panels[min(first/amxSide*panelFloats(p.k)+at/amxDepth*stepFloats, len(panels)-1):]
	}
	for at := block.from; at < block.until; at += depth {
		k := min(depth, block.until-at)
		q := splitProduct{
			a: memory, b: memory[depth*p.rows:], c: sums, m: block.rows, n: block.cols, offsets: stepOffsets[:ceilDiv(k, amxDepth)],
			aPanel: panelFloats(k), aLow: tileFloats, bPanel: panelFloats(k), add: at > block.from,
		}
		if p.aInPanels {
			q.a, q.aPanel = whole(p.a, block.row, at), panelFloats(p.k)
		} else {
			e.isa.split(q.a, a.part(block.row, block.rows, at, k))
		}
		if p.bInPanels {
			q.b, q.bPanel = whole(p.b, block.col, at), panelFloats(p.k)
		} else {
			e.isa.split(q.b, b.part(block.col, block.cols, at, k))
		}
		if cached := p.cols >= p.n && block.row > 0 && p.n*p.k <= cachedFloats; p.bInPanels && !cached {
			if q.after = whole(p.b, block.col, at+depth); at+depth >= block.until {
				q.after = whole(p.b, block.col+p.cols, 0)
			}
		}
		e.isa.multiplyStrips(&q)
	}
	e.emit(&block.c, sums, block.row, block.col, block.rows, block.cols)
}
