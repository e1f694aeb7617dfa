package main

import (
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
		values := map[*term]reg.VecVirtual{}
		for _, step := range f.terms {
			if step.op == total {
				values[step] = t.zero()
			}
		}
		column, top := clone(U32(0)), newLabel("column")
		asm.Label(top)
		for _, step := range f.terms {
			var element Mem
			if step.op <= store {
				element = at(pointers[step.index], 0).Idx(column, 1)
			}
			t.step(step, element, values)
		}
		asm.ADDQ(U8(t.bytes()), column)
		asm.CMPQ(column, slot("bytes"))
		asm.JL(LabelRef(top))
		for _, step := range f.terms {
			if step.op == total {
				t.addLanes(values[step], at(pointers[step.index], 0))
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

func (t target) step(step *term, element Mem, values map[*term]reg.VecVirtual) {
	var args [3]reg.VecVirtual
	for i, arg := range step.args {
		args[i] = values[arg]
	}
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
	case total:
		v = values[step]
		asm.VADDPS(a, v, v)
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
	values[step] = v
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
