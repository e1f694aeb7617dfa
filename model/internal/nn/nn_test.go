package nn

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"consilium/model/internal/kernel"
)

func random(seed uint64, n int) []float32 {
	r := rand.New(rand.NewPCG(seed, 1))
	values := make([]float32, n)
	for i := range values {
		values[i] = 2*r.Float32() - 1
	}
	return values
}

func network(t *testing.T, name string, in Shape) (*Network, *Value) {
	t.Helper()
	e, err := kernel.New(name)
	if err != nil {
		t.Fatal(err)
	}
	return New(e, in)
}

func dot(a, b []float32) (sum float64) {
	for i := range a {
		sum += float64(a[i]) * float64(b[i])
	}
	return sum
}

// checkGradient compares grad with central differences of loss, at up to 24 of the values.
func checkGradient(t *testing.T, what string, values, grad []float32, h float32, loss func() float64) {
	t.Helper()
	limit := 0.01 * math.Sqrt(dot(grad, grad)/float64(len(grad)))
	for _, i := range rand.New(rand.NewPCG(1, 1)).Perm(len(values))[:min(24, len(values))] {
		v := values[i]
		values[i] = v + h
		up := loss()
		values[i] = v - h
		down := loss()
		values[i] = v
		if want := (up - down) / float64(2*h); !(math.Abs(float64(grad[i])-want) <= limit) {
			t.Errorf("%s[%d]: the gradient is %g, and differences give %g", what, i, grad[i], want)
		}
	}
}

// spread is a shuffle of evenly spaced values around zero, so that a small step crosses no kink.
func spread(n int) []float32 {
	values := make([]float32, n)
	for i, rank := range rand.New(rand.NewPCG(2, 1)).Perm(n) {
		values[i] = 4 * (float32(rank-n/2) + 0.5) / float32(n)
	}
	return values
}

