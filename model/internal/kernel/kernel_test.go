package kernel

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
)

func engine(t testing.TB, name string, threads int) *Engine {
	t.Helper()
	e, err := New(name)
	if err != nil {
		t.Fatal(err)
	}
	e.Threads = threads
	return e
}

func random(seed, n int) []float32 {
	r := rand.New(rand.NewPCG(uint64(seed), 1))
	values := make([]float32, n)
	for i := range values {
		values[i] = 2*r.Float32() - 1
	}
	return values
}

const guard = 12345

// guarded is a slice full of rubbish, with guards on both sides that must outlast the test.
func guarded(t *testing.T, n int) []float32 {
	const margin = 64
	all := slices.Repeat([]float32{guard}, n+2*margin)
	t.Cleanup(func() {
		if slices.ContainsFunc(slices.Concat(all[:margin], all[margin+n:]), func(v float32) bool { return v != guard }) {
			t.Error("a kernel wrote outside its output")
		}
	})
	return all[margin : margin+n : margin+n]
}

// near allows an error of tolerance times the largest value wanted.
func near(t *testing.T, what string, got, want []float32, tolerance float64) {
	t.Helper()
	limit := tolerance * float64(max(slices.Max(want), -slices.Min(want)))
	for i := range want {
		if !(math.Abs(float64(got[i]-want[i])) <= limit) {
			t.Fatalf("%s[%d] = %g, want %g", what, i, got[i], want[i])
		}
	}
}

func TestLinearMatchesTheDefinition(t *testing.T) {
	for _, rows := range []int{1, 2, 3, 4, 5, 6, 7, 14, 101} {
		for _, s := range [][2]int{{1, 1}, {3, 7}, {8, 1}, {16, 9}, {17, 32}, {40, 49}, {125, 33}, {128, 5}} {
			checkConv(t, ConvShape{1, 1, s[1], s[0], 1, 1, 0, false}, rows)
		}
	}
	// Several blocks each way, and partial sums.
	checkConv(t, ConvShape{1, 1, 401, 399, 1, 1, 0, false}, 9)
	checkConv(t, ConvShape{1, 1, 21, 53, 1, 1, 0, false}, 1601)
	checkConv(t, ConvShape{1, 1, 33, 530, 1, 1, 0, false}, 131)
}

// Every kernel must be about as exact as float32, whatever the magnitudes, and must not hide a value that is not finite.
func TestProductsKeepTheirPrecision(t *testing.T) {
	const rows, in, out = 40, 200, 50
	x, weights := random(1, rows*in), random(2, out*in)
	for i := range x {
		x[i] = float32(math.Ldexp(float64(x[i]), 2*(i/in)-rows))
	}
	x[0], x[in] = float32(math.NaN()), float32(math.Inf(1))
	for _, name := range Names() {
		e, w, y := engine(t, name, 2), &Matrix{Weights: weights, Out: out, In: in}, make([]float32, rows*out)
		e.Pack(w)
		e.AddProduct(y, x, w)
		for i, got := range y {
			var want, squares float64
			for k := range in {
				term := float64(x[i/out*in+k]) * float64(weights[i%out*in+k])
				want, squares = want+term, squares+term*term
			}
			if finite := got*0 == 0; finite != (i >= 2*out) || math.Abs(float64(got)-want) > 2e-5*math.Sqrt(squares) {
				t.Fatalf("%s: y[%d] = %g, want %g", name, i, got, want)
			}
		}
	}
}

// convolveByDefinition returns y, dx and dw.
func convolveByDefinition(s ConvShape, n int, x, w, dy []float32) [3][]float32 {
	y, dx, dw := make([]float32, len(dy)), make([]float32, len(x)), make([]float32, len(w))
	outH, outW := s.OutSize()
	for pixel := range n * outH * outW {
		for tap := range s.Kernel * s.Kernel {
			row, col := pixel/outW%outH*s.Stride+tap/s.Kernel-s.Pad, pixel%outW*s.Stride+tap%s.Kernel-s.Pad
			if row < 0 || row >= s.H || col < 0 || col >= s.W {
				continue
			}
			for o := range s.Out {
				xi, wi, yi := ((pixel/(outH*outW)*s.H+row)*s.W+col)*s.In, (o*s.Kernel*s.Kernel+tap)*s.In, pixel*s.Out+o
				inputs := s.In
				if s.Depthwise {
					xi, wi, inputs = xi+o, wi/s.In, 1
				}
				for i := range inputs {
					y[yi] += x[xi+i] * w[wi+i]
					dx[xi+i] += dy[yi] * w[wi+i]
					dw[wi+i] += dy[yi] * x[xi+i]
				}
			}
		}
	}
	return [3][]float32{y, dx, dw}
}

