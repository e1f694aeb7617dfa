package main

import (
	"fmt"
	"math"
	"slices"
	"strings"

	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// A transform reads and writes more streams than the CPU's own prefetcher follows.
const cellLookAhead = 256 // bytes

type matrix struct {
	name string
	t    [][]float32
	add  bool
}

// matrices lists Bᵀ, G, Aᵀ and their transposes for F(4×4, 3×3), which interpolates
// at 0, ±1, ±2 and infinity, and then for F(3×3, 3×3), which leaves out −2.
func matrices() []matrix {
	var all []matrix
	for _, f := range []struct{ input, weights, output [][]float32 }{{
		[][]float32{{4, 0, -5, 0, 1, 0}, {0, -4, -4, 1, 1, 0}, {0, 4, -4, -1, 1, 0}, {0, -2, -1, 2, 1, 0}, {0, 2, -1, -2, 1, 0}, {0, 4, 0, -5, 0, 1}},
		[][]float32{{1. / 4, 0, 0}, {-1. / 6, -1. / 6, -1. / 6}, {-1. / 6, 1. / 6, -1. / 6}, {1. / 24, 1. / 12, 1. / 6}, {1. / 24, -1. / 12, 1. / 6}, {0, 0, 1}},
		[][]float32{{1, 1, 1, 1, 1, 0}, {0, 1, -1, 2, -2, 0}, {0, 1, 1, 4, 4, 0}, {0, 1, -1, 8, -8, 1}},
	}, {
		[][]float32{{2, -1, -2, 1, 0}, {0, -2, -1, 1, 0}, {0, 2, -3, 1, 0}, {0, -1, 0, 1, 0}, {0, 2, -1, -2, 1}},
		[][]float32{{1. / 2, 0, 0}, {-1. / 2, -1. / 2, -1. / 2}, {-1. / 6, 1. / 6, -1. / 6}, {1. / 6, 1. / 3, 2. / 3}, {0, 0, 1}},
		[][]float32{{1, 1, 1, 1, 0}, {0, 1, -1, 2, 0}, {0, 1, 1, 4, 1}},
	}} {
		m := fmt.Sprint(len(f.output))
		all = append(all,
			matrix{"ToInput" + m, f.input, false},
			matrix{"ToWeights" + m, f.weights, false},
			matrix{"ToOutput" + m, f.output, false},
			matrix{"FromInput" + m, transposed(f.input), true},
			matrix{"FromWeights" + m, transposed(f.weights), false},
			matrix{"FromOutput" + m, transposed(f.output), false})
	}
	return all
}

func transposed(t [][]float32) [][]float32 {
	result := make([][]float32, len(t[0]))
	for _, row := range t {
		for j, v := range row {
			result[j] = append(result[j], v)
		}
	}
	return result
}

// matrixTable is the Go source of the matrices, for the portable path.
func matrixTable() string {
	source := "var winogradMatrices = [...]matrix{\n"
	for _, m := range matrices() {
		rows := strings.ReplaceAll(fmt.Sprintf("%#v", m.t), "[]float32", "")
		source += fmt.Sprintf("// %s\n{[][]float32%s, %t},\n", m.name, strings.TrimPrefix(rows, "[]"), m.add)
	}
	return source + "}\n"
}

// transform computes T·d·Tᵀ for a vector of channels at a time: T·d column by column
// onto the stack, and then the result row by row.
func (t target) transform(m matrix) string {
	name := begin(t.name+m.name, "dst, src *float32, n, dstAt, dstRow, dstCol, srcAt, srcRow, srcCol int, dstMask, srcMask uint64")
	out, in, size := len(m.t), len(m.t[0]), t.bytes()
	half := asm.GP64()
	asm.LEAQ(asm.AllocLocal((out*in+1)*size).Offset(size-1), half)
	asm.ANDQ(I8(-size), half)
	factors := t.factors(m.t)
	dst, src, dstCol, srcRow := arg("dst"), arg("src"), arg("dstCol"), arg("srcRow")
	asm.ADDQ(slot("dstAt"), dst)
	asm.ADDQ(slot("srcAt"), src)
	d := make([]reg.VecVirtual, in)
	repeat(arg("n"), t.lanes, func() {
		column, h, mask := clone(src), clone(half), arg("srcMask")
		repeat(clone(U32(in)), 1, func() {
			cell := clone(column)
			for i := range d {
				d[i] = t.zero()
				ifBit(8*i, mask, func() {
					asm.VMOVUPS(at(cell, 0), d[i])
					asm.PREFETCHT1(at(cell, cellLookAhead))
				})
				asm.ADDQ(srcRow, cell)
			}
			for i, row := range m.t {
				asm.VMOVUPS(t.dot(row, d, factors), at(h, i*in*size))
			}
			asm.ADDQ(slot("srcCol"), column)
			asm.ADDQ(U8(size), h)
			asm.SHRQ(U8(1), mask)
		})
		line, h, mask := clone(dst), clone(half), arg("dstMask")
		repeat(clone(U32(out)), 1, func() {
			for j := range d {
				d[j] = t.load(at(h, j*size))
			}
			cell := clone(line)
			for j, row := range m.t {
				ifBit(j, mask, func() {
					v := t.dot(row, d, factors)
					if m.add {
						asm.VADDPS(at(cell, 0), v, v)
					}
					asm.VMOVUPS(v, at(cell, 0))
					asm.PREFETCHT1(at(cell, cellLookAhead))
				})
				asm.ADDQ(dstCol, cell)
			}
			asm.ADDQ(slot("dstRow"), line)
			asm.ADDQ(U32(in*size), h)
			asm.SHRQ(U8(8), mask)
		})
		asm.ADDQ(U8(size), dst)
		asm.ADDQ(U8(size), src)
	})
	end()
	return name
}

// factors loads the magnitudes in a matrix, other than 0 and 1, into registers.
func (t target) factors(rows [][]float32) map[float32]reg.VecVirtual {
	factors := map[float32]reg.VecVirtual{}
	for _, v := range slices.Concat(rows...) {
		if v = max(v, -v); v != 0 && v != 1 && factors[v] == nil {
			bits, scalar := asm.GP32(), asm.XMM()
			asm.MOVL(U32(math.Float32bits(v)), bits)
			asm.VMOVD(bits, scalar)
			factors[v] = t.vector()
			asm.VBROADCASTSS(scalar, factors[v])
		}
	}
	return factors
}

// dot is Σ row[i]·d[i] in a new register, with no instruction spent on a zero.
func (t target) dot(row []float32, d []reg.VecVirtual, factors map[float32]reg.VecVirtual) reg.VecVirtual {
	var sum reg.VecVirtual
	first := slices.Index(row, 1)
	if first >= 0 {
		sum = t.load(d[first])
	} else {
		sum = t.zero()
	}
	for i, v := range row {
		switch {
		case i == first || v == 0:
		case v == 1:
			asm.VADDPS(d[i], sum, sum)
		case v == -1:
			asm.VSUBPS(d[i], sum, sum)
		case v > 0:
			asm.VFMADD231PS(d[i], factors[v], sum)
		default:
			asm.VFNMADD231PS(d[i], factors[-v], sum)
		}
	}
	return sum
}