func TestEveryLayerPassesAGradientCheck(t *testing.T) {
	const images = 2
	type builder func(n *Network, x *Value) *Value
	dense := func(a kernel.Activation) builder {
		return func(n *Network, x *Value) *Value { return n.Bias("l", a, nil, n.Linear("l", x, 19)) }
	}
	normPool := func(n *Network, x *Value) *Value { return n.NormPool("n", x) }
	with := func(norm Normalisation, build builder) builder {
		return func(n *Network, x *Value) *Value { n.Normalisation = norm; return build(n, x) }
	}
	for _, c := range []struct {
		name     string
		in       Shape
		training bool
		h        float32
		build    builder
	}{
		{"conv", Shape{5, 6, 3}, true, 0.1, func(n *Network, x *Value) *Value { return n.Conv("c", x, 19, 3, 1, 1) }},
		{"strided conv", Shape{7, 6, 17}, true, 0.1, func(n *Network, x *Value) *Value { return n.Conv("c", x, 5, 3, 2, 1) }},
		{"wide conv", Shape{7, 8, 17}, true, 0.1, func(n *Network, x *Value) *Value { return n.Conv("c", x, 19, 3, 1, 1) }},
		{"small wide conv", Shape{3, 3, 16}, true, 0.1, func(n *Network, x *Value) *Value { return n.Conv("c", x, 32, 3, 1, 1) }},
		{"depthwise", Shape{5, 6, 19}, true, 0.1, func(n *Network, x *Value) *Value { return n.Depthwise("c", x, 5, 2) }},
		{"norm and pool in training", Shape{3, 5, 19}, true, 2e-3, normPool},
		{"norm and pool in inference", Shape{3, 5, 19}, false, 2e-3, normPool},
		{"residual norm", Shape{3, 5, 19}, true, 0.01, func(n *Network, x *Value) *Value { return n.Norm("n", kernel.SiLU, x, n.Linear("l", x, 19)) }},
		{"norm of two", Shape{3, 5, 19}, true, 0.01, func(n *Network, x *Value) *Value { return n.Norm("n", kernel.GELU, nil, x, n.Linear("l", x, 9)) }},
		{"norm in inference", Shape{3, 5, 19}, false, 0.01, func(n *Network, x *Value) *Value { return n.Norm("n", kernel.Identity, nil, x) }},
		{"group norm and pool", Shape{3, 5, 24}, true, 2e-3, with(GroupNorm, normPool)},
		{"residual group norm", Shape{3, 5, 24}, true, 0.01, with(GroupNorm, func(n *Network, x *Value) *Value { return n.Norm("n", kernel.SiLU, x, n.Linear("l", x, 24)) })},
		{"group norm of two", Shape{3, 5, 19}, true, 0.01, with(GroupNorm, func(n *Network, x *Value) *Value { return n.Norm("n", kernel.Identity, nil, x, n.Linear("l", x, 9)) })},
		{"fixed norm and pool", Shape{3, 5, 19}, true, 2e-3, with(FixedNorm, normPool)},
		{"layer norm", Shape{3, 5, 29}, true, 0.01, func(n *Network, x *Value) *Value {
			return n.Bias("l", kernel.Identity, x, n.Linear("l", n.LayerNorm("n", x, 1e-5), 29))
		}},
		{"average", Shape{3, 2, 5}, true, 0.1, (*Network).AveragePool},
		{"max pool", Shape{4, 5, 19}, true, 2e-3, (*Network).MaxPool},
		{"mean pool", Shape{4, 5, 19}, true, 0.1, (*Network).MeanPool},
		{"linear", Shape{1, 1, 21}, true, 0.1, dense(kernel.Identity)},
		{"relu", Shape{1, 1, 21}, true, 2e-3, dense(kernel.ReLU)},
		{"gate", Shape{2, 3, 19}, true, 0.01, func(n *Network, x *Value) *Value { return n.Gate(x, dense(kernel.Sigmoid)(n, n.AveragePool(x))) }},
		{"dropout", Shape{1, 1, 21}, true, 0.1, func(n *Network, x *Value) *Value { return n.Dropout(x, 0.3) }},
		{"gather and concat", Shape{2, 2, 9}, true, 0.1, func(n *Network, x *Value) *Value {
			return n.Concat(n.Gather(x, Shape{1, 2, 18}, []int{3, -1, 0, 1}), n.Gather(x, Shape{1, 2, 9}, []int{1, 2}))
		}},
		{"tokens and attention", Shape{2, 3, 54}, true, 0.01, func(n *Network, x *Value) *Value { return n.Attention(n.Tokens("c", "p", x), 2) }},
		{"window attention", Shape{2, 4, 54}, true, 0.01, func(n *Network, x *Value) *Value {
			return n.WindowAttention("t", x, 2, 2, []int{0, 0, 0, 0, 1, 2, 1, 2})
		}},
	} {
		for _, name := range kernel.Names() {
			t.Run(c.name+"/"+name, func(t *testing.T) {
				n, input := network(t, name, c.in)
				input = n.Dropout(input, 0)
				out := c.build(n, input)
				n.sources[0] = mapSource{at: input} // which keeps its gradient
				state := n.InitialState(1)
				for i, v := range random(3, len(state)) {
					state[i] += v / 4
				}
				x, dy := spread(images*c.in.Len()), random(4, images*out.Len())
				p := &Pass{Grad: random(5, len(state)), Mapping: true, N: images, Training: c.training}
				loss := func() float64 {
					p.State, p.Random = slices.Clone(state), rand.NewPCG(1, 1)
					n.Pack(p.State, true)
					return dot(n.Forward(p, x), dy)
				}
				loss()
				n.Backward(p, dy)
				checkGradient(t, "x", x, slices.Clone(input.grad), c.h, loss)
				for _, param := range n.Params() {
					if !param.Statistic {
						checkGradient(t, param.Name, param.Of(state), param.Of(p.Grad), c.h, loss)
					}
				}
			})
		}
	}
}