func TestConvMatchesTheDefinition(t *testing.T) {
	for _, c := range []struct {
		ConvShape
		n int
	}{
		{ConvShape{9, 7, 1, 32, 3, 1, 1, false}, 11},
		{ConvShape{13, 29, 3, 37, 3, 1, 1, false}, 2},
		{ConvShape{11, 10, 19, 21, 3, 2, 1, false}, 3},
		{ConvShape{15, 15, 3, 24, 7, 2, 3, false}, 1},
		{ConvShape{5, 4, 33, 17, 1, 1, 0, false}, 2},
		{ConvShape{8, 8, 3, 16, 4, 4, 0, false}, 2},
		// Winograd, with both tile sizes, partial tiles, and chunks that cut through images.
		{ConvShape{1, 1, 16, 16, 3, 1, 1, false}, 1},
		{ConvShape{3, 3, 67, 83, 3, 1, 1, false}, 5},
		{ConvShape{7, 7, 32, 64, 3, 1, 1, false}, 3},
		{ConvShape{5, 9, 17, 25, 3, 1, 1, false}, 35},
		{ConvShape{39, 35, 19, 17, 3, 1, 1, false}, 3},
		// Several panels, more channels than go at once, and several blocks of tiles.
		{ConvShape{7, 7, 272, 256, 3, 1, 1, false}, 1},
		{ConvShape{9, 6, 160, 70, 3, 1, 1, false}, 2},
		{ConvShape{23, 30, 32, 17, 3, 1, 1, false}, 3},
		// Depthwise, with even and odd sides.
		{ConvShape{19, 21, 93, 93, 3, 1, 1, true}, 2},
		{ConvShape{18, 15, 24, 24, 3, 2, 1, true}, 3},
		{ConvShape{7, 8, 43, 43, 5, 2, 2, true}, 2},
		{ConvShape{9, 6, 136, 136, 5, 1, 2, true}, 2},
		{ConvShape{2, 2, 16, 16, 5, 1, 2, true}, 2},
		{ConvShape{1, 1, 16, 16, 5, 2, 2, true}, 2},
	} {
		checkConv(t, c.ConvShape, c.n)
	}
}

// A fair share of the cores is none, if a container's limit falls while every turn is taken.
func TestNoThreadsCountAsOne(t *testing.T) {
	s := ConvShape{7, 7, 32, 32, 3, 1, 1, false}
	x, w := random(1, s.H*s.W*s.In), random(2, 9*s.In*s.Out)
	var y [2][]float32
	for threads := range y {
		conv := engine(t, "", threads).NewConv(s)
		conv.SetWeights(w, false)
		y[threads] = guarded(t, len(x))
		conv.Forward(y[threads], x, 1, Finish{})
	}
	near(t, "y", y[0], y[1], 0)
}

func checkConv(t *testing.T, s ConvShape, n int) {
	t.Helper()
	outH, outW := s.OutSize()
	x, w, dy := random(1, n*s.H*s.W*s.In), random(2, s.Out*s.Kernel*s.Kernel*s.In), random(3, n*outH*outW*s.Out)
	if s.Depthwise {
		w = w[:len(w)/s.In]
	}
	want := convolveByDefinition(s, n, x, w, dy)
	scale, shift, residual, finished := random(4, s.Out), random(5, s.Out), random(6, len(dy)), make([]float32, len(dy))
	for i, v := range want[0] {
		finished[i] = max(v*scale[i%s.Out]+shift[i%s.Out]+residual[i], 0)
	}
	run := func(name string, threads int, training bool) [3][]float32 {
		y, dx, dw := guarded(t, len(dy)), guarded(t, len(x)), guarded(t, len(w))
		conv := engine(t, name, threads).NewConv(s)
		conv.SetWeights(w, !training)
		conv.SetWeights(w, training)
		first, z := guarded(t, len(dy)/n), guarded(t, len(dy))
		conv.Forward(first, x, 1, Finish{}) // must leave nothing behind
		for _, unfinished := range [][]float32{z, y} {
			conv.Forward(unfinished, x, n, Finish{ReLU, Rows{z, s.Out}, Row(scale), Row(shift), Rows{residual, s.Out}})
			near(t, fmt.Sprintf("%s %v finished", name, s), z, finished, 5e-5)
		}
		near(t, fmt.Sprintf("%s %v the first image alone", name, s), first, y[:len(first)], 0)
		if threads == 1 {
			conv.Backward(dx, dw, dy, false)
			return [3][]float32{y, dx, dw}
		}
		conv.Backward(dx, nil, dy, false)
		conv.Backward(nil, dw, dy, false)
		sum := slices.Clone(x)
		conv.Backward(sum, nil, dy, true)
		AddScaled(sum, -1, x)
		near(t, fmt.Sprintf("%s %v added dx", name, s), sum, dx, 5e-5)
		return [3][]float32{y, dx, dw}
	}
	for _, name := range Names() {
		alone, together, inferred := run(name, 1, true), run(name, 3, true), run(name, 2, false)
		for i, part := range []string{"y", "dx", "dw"} {
			what := fmt.Sprintf("%s %v ×%d %s", name, s, n, part)
			near(t, what, alone[i], want[i], 5e-5)
			near(t, what+" in inference", inferred[i], want[i], 5e-5)
			near(t, what+" on three threads", together[i], alone[i], 0)
		}
	}
}

