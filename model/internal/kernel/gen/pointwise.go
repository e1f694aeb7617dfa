package main

import (
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// The rows of kernel.Norm's coefficients.
const (
	scale = iota
	shift
	centre
	slope
	offset
)

// A loop strides over the other channels, which the CPU's own prefetcher follows badly.
const pixelLookAhead = 8192 // bytes

// pixels is what the body of a pixel loop works with.
type pixels struct {
	target
	x      [4]Mem // the pixel, or the 2×2 window
	pooled Mem
	coef   map[int]reg.VecVirtual
	zeros  reg.VecVirtual
	sums   []reg.VecVirtual
}

// pixelLoop runs body along a row, step pixels at a time, for each vector of channels.
// It loads the coefficients named, and adds the body's sums to memory.
func (t target) pixelLoop(name string, step, sums int, coefs []int, body func(p pixels)) string {
	name = begin(t.name+name, "x, pooled, coef, sums *float32, count, n, stride, below int")
	stride, channel := arg("stride"), clone(U32(0))
	start := func(name string) reg.Register {
		r := arg(name)
		asm.ADDQ(channel, r)
		return r
	}
	repeat(arg("n"), t.lanes, func() {
		p := pixels{target: t, coef: map[int]reg.VecVirtual{}, zeros: t.zero()}
		coef := start("coef")
		for _, which := range coefs {
			row := asm.GP64()
			asm.IMUL3Q(U8(which), stride, row)
			p.coef[which] = t.load(at(coef, 0).Idx(row, 1))
		}
		for range sums {
			p.sums = append(p.sums, t.zero())
		}
		upper, lower, pooled := start("x"), start("x"), start("pooled")
		asm.ADDQ(slot("below"), lower)
		p.x = [4]Mem{at(upper, 0), at(upper, 0).Idx(stride, 1), at(lower, 0), at(lower, 0).Idx(stride, 1)}
		p.pooled = at(pooled, 0)
		repeat(arg("count"), 1, func() {
			body(p)
			for _, x := range p.x[:step*step] {
				asm.PREFETCHT1(x.Offset(pixelLookAhead))
			}
			asm.LEAQ(at(upper, 0).Idx(stride, uint8(step)), upper)
			asm.LEAQ(at(lower, 0).Idx(stride, uint8(step)), lower)
			asm.ADDQ(stride, pooled)
		})
		total := start("sums")
		for _, sum := range p.sums {
			asm.VADDPS(at(total, 0), sum, sum)
			asm.VMOVUPS(sum, at(total, 0))
			asm.ADDQ(stride, total)
		}
		asm.ADDQ(U8(t.bytes()), channel)
	})
	end()
	return name
}

// affine is coef[times]·x + coef[plus].
func (p pixels) affine(x Mem, times, plus int) reg.VecVirtual {
	v := p.load(x)
	asm.VFMADD213PS(p.coef[plus], p.coef[times], v)
	return v
}

// window normalises the four pixels, and finds the largest of them and zero.
func (p pixels) window() (z [4]reg.VecVirtual, best reg.VecVirtual) {
	best = p.load(p.zeros)
	for i, x := range p.x {
		z[i] = p.affine(x, scale, shift)
		asm.VMAXPS(z[i], best, best)
	}
	return z, best
}

// route gives each pixel its dz: the pooled gradient for the first that won, if above zero.
func (p pixels) route(use func(x Mem, dz reg.VecVirtual)) {
	z, best := p.window()
	left := p.keepIf(best, greater, p.zeros, p.load(p.pooled))
	for i, x := range p.x {
		dz := p.keepIf(z[i], equal, best, left)
		asm.VSUBPS(dz, left, left)
		use(x, dz)
	}
}

func (p pixels) centred(x Mem) reg.VecVirtual {
	d := p.load(x)
	asm.VSUBPS(p.coef[centre], d, d)
	return d
}

func (t target) moments() string {
	return t.pixelLoop("Moments", 1, 2, []int{centre}, func(p pixels) {
		d := p.centred(p.x[0])
		asm.VADDPS(d, p.sums[0], p.sums[0])
		asm.VFMADD231PS(d, d, p.sums[1])
	})
}

func (t target) pool() string {
	return t.pixelLoop("Pool", 2, 0, []int{scale, shift}, func(p pixels) {
		_, best := p.window()
		asm.VMOVUPS(best, p.pooled)
	})
}

func (t target) poolSums() string {
	return t.pixelLoop("PoolSums", 2, 2, []int{scale, shift, centre}, func(p pixels) {
		p.route(func(x Mem, dz reg.VecVirtual) {
			asm.VADDPS(dz, p.sums[0], p.sums[0])
			asm.VFMADD231PS(dz, p.centred(x), p.sums[1])
		})
	})
}

func (t target) poolBack() string {
	return t.pixelLoop("PoolBack", 2, 0, []int{scale, shift, slope, offset}, func(p pixels) {
		p.route(func(x Mem, dz reg.VecVirtual) {
			dx := p.affine(x, slope, offset)
			asm.VFMADD231PS(dz, p.coef[scale], dx)
			asm.VMOVUPS(dx, x)
		})
	})
}

func (t target) adamW() string {
	name := begin(t.name+"AdamW", "w, grad, m, v *float32, n int, beta1, rest1, beta2, rest2, keep, rate, epsilon, tiny float32")
	constant := func(name string) reg.VecVirtual { return t.broadcast(slot(name)) }
	beta1, rest1, beta2, rest2 := constant("beta1"), constant("rest1"), constant("beta2"), constant("rest2")
	keep, rate, epsilon, tiny := constant("keep"), constant("rate"), constant("epsilon"), constant("tiny")
	i := clone(U32(0))
	element := func(name string) Mem { return at(arg(name), 0).Idx(i, 1) }
	wAt, gAt, mAt, vAt := element("w"), element("grad"), element("m"), element("v")
	repeat(arg("n"), t.lanes, func() {
		g, m, v, w := t.load(gAt), t.vector(), t.vector(), t.vector()
		asm.VMULPS(mAt, beta1, m)
		asm.VFMADD231PS(g, rest1, m)
		size := t.zero()
		asm.VSUBPS(m, size, size)
		asm.VMAXPS(m, size, size)
		m = t.keepIf(size, notLess, tiny, m)
		asm.VMOVUPS(m, mAt)

		asm.VMULPS(g, g, g)
		asm.VMULPS(vAt, beta2, v)
		asm.VFMADD231PS(g, rest2, v)
		asm.VMAXPS(v, tiny, v)
		asm.VMOVUPS(v, vAt)

		asm.VSQRTPS(v, v)
		asm.VADDPS(epsilon, v, v)
		asm.VDIVPS(v, m, m)
		asm.VMULPS(wAt, keep, w)
		asm.VFNMADD231PS(m, rate, w)
		asm.VMOVUPS(w, wAt)
		asm.ADDQ(U8(t.bytes()), i)
	})
	end()
	return name
}