func TestCrossEntropy(t *testing.T) {
	grad := make([]float32, 6)
	if loss := (Loss{}).Of(grad, []float32{0, 0, 0, 1000, 0, 0}, []int{1, 2}, []float32{1, 2, 3}); math.Abs(loss-(2*math.Log(3)+3000)/2) > 1e-4 {
		t.Errorf("the loss is %g", loss)
	}
	// With probabilities of 1/4 and 3/4, and the label on the first.
	for l, want := range map[Loss]float64{
		{}: math.Log(4), {Focal: true}: 9. / 16 * math.Log(4), {Smoothing: 0.2}: 0.9*math.Log(4) + 0.1*math.Log(4./3),
		{true, 0.2}: 0.9*9/16*math.Log(4) + 0.1/16*math.Log(4./3),
	} {
		if got := l.Of(grad, []float32{0, float32(math.Log(3))}, []int{0}, []float32{1, 1}); math.Abs(got-want) > 1e-6 {
			t.Errorf("%+v: the loss is %g, want %g", l, got, want)
		}
		logits := random(1, 6)
		loss := func() float64 { return l.Of(grad, logits, []int{2, 0}, []float32{0.5, 1, 3}) }
		loss()
		checkGradient(t, "logits", logits, slices.Clone(grad), 0.01, loss)
	}
}

func TestNormMeasuresFarFromZero(t *testing.T) {
	n, x := network(t, "", Shape{2, 2, 1})
	n.NormPool("n", x)
	p := &Pass{State: n.InitialState(1), N: 1, Training: true}
	y := n.Forward(p, []float32{4001, 4003, 4005, 4007})
	// The mean is 4004, the variance 5, and the unbiased variance 20/3.
	got, want := []float32{y[0], p.State[2], p.State[3]}, []float64{3 / math.Sqrt(5), 400.4, 0.9 + 2./3}
	for i := range want {
		if math.Abs(float64(got[i])-want[i]) > 1e-3 {
			t.Fatalf("output, mean and variance are %v, want %v", got, want)
		}
	}
}

func TestDropoutKeepsTheMean(t *testing.T) {
	n, x := network(t, "", Shape{1, 1, 10000})
	n.Dropout(x, 0.3)
	ones := slices.Repeat([]float32{1}, 10000)
	y := n.Forward(&Pass{N: 1, Training: true, Random: rand.NewPCG(1, 1)}, ones)
	if mean := dot(y, ones) / 10000; math.Abs(mean-1) > 0.02 || slices.Max(y) < 1.42 || slices.Max(y) > 1.43 {
		t.Errorf("the mean is %g and the largest value %g", mean, slices.Max(y))
	}
	if !slices.Equal(n.Forward(&Pass{N: 1}, ones), ones) {
		t.Error("inference dropped units")
	}
}

func TestOptimisersFollowTheirDefinitions(t *testing.T) {
	const rate, decay = 0.01, 0.5
	for _, rule := range []Rule{AdamW, Adam, SGD} {
		n, x := network(t, "", Shape{2, 2, 3})
		n.Bias("l", kernel.Identity, nil, n.Linear("l", n.NormPool("n", x), 11000)) // more than one piece
		state, a := n.InitialState(1), NewOptimiser(rule, n.Params())
		m, v := make([]float64, len(state)), make([]float64, len(state))
		for step := 1.0; step <= 3; step++ {
			want, grad := slices.Clone(state), random(uint64(step), len(state))
			a.Step(n.engine, state, slices.Clone(grad), rate, decay)
			for _, p := range n.Params() {
				for i := p.Offset; i < p.Offset+p.Len; i++ {
					g := float64(grad[i])
					if p.Name == "l.weight" && rule == AdamW {
						want[i] *= 1 - rate*decay
					} else if p.Name == "l.weight" {
						g += decay * float64(want[i])
					}
					if m[i], v[i] = 0.9*m[i]+0.1*g, 0.999*v[i]+0.001*g*g; rule != SGD {
						g = m[i] / (1 - math.Pow(0.9, step)) / (math.Sqrt(v[i]/(1-math.Pow(0.999, step))) + 1e-8)
					}
					if !p.Statistic {
						want[i] -= float32(rate * g)
					}
					if math.Abs(float64(state[i]-want[i])) > 1e-5 {
						t.Fatalf("rule %d, step %g: %s[%d] = %g, want %g", rule, step, p.Name, i-p.Offset, state[i], want[i])
					}
				}
			}
		}
	}
}
