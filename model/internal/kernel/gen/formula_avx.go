package main

import (
	"slices"

	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

func (t target) formula(f *formula) string {
	name := begin(t.name+"_"+f.name, formulaParams)
	pointers := make([]reg.Register, len(f.operands))
	for i := range pointers {
		pointers[i] = asm.Load(asm.Param("at").Index(i), asm.GP64())
	}
	repeat(arg("rows"), 1, func() {
		totals := map[*term]reg.VecVirtual{}
		for _, step := range f.terms {
			if step.op == total {
				totals[step] = t.zero()
			}
		}
		column := clone(U32(0))
		// The chain through an exponential is too long for the CPU to overlap with the next vector's by itself.
		if slices.ContainsFunc(f.terms, func(step *term) bool { return step.op == toExponent }) {
			t.columns(f, pointers, column, totals, t.lanes/4)
		}
		t.columns(f, pointers, column, totals, 1)
		for _, step := range f.terms {
			if step.op == total {
				t.addLanes(totals[step], at(pointers[step.index], 0))
			}
		}
		for i, pointer := range pointers {
			stride, err := asm.Param("strides").Index(i).Resolve()
			check(err)
			asm.ADDQ(stride.Addr, pointer)
		}
	})
	end()
	return name
}

// columns goes along a row for as long as this many vectors are left, and takes them through each step together.
func (t target) columns(f *formula, pointers []reg.Register, column reg.Register, totals map[*term]reg.VecVirtual, vectors int) {
	top, test, width := newLabel("column"), newLabel("test"), vectors*t.bytes()
	asm.JMP(LabelRef(test))
	asm.Label(top)
	values := map[*term][]reg.VecVirtual{}
	for i, step := range f.terms {
		for vector := range vectors {
			var args [3]reg.VecVirtual
			for j, arg := range step.args {
				args[j] = values[arg][vector]
			}
			var element Mem
			if step.op <= store {
				element = at(pointers[step.index], vector*t.bytes()-width).Idx(column, 1)
			}
			var v reg.VecVirtual
			switch {
			case vector > 0 && step.uniform():
				v = values[step][0]
			case step.op == total:
				asm.VADDPS(args[0], totals[step], totals[step])
			case step.op == multiplyAdd && !step.args[0].uniform() && !step.args[0].readBy(f.terms[i+1:]):
				v = args[0]
				asm.VFMADD213PS(args[2], args[1], v)
			default:
				v = t.step(step, element, args)
			}
			values[step] = append(values[step], v)
		}
	}
	asm.Label(test)
	asm.ADDQ(U32(width), column)
	asm.CMPQ(column, slot("bytes"))
	asm.JLE(LabelRef(top))
	asm.SUBQ(U32(width), column)
}

// uniform reports whether the term is the same along a row.
func (t *term) uniform() bool { return t.op == constant || t.op == load && t.perRow(t.index) }

func (t *term) readBy(steps []*term) bool {
	return slices.ContainsFunc(steps, func(step *term) bool { return slices.Contains(step.args, t) })
}

func (t target) step(step *term, element Mem, args [3]reg.VecVirtual) reg.VecVirtual {
	v := t.vector()
	switch a, b := args[0], args[1]; step.op {
	case load:
		if step.perRow(step.index) {
			asm.VBROADCASTSS(at(element.Base, 0), v)
		} else {
			asm.VMOVUPS(element, v)
		}
	case store:
		asm.VMOVUPS(a, element)
	case constant:
		asm.VBROADCASTSS(NewDataAddr(Symbol{Name: "·constants"}, 4*step.index), v)
	case multiplyAdd:
		asm.VMOVAPS(args[2], v)
		asm.VFMADD231PS(a, b, v)
	case atLeast: // in this order, a NaN in a comes through
		asm.VMAXPS(a, b, v)
	case atMost:
		asm.VMINPS(a, b, v)
	case wherePositive:
		v = t.keepIf(b, greater, t.zero(), a)
	case toExponent:
		asm.VPSLLD(U8(23), a, v)
	default:
		map[operation]func(...Op){add: asm.VADDPS, subtract: asm.VSUBPS, multiply: asm.VMULPS, divide: asm.VDIVPS}[step.op](b, a, v)
	}
	return v
}

func (t target) addLanes(v reg.VecVirtual, sum Mem) {
	half := asm.YMM()
	if t.lanes == 16 {
		asm.VEXTRACTF64X4(U8(1), v, half)
		asm.VADDPS(half, v.AsY(), v.AsY())
	}
	asm.VEXTRACTF128(U8(1), v.AsY(), half.AsX())
	asm.VADDPS(half.AsX(), v.AsX(), v.AsX())
	asm.VHADDPS(v.AsX(), v.AsX(), v.AsX())
	asm.VHADDPS(v.AsX(), v.AsX(), v.AsX())
	asm.VADDSS(sum, v.AsX(), v.AsX())
	asm.VMOVSS(v.AsX(), sum)
}
