package main

import (
	"fmt"

	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

const (
	tileRows   = 6
	tileParams = "a, b, c, ahead *float32, tiles, k, runs, aRow, aCol, aSkip, bRow, bSkip, cRow, aheadStep, add int"
)

// The kinds of tile: an element of a is one value for all columns, or one for each.
const broadcast, lanewise = "Tile", "Lanes"

// tileSet is the Go source of the tiles of one width.
func tileSet(lanes, vectors int, tile func(rows, vectors int, kind string) string) string {
	source := fmt.Sprintf("{%d,\n", lanes*vectors)
	for _, kind := range []string{broadcast, lanewise} {
		source += "[tileRows]tileFunc{"
		for rows := 1; rows <= tileRows; rows++ {
			source += tile(rows, vectors, kind) + ", "
		}
		source += "},\n"
	}
	return source + "},\n"
}

// tile multiplies a column of tiles, each kept in rows × vectors registers.
func (t target) tile(rows, vectors int, kind string) string {
	name := begin(fmt.Sprintf("%s%s%dx%d", t.name, kind, rows, vectors), tileParams)
	a, c, ahead, aRow, aCol, bRow := arg("a"), arg("c"), arg("ahead"), arg("aRow"), arg("aCol"), arg("bRow")
	repeat(arg("tiles"), 1, func() {
		sums := make([]reg.VecVirtual, rows*vectors)
		for i := range sums {
			sums[i] = t.zero()
		}
		eachSum := func(c reg.Register, do func(sum reg.VecVirtual, cell Mem)) {
			for i, sum := range sums {
				do(sum, at(c, i%vectors*t.bytes()))
				if i%vectors == vectors-1 {
					asm.ADDQ(slot("cRow"), c)
				}
			}
		}
		if kind == broadcast {
			eachSum(clone(c), func(_ reg.VecVirtual, cell Mem) {
				if cell.Disp%64 == 0 {
					asm.PREFETCHT0(cell)
				}
			})
		}
		// Each pointer into a reaches three rows.
		var thirds []reg.Register
		for row := range rows {
			if row%3 == 0 {
				thirds = append(thirds, clone(a))
			}
			asm.ADDQ(aRow, a)
		}
		b := arg("b")
		repeat(arg("runs"), 1, func() {
			repeat(arg("k"), 1, func() {
				columns := make([]reg.VecVirtual, vectors)
				for v := range columns {
					columns[v] = t.load(at(b, v*t.bytes()))
				}
				asm.PREFETCHT1(at(ahead, 0))
				for row := range rows {
					from := at(thirds[row/3], 0)
					if row%3 > 0 {
						from = from.Idx(aRow, uint8(row%3))
					}
					var value Op
					for v, column := range columns {
						if kind == lanewise {
							value = from.Offset(v * t.bytes())
						} else if v == 0 {
							value = t.broadcast(from)
						}
						asm.VFMADD231PS(value, column, sums[row*vectors+v])
					}
				}
				for _, p := range thirds {
					asm.ADDQ(aCol, p)
				}
				asm.ADDQ(bRow, b)
				asm.ADDQ(slot("aheadStep"), ahead)
			})
			for _, p := range thirds {
				asm.ADDQ(slot("aSkip"), p)
			}
			asm.ADDQ(slot("bSkip"), b)
		})
		ifBit(0, arg("add"), func() {
			eachSum(clone(c), func(sum reg.VecVirtual, cell Mem) { asm.VADDPS(cell, sum, sum) })
		})
		eachSum(c, func(sum reg.VecVirtual, cell Mem) { asm.VMOVUPS(sum, cell) })
	})
	end()
	return name
}

// transpose turns a column of 8×8 blocks into a row of them. Both targets use it.
func transpose() string {
	name := begin("avx2Transpose", "dst, src *float32, blocks, dstRow, srcRow int")
	dst, src, dstRow, srcRow := arg("dst"), arg("src"), arg("dstRow"), arg("srcRow")
	repeat(arg("blocks"), 1, func() {
		// halves[h][i] holds columns 4h to 4h+3 of row i, and then of row i+4.
		var halves [2][4]reg.VecVirtual
		for row := range 8 {
			for h := range halves {
				if row < 4 {
					halves[h][row] = asm.YMM()
					asm.VMOVUPS(at(src, 16*h), halves[h][row].AsX())
				} else {
					asm.VINSERTF128(U8(1), at(src, 16*h), halves[h][row-4], halves[h][row-4])
				}
			}
			asm.ADDQ(srcRow, src)
		}
		out := clone(dst)
		for _, r := range halves {
			for _, interleave := range []func(...Op){asm.VUNPCKLPS, asm.VUNPCKHPS} {
				upper, lower := asm.YMM(), asm.YMM()
				interleave(r[1], r[0], upper)
				interleave(r[3], r[2], lower)
				for _, pick := range []U8{0x44, 0xee} {
					column := asm.YMM()
					asm.VSHUFPS(pick, lower, upper, column)
					asm.VMOVUPS(column, at(out, 0))
					asm.ADDQ(dstRow, out)
				}
			}
		}
		asm.ADDQ(U8(32), dst)
	})
	end()
	return name
}
