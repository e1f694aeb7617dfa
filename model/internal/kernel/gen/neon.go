package main

import (
	"fmt"
	"slices"
	"strings"
)

// neon prints arm64 assembly, which avo does not know, with fixed registers.
type neon struct{ code, stubs strings.Builder }

func (n *neon) line(format string, args ...any) { fmt.Fprintf(&n.code, "\t"+format+"\n", args...) }

func (n *neon) begin(name, params string, words int) string {
	fmt.Fprintf(&n.stubs, "func %s(%s)\n\n", name, params)
	fmt.Fprintf(&n.code, "\nTEXT ·%s(SB), NOSPLIT, $0-%d\n", name, 8*words)
	return name
}

// repeat runs body as often as the register says.
func (n *neon) repeat(count string, step int, body func()) {
	top := newLabel("loop")
	n.code.WriteString(top + ":\n")
	body()
	n.line("SUBS $%d, %s", step, count)
	n.line("BGT %s", top)
}

// Go's assembler lacks these instructions on four floats.
var encodings = map[string]uint32{
	"FADD": 0x4e20d400, "FSUB": 0x4ea0d400, "FMUL": 0x6e20dc00, "FDIV": 0x6e20fc00,
	"FMAX": 0x4e20f400, "FMIN": 0x4ea0f400, "FADDP": 0x6e20d400, "FCMGT0": 0x4ea0c800,
}

func (n *neon) float(name string, dst, a, b int) {
	n.line("WORD $%#x // V%d = %s(V%d, V%d)", encodings[name]|uint32(b<<16|a<<5|dst), dst, name, a, b)
}

func (n *neon) zero(v int) { n.line("VEOR V%d.B16, V%[1]d.B16, V%[1]d.B16", v) }

func vectorList(first, count int) string {
	var names []string
	for v := range count {
		names = append(names, fmt.Sprintf("V%d.S4", first+v))
	}
	return "[" + strings.Join(names, ", ") + "]"
}

// tile keeps its sums in V0 to V23, a row of b in V24 to V27, and what it reads of a from V28 on.
func (n *neon) tile(rows, vectors int, kind string) string {
	params := strings.Fields(strings.NewReplacer(",", "", "*float32", "", " int", "").Replace(tileParams))
	name := n.begin(fmt.Sprintf("neon%s%dx%d", kind, rows, vectors), tileParams, len(params))
	arg := func(param, to string) { n.line("MOVD %s+%d(FP), %s", param, 8*slices.Index(params, param), to) }
	for i, param := range []string{"a", "c", "tiles", "aRow", "aCol", "bRow", "cRow"} {
		arg(param, fmt.Sprint("R", 6+i))
	}
	const a, c, tiles, aRow, aCol, bRow, cRow, b, runs, k = "R6", "R7", "R8", "R9", "R10", "R11", "R12", "R13", "R14", "R15"
	n.repeat(tiles, 1, func() {
		for v := range rows * vectors {
			n.zero(v)
		}
		for row := range rows {
			n.line("MOVD %s, R%d", a, row)
			n.line("ADD %s, %s", aRow, a)
		}
		arg("b", b)
		arg("runs", runs)
		n.repeat(runs, 1, func() {
			arg("k", k)
			n.repeat(k, 1, func() {
				n.line("VLD1.P (%s)(%s), %s", b, bRow, vectorList(24, vectors))
				for row := range rows {
					if kind == lanewise {
						n.line("VLD1.P (R%d)(%s), %s", row, aCol, vectorList(28, vectors))
					} else {
						n.line("VLD1R.P (R%d)(%s), %s", row, aCol, vectorList(28, 1))
					}
					for v := range vectors {
						n.line("VFMLA V%d.S4, V%d.S4, V%d.S4", 24+v, map[string]int{broadcast: 28, lanewise: 28 + v}[kind], row*vectors+v)
					}
				}
			})
			arg("aSkip", k)
			for row := range rows {
				n.line("ADD %s, R%d", k, row)
			}
			arg("bSkip", k)
			n.line("ADD %s, %s", k, b)
		})
		arg("add", k)
		for row := range rows {
			skip := newLabel("skip")
			n.line("CBZ %s, %s", k, skip)
			n.line("VLD1 (%s), %s", c, vectorList(24, vectors))
			for v := range vectors {
				n.float("FADD", row*vectors+v, row*vectors+v, 24+v)
			}
			n.code.WriteString(skip + ":\n")
			n.line("VST1.P %s, (%s)(%s)", vectorList(row*vectors, vectors), c, cRow)
		}
	})
	n.line("RET")
	return name
}

