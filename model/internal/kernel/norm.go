package kernel

// pixelFunc runs over n channels of a row of pixels, or of 2×2 windows whose lower
// half lies below bytes on. A pixel, and a row of coef or sums, is stride bytes long.
type pixelFunc func(x, pooled, coef, sums *float32, count, n, stride, below int)

// A Norm holds per-channel coefficients for normalisation, ReLU and 2×2 max-pooling
// in one pass. The normalised value is z = Scale·x + Shift. Ties go to a window's
// first pixel, and an odd last row or column is in no window.
type Norm struct {
	Scale, Shift  []float32
	Centre        []float32 // subtracted from x in sums, to keep their precision
	Slope, Offset []float32 // dx = Scale·dz + Slope·x + Offset

	isa     *isa
	h, w, c int
	coef    []float32 // the five above, back to back
}

// NewNorm returns a Norm for h×w×c images. Its methods take one image each, and may run in parallel.
func (e *Engine) NewNorm(h, w, c int) *Norm {
	k := make([]float32, 5*c)
	return &Norm{k[:c], k[c : 2*c], k[2*c : 3*c], k[3*c : 4*c], k[4*c:], e.isa, h, w, c, k}
}

// Moments sets sums to each channel's Σ(x−Centre), followed by each one's Σ(x−Centre)².
func (n *Norm) Moments(sums, x []float32) {
	x, sums = x[:n.h*n.w*n.c], sums[:2*n.c]
	clear(sums)
	done := n.isa.vectorised(n.c)
	for ; len(x) > 0; x = x[n.w*n.c:] {
		if done > 0 {
			n.isa.moments(&x[0], nil, &n.coef[0], &sums[0], n.w, done, n.c*floatBytes, 0)
		}
		for ch := done; ch < n.c; ch++ {
			var sum, squares float32
			for i := ch; i < n.w*n.c; i += n.c {
				d := x[i] - n.Centre[ch]
				sum += d
				squares += d * d
			}
			sums[ch] += sum
			sums[n.c+ch] += squares
		}
	}
}

// Pool sets pooled to the largest of zero and each window's z.
func (n *Norm) Pool(pooled, x []float32) {
	n.windows(n.isa.pool, x, pooled, nil, func(ch, out int, at [4]int) {
		_, z := n.winner(x, ch, at)
		pooled[out] = max(z, 0)
	})
}

// GradientSums sets sums to each channel's Σdz, followed by each one's Σdz·(x−Centre).
func (n *Norm) GradientSums(sums, x, dPooled []float32) {
	clear(sums[:2*n.c])
	n.windows(n.isa.poolSums, x, dPooled, &sums[0], func(ch, out int, at [4]int) {
		if i, z := n.winner(x, ch, at); z > 0 {
			sums[ch] += dPooled[out]
			sums[n.c+ch] += dPooled[out] * (x[i] - n.Centre[ch])
		}
	})
}

// Gradient replaces x with dx.
func (n *Norm) Gradient(x, dPooled []float32) {
	n.windows(n.isa.poolBack, x, dPooled, nil, func(ch, out int, at [4]int) {
		won, z := n.winner(x, ch, at)
		for _, i := range at {
			x[i] = n.Slope[ch]*x[i] + n.Offset[ch]
		}
		if z > 0 {
			x[won] += n.Scale[ch] * dPooled[out]
		}
	})
	for y := range n.h {
		first := n.w &^ 1
		if y == n.h&^1 {
			first = 0
		}
		for ; first < n.w; first++ {
			pixel := x[(y*n.w+first)*n.c:][:n.c]
			slope, offset := n.Slope[:len(pixel)], n.Offset[:len(pixel)]
			for ch, v := range pixel {
				pixel[ch] = slope[ch]*v + offset[ch]
			}
		}
	}
}

// Unpooled sets a to what Pool pools, max(z, 0), and da to its gradient.
func (n *Norm) Unpooled(a, da, x, dPooled []float32) {
	for i, v := range x[:n.h*n.w*n.c] {
		a[i], da[i] = max(n.Scale[i%n.c]*v+n.Shift[i%n.c], 0), 0
	}
	n.windows(nil, x, dPooled, nil, func(ch, out int, at [4]int) {
		i, z := n.winner(x, ch, at)
		if z <= 0 {
			i = at[0] // ReLU has made all four equal
		}
		da[i] = dPooled[out]
	})
}

// windows gives the assembly, if any, the channels that it can take, and portable the rest.
func (n *Norm) windows(assembly pixelFunc, x, pooled []float32, sums *float32, portable func(ch, out int, at [4]int)) {
	row, across := n.w*n.c, n.w/2
	_, _ = x[n.h*row-1], pooled[n.h/2*across*n.c-1]
	done := 0
	if assembly != nil {
		done = n.isa.vectorised(n.c)
	}
	for y := range n.h / 2 {
		if done > 0 {
			assembly(&x[2*y*row], &pooled[y*across*n.c], &n.coef[0], sums, across, done, n.c*floatBytes, row*floatBytes)
		}
		for j := 0; j < across && done < n.c; j++ {
			for ch := done; ch < n.c; ch++ {
				i := 2*y*row + 2*j*n.c + ch
				portable(ch, (y*across+j)*n.c+ch, [4]int{i, i + n.c, i + row, i + row + n.c})
			}
		}
	}
}

// winner is the index and the z of a window's largest pixel.
func (n *Norm) winner(x []float32, ch int, at [4]int) (index int, best float32) {
	for k, i := range at {
		if z := n.Scale[ch]*x[i] + n.Shift[ch]; k == 0 || z > best {
			index, best = i, z
		}
	}
	return index, best
}