func TestNormMatchesPortable(t *testing.T) {
	for _, s := range [][3]int{{2, 2, 1}, {3, 3, 16}, {7, 5, 43}, {6, 9, 64}, {4, 4, 8}} {
		h, w, c := s[0], s[1], s[2]
		run := func(name string) [][]float32 {
			n := engine(t, name, 1).NewNorm(h, w, c)
			copy(n.coef, random(1, len(n.coef)))
			x, dPooled := guarded(t, h*w*c), random(3, h/2*(w/2)*c)
			for i, v := range random(2, len(x)) {
				x[i] = float32(int(4 * v)) // few values, so that windows have ties
			}
			moments, pooled, sums := guarded(t, 2*c), guarded(t, len(dPooled)), guarded(t, 2*c)
			n.Moments(moments, x)
			n.Pool(pooled, x)
			n.GradientSums(sums, x, dPooled)
			n.Gradient(x, dPooled)
			return [][]float32{moments, pooled, sums, x}
		}
		want := run("portable")
		for _, name := range Names() {
			for i, got := range run(name) {
				near(t, fmt.Sprintf("%s %v result %d", name, s, i), got, want[i], 1e-5)
			}
		}
	}
}

func TestAdamWMatchesPortableAndAvoidsDenormals(t *testing.T) {
	const n = 59
	step := AdamW{Beta1: 0.9, Beta2: 0.8, Keep: 0.999, Rate: 0.01, Epsilon: 1e-8}
	want := random(1, n)
	engine(t, "portable", 1).Step(step, want, random(2, n), random(3, n), make([]float32, n))
	for _, name := range Names() {
		e, w, m, v := engine(t, name, 1), guarded(t, n), random(3, n), make([]float32, n)
		copy(w, random(1, n))
		e.Step(step, w, random(2, n), m, v)
		near(t, name, w, want, 1e-6)
		for range 1000 {
			e.Step(step, w, make([]float32, n), m, v)
		}
		near(t, name+" m", m, make([]float32, n), 0)
		near(t, name+" v", v, slices.Repeat([]float32{tinyMoment}, n), 0)
	}
}

func TestShortSlicesNeverReachAssembly(t *testing.T) {
	for _, name := range Names() {
		e := engine(t, name, 1)
		full, short := make([]float32, 9*16*16), make([]float32, 16*16-1)
		conv := e.NewConv(ConvShape{4, 4, 16, 16, 3, 1, 1, false})
		linear := e.NewConv(ConvShape{1, 1, 16, 16, 1, 1, 0, false})
		wide := e.NewLinear(ConvShape{1, 1, 32, 32, 1, 1, 0, false})
		wide.SetWeights(full, true)
		conv.SetWeights(full, true)
		linear.SetWeights(full, true)
		for i, call := range []func(){
			func() { linear.Forward(short, full, 16, Finish{}) },
			func() { linear.Forward(full, short, 16, Finish{}) },
			func() { linear.SetWeights(short, true) },
			func() { wide.Forward(short, full, 8, Finish{}) },
			func() { wide.Forward(full, short, 8, Finish{}) },
			func() { wide.SetWeights(short, true) },
			func() { e.Run(Copy, 16, 16, Rows{short, 16}, Rows{full, 16}) },
			func() { e.Run(RowSum, 256, 16, Rows{short, 1}, Ones()) },
			func() { e.Transpose(short, full, 16, 16) },
			func() { conv.Forward(short, full, 1, Finish{}) },
			func() { conv.Forward(full, short, 1, Finish{}) },
			func() { e.NewNorm(4, 4, 16).Pool(full, short) },
			func() { e.NewNorm(4, 4, 16).Moments(full, short) },
			func() { e.Step(AdamW{}, full, full, full, short) },
		} {
			func() {
				defer func() {
					if recover() == nil {
						t.Errorf("%s: call %d took a short slice", name, i)
					}
				}()
				call()
			}()
		}
	}
}

func TestEachRunsEveryIndexOnce(t *testing.T) {
	e := engine(t, "", 4)
	for round := range 2000 {
		var counts [37]atomic.Int32
		n := round % len(counts)
		Each(e, n, &counts, func(c *[37]atomic.Int32, i int) { c[i].Add(1) })
		for i := range counts {
			if got := counts[i].Load(); (got == 1) != (i < n) || got > 1 {
				t.Fatalf("index %d of %d ran %d times", i, n, got)
			}
		}
	}
}

func TestUnknownKernelListsTheChoices(t *testing.T) {
	if _, err := New("mmx"); err == nil || !strings.Contains(err.Error(), strings.Join(Names(), ", ")) {
		t.Errorf("got %v", err)
	}
}
