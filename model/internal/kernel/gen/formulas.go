package main

import "math"

// An activation gives its value and its slope at z.
type activation struct {
	name string
	at   func(z *term) (value, slope *term)
}

// In the order of kernel.Activation.
var activations = []activation{
	{"Identity", func(z *term) (*term, *term) { return z, z.number(1) }},
	{"ReLU", func(z *term) (*term, *term) { return z.atLeast(0.), z.number(1).where(z) }},
	{"Sigmoid", sigmoid},
	{"SiLU", gated(sigmoid)},
	{"HardSigmoid", hardSigmoid},
	{"HardSwish", gated(hardSigmoid)},
	{"GELU", gelu},
	{"TanhGELU", gated(tanhCDF)},
}

func gated(gate func(z *term) (value, slope *term)) func(z *term) (value, slope *term) {
	return func(z *term) (*term, *term) {
		value, slope := gate(z)
		return z.times(value), z.timesPlus(slope, value)
	}
}

func sigmoid(z *term) (value, slope *term) {
	value = z.exp(-1).plus(1.).inverse()
	return value, value.times(value.from(1.))
}

func hardSigmoid(z *term) (value, slope *term) {
	return z.timesPlus(1./6, 0.5).atLeast(0.).atMost(1.), z.number(1. / 6).where(z.times(z).from(9.))
}

// gelu takes the normal distribution's tail as a power of two, whose minimax exponent puts it within 1.6e-7.
func gelu(z *term) (value, slope *term) {
	distance := z.atLeast(z.from(0.)).atMost(6.)
	tail := distance.polynomial(2.50333744e-05, -0.000699159761, 0.00785379478, -0.0530703159, -0.459014054, -1.15112885, -0.999999547).exp2()
	below, bell := tail.plus(tail.timesPlus(-2., 1.).where(z)), z.times(z).exp(-0.5)
	return z.atLeast(0.).minus(distance.times(tail)), bell.times(1/math.Sqrt(2*math.Pi)).timesPlus(z, below)
}

// tanhCDF is (1 + tanh u)/2, which is the sigmoid of 2u, with u = √(2/π)·(z + 0.044715·z³).
func tanhCDF(z *term) (value, slope *term) {
	const cubic = 0.044715
	// The gate is flat beyond ±10. The sigmoid's slope never quite reaches 0, and an unbounded z² would magnify it.
	scale, square := 2*math.Sqrt(2/math.Pi), z.times(z).atMost(100.)
	value, slope = sigmoid(z.times(square.timesPlus(scale*cubic, scale)))
	return value, slope.times(square.timesPlus(3*scale*cubic, scale))
}

func formulas() (all []*formula) {
	z := func(f *formula) *term {
		return f.in("x").timesPlus(f.in("scale"), f.in("shift")).plus(f.in("residual"))
	}
	for _, a := range activations {
		all = append(all,
			define("forward"+a.name, "y x scale shift residual", "sets y to its value at x·scale + shift + residual", func(f *formula) {
				value, _ := a.at(z(f))
				f.set("y", value)
			}),
			define("backward"+a.name, "dy x scale shift residual centre sum moment", "goes back through it", func(f *formula) {
				_, slope := a.at(z(f))
				dz := f.in("dy").times(slope)
				f.set("dy", dz)
				f.accumulate("sum", dz)
				f.accumulate("moment", dz.times(f.in("x").minus(f.in("centre"))))
			}))
	}
	standard := func(f *formula) *term { return f.in("x").minus(f.in("@mean")).times(f.in("@inverse")) }
	return append(all,
		define("Copy", "y x", "sets y = x", func(f *formula) { f.set("y", f.in("x")) }),
		define("Add", "y a b", "sets y = a + b", func(f *formula) { f.set("y", f.in("a").plus(f.in("b"))) }),
		define("MultiplyAdd", "y a b c", "sets y = a·b + c", func(f *formula) { f.set("y", f.in("a").timesPlus(f.in("b"), f.in("c"))) }),
		define("Max", "y a b", "sets y to the larger", func(f *formula) { f.set("y", f.in("a").atLeast(f.in("b"))) }),
		define("MaxGradient", "dx dy x y", "moves dy into dx where x reaches y", func(f *formula) {
			dy := f.in("dy")
			left := dy.where(f.in("y").minus(f.in("x")))
			f.accumulate("dx", dy.minus(left))
			f.set("dy", left)
		}),
		define("Moments", "sum squares x centre", "adds x − centre to sum, and its square to squares", func(f *formula) {
			d := f.in("x").minus(f.in("centre"))
			f.accumulate("sum", d)
			f.accumulate("squares", d.times(d))
		}),
		define("NormGradient", "dx prior dz x scale slope offset", "sets dx = prior + scale·dz + slope·x + offset", func(f *formula) {
			f.set("dx", f.in("dz").timesPlus(f.in("scale"), f.in("x").timesPlus(f.in("slope"), f.in("offset"))).plus(f.in("prior")))
		}),
		define("RowSum", "@sum x", "adds x to sum", func(f *formula) { f.accumulate("@sum", f.in("x")) }),
		define("RowSquares", "@squares x @mean", "adds (x − mean)² to squares", func(f *formula) {
			d := f.in("x").minus(f.in("@mean"))
			f.accumulate("@squares", d.times(d))
		}),
		define("Standardise", "y x @mean @inverse weight bias", "sets y = u·weight + bias, with u = (x − mean)·inverse", func(f *formula) {
			f.set("y", standard(f).timesPlus(f.in("weight"), f.in("bias")))
		}),
		define("StandardSums", "dy x @mean @inverse weight dWeight dBias @sum @moment",
			"adds Standardise's gradients to dWeight and dBias, du to sum and du·u to moment", func(f *formula) {
				dy, u := f.in("dy"), standard(f)
				f.accumulate("dWeight", dy.times(u))
				f.accumulate("dBias", dy)
				du := dy.times(f.in("weight"))
				f.accumulate("@sum", du)
				f.accumulate("@moment", du.times(u))
			}),
		define("StandardGradient", "dx prior dy x @mean @inverse weight @sum @moment",
			"sets dx = prior + (dy·weight − sum − u·moment)·inverse", func(f *formula) {
				du := f.in("dy").times(f.in("weight")).minus(standard(f).timesPlus(f.in("@moment"), f.in("@sum")))
				f.set("dx", du.timesPlus(f.in("@inverse"), f.in("prior")))
			}),
		define("scores", "s top scale bias mask", "sets s = s·scale + bias + mask, and raises top to it", func(f *formula) {
			s := f.in("s").timesPlus(f.in("scale"), f.in("bias")).plus(f.in("mask"))
			f.set("s", s)
			f.set("top", s.atLeast(f.in("top")))
		}),
		define("exponentials", "s top sum", "sets s = exp(s − top), and adds it to sum", func(f *formula) {
			e := f.in("s").minus(f.in("top")).exp(1)
			f.set("s", e)
			f.accumulate("sum", e)
		}),
		define("rowExponentials", "s @top @sum", "sets s = exp(s − top), and adds it to sum", func(f *formula) {
			e := f.in("s").minus(f.in("@top")).exp(1)
			f.set("s", e)
			f.accumulate("@sum", e)
		}),
		define("Scale", "y x @factor", "sets y = x·factor", func(f *formula) { f.set("y", f.in("x").times(f.in("@factor"))) }),
		define("softmaxGradient", "dp p dot scale", "sets dp = p·(dp − dot)·scale", func(f *formula) {
			f.set("dp", f.in("dp").minus(f.in("dot")).times(f.in("p")).times(f.in("scale")))
		}),
	)
}