// formula keeps the operands' rows in R0 to R9.
func (n *neon) formula(f *formula) string {
	const rows, left, column, address, table = "R10", "R11", "R12", "R13", "R14"
	name := n.begin("neon_"+f.name, formulaParams, 2+2*maxOperands)
	for i := range f.operands {
		n.line("MOVD at_%d+%d(FP), R%[1]d", i, 16+8*i)
	}
	n.line("MOVD $·constants(SB), %s", table)
	n.line("MOVD rows+0(FP), %s", rows)
	v := allocate(f)
	totals := slices.DeleteFunc(slices.Clone(f.terms), func(t *term) bool { return t.op != total })
	n.repeat(rows, 1, func() {
		for _, t := range totals {
			n.zero(v[t])
		}
		n.line("MOVD bytes+8(FP), %s", left)
		n.line("MOVD $0, %s", column)
		n.repeat(left, 16, func() {
			for _, t := range f.terms {
				switch {
				case t.op == constant:
					n.line("ADD $%d, %s, %s", 4*t.index, table, address)
				case t.op <= store && f.perRow(t.index):
					n.line("MOVD R%d, %s", t.index, address)
				case t.op <= store:
					n.line("ADD %s, R%d, %s", column, t.index, address)
				}
				n.step(t, address, v)
			}
			n.line("ADD $16, %s", column)
		})
		for _, t := range totals {
			n.float("FADDP", v[t], v[t], v[t])
			n.float("FADDP", v[t], v[t], v[t])
			n.line("FMOVS (R%d), F31", t.index)
			n.line("FADDS F%d, F31", v[t])
			n.line("FMOVS F31, (R%d)", t.index)
		}
		for i := range f.operands {
			n.line("MOVD strides_%d+%d(FP), %s", i, 16+8*(maxOperands+i), address)
			n.line("ADD %s, R%d", address, i)
		}
	})
	n.line("RET")
	return name
}

func (n *neon) step(t *term, address string, v map[*term]int) {
	var args [3]int
	for i, arg := range t.args {
		args[i] = v[arg]
	}
	switch dst, a, b := v[t], args[0], args[1]; {
	case t.op == constant || t.op == load && t.perRow(t.index):
		n.line("VLD1R (%s), %s", address, vectorList(dst, 1))
	case t.op == load:
		n.line("VLD1 (%s), %s", address, vectorList(dst, 1))
	case t.op == store:
		n.line("VST1 %s, (%s)", vectorList(a, 1), address)
	case t.op == total:
		n.float("FADD", dst, dst, a)
	case t.op == multiplyAdd:
		n.line("VMOV V%d.B16, V%d.B16", args[2], dst)
		n.line("VFMLA V%d.S4, V%d.S4, V%d.S4", a, b, dst)
	case t.op == wherePositive:
		n.float("FCMGT0", dst, b, 0)
		n.line("VAND V%d.B16, V%d.B16, V%[2]d.B16", a, dst)
	case t.op == toExponent:
		n.line("VSHL $23, V%d.S4, V%d.S4", a, dst)
	default:
		n.float(map[operation]string{add: "FADD", subtract: "FSUB", multiply: "FMUL", divide: "FDIV", atLeast: "FMAX", atMost: "FMIN"}[t.op], dst, a, b)
	}
}

// allocate gives each term the lowest register that no later term reads. Totals count down from V30.
func allocate(f *formula) map[*term]int {
	registers, totals := map[*term]int{}, 0
	for i, t := range f.terms {
		if t.op == total {
			registers[t], totals = 30-totals, totals+1
			continue
		}
		busy := map[int]bool{}
		for _, later := range f.terms[i:] {
			for _, arg := range later.args {
				if r, given := registers[arg]; given {
					busy[r] = true
				}
			}
		}
		for registers[t] = 0; busy[registers[t]]; {
			registers[t]++
		}
	}
	return registers
}
