package main

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

// maxOperands is as many pointers as amd64 can keep in registers beside a loop's counters.
const maxOperands = 10

const formulaParams = "rows, bytes int, at [10]*float32, strides [10]int"

// A formula is straight-line arithmetic on the matching elements of some matrices. It is
// written once, and printed in Go, with avo, and for NEON.
type formula struct {
	name, doc string
	operands  []string // one that starts with @ has a single value for each row
	terms     []*term
}

type operation int

const (
	load operation = iota
	store
	total // adds a whole row to a per-row operand
	constant
	add
	subtract
	multiply
	divide
	multiplyAdd
	atLeast
	atMost
	wherePositive // the first argument where the second is above zero, and else zero
	toExponent    // moves the low bits into the exponent
)

type term struct {
	*formula
	op    operation
	args  []*term
	index int // of the operand, or of the constant
}

// constants is shared by all formulas.
var constants []float32

func (f *formula) emit(op operation, index int, args ...any) *term {
	t := &term{formula: f, op: op, index: index}
	for _, arg := range args {
		if value, isNumber := arg.(float64); isNumber {
			arg = f.number(value)
		}
		t.args = append(t.args, arg.(*term))
	}
	f.terms = append(f.terms, t)
	return t
}

func (f *formula) number(value float64) *term {
	if !slices.Contains(constants, float32(value)) {
		constants = append(constants, float32(value))
	}
	return f.emit(constant, slices.Index(constants, float32(value)))
}

func (f *formula) operand(name string) int {
	i := slices.Index(f.operands, name)
	if i < 0 {
		panic(f.name + " has no operand " + name)
	}
	return i
}

func (f *formula) perRow(operand int) bool { return f.operands[operand][0] == '@' }

func (f *formula) in(name string) *term     { return f.emit(load, f.operand(name)) }
func (f *formula) set(name string, t *term) { f.emit(store, f.operand(name), t) }

// accumulate sums down the columns into an operand of stride zero, or along the rows into a per-row one.
func (f *formula) accumulate(name string, t *term) {
	if i := f.operand(name); f.perRow(i) {
		f.emit(total, i, t)
	} else {
		f.set(name, t.plus(f.in(name)))
	}
}

// An argument is a term or a float64.
func (t *term) plus(b any) *term         { return t.emit(add, 0, t, b) }
func (t *term) minus(b any) *term        { return t.emit(subtract, 0, t, b) }
func (t *term) from(b any) *term         { return t.emit(subtract, 0, b, t) }
func (t *term) times(b any) *term        { return t.emit(multiply, 0, t, b) }
func (t *term) timesPlus(b, c any) *term { return t.emit(multiplyAdd, 0, t, b, c) }
func (t *term) inverse() *term           { return t.emit(divide, 0, 1., t) }
func (t *term) atLeast(b any) *term      { return t.emit(atLeast, 0, t, b) }
func (t *term) atMost(b any) *term       { return t.emit(atMost, 0, t, b) }
func (t *term) where(b *term) *term      { return t.emit(wherePositive, 0, t, b) }

// polynomial takes the highest power's coefficient first.
func (t *term) polynomial(coefficients ...float64) *term {
	sum := t.number(coefficients[0])
	for _, c := range coefficients[1:] {
		sum = sum.timesPlus(t, c)
	}
	return sum
}

// exp is e^(rate·t). It stops at 2^±58, so that no product of it is denormal or infinite.
func (t *term) exp(rate float64) *term {
	return t.times(rate * math.Log2E).atLeast(-58.).atMost(58.).exp2()
}

// exp2 is 2ⁿ·2ʳ with |r| ≤ 1/2, where the minimax polynomial is within 8e-8.
func (t *term) exp2() *term {
	const rounder = 3<<22 + 127. // leaves a whole number, and the exponent's bias, in the low bits
	rounded := t.plus(rounder)
	r := t.minus(rounded.minus(rounder))
	return r.polynomial(0.00132764872, 0.00967554668, 0.0555071328, 0.240221196, 0.693146967, 1.00000007).times(t.emit(toExponent, 0, rounded))
}

// define keeps only the terms that reach an operand.
func define(name, operands, doc string, body func(f *formula)) *formula {
	f := &formula{name: name, doc: doc, operands: strings.Fields(operands)}
	body(f)
	used := map[*term]bool{}
	for _, t := range slices.Backward(f.terms) {
		if used[t] = used[t] || t.op == store || t.op == total; used[t] {
			for _, arg := range t.args {
				used[arg] = true
			}
		}
	}
	f.terms = slices.DeleteFunc(f.terms, func(t *term) bool { return !used[t] })
	return f
}

// portable is the formula in Go, for the columns from first on.
func (f *formula) portable() string {
	var rows, body strings.Builder
	names := map[*term]string{}
	for _, t := range f.terms {
		var args []any
		for _, arg := range t.args {
			args = append(args, names[arg])
		}
		var element string
		if t.op <= total {
			element = strings.TrimPrefix(f.operands[t.index], "@")
			if row := fmt.Sprintf("%s := m[%d].Data[r*m[%[2]d].Stride:]\n", element, t.index); !strings.Contains("\n"+rows.String(), "\n"+row) {
				rows.WriteString(row)
			}
			element += map[bool]string{true: "[0]", false: "[i]"}[f.perRow(t.index)]
		}
		switch names[t] = fmt.Sprint("t", len(names)); t.op {
		case load:
			fmt.Fprintf(&body, "%s := %s\n", names[t], element)
		case store:
			fmt.Fprintf(&body, "%s = %s\n", element, args[0])
		case total:
			fmt.Fprintf(&body, "%s += %s\n", element, args[0])
		case constant:
			names[t] = fmt.Sprintf("float32(%v)", constants[t.index])
		default:
			fmt.Fprintf(&body, "%s := %s\n", names[t], fmt.Sprintf(map[operation]string{
				add: "%s + %s", subtract: "%s - %s", multiply: "%s * %s", divide: "%s / %s", multiplyAdd: "%s*%s + %s",
				atLeast: "max(%s, %s)", atMost: "min(%s, %s)", wherePositive: "wherePositive(%s, %s)", toExponent: "toExponent(%s)",
			}[t.op], args...))
		}
	}
	return fmt.Sprintf("func(rows, first, cols int, m operands) {\nfor r := range rows {\n%sfor i := first; i < cols; i++ {\n%s}\n}\n}", &rows, &body)
}

// formulaTable is the Go source of the formulas' names and portable code.
func formulaTable(all []*formula) string {
	var names, table strings.Builder
	for i, f := range all {
		fmt.Fprintf(&names, "// %s takes %s, and %s.\n%[1]s Formula = %[4]d\n", f.name, strings.Join(f.operands, ", "), f.doc, i)
		perRow := 0
		for operand := range f.operands {
			if f.perRow(operand) {
				perRow |= 1 << operand
			}
		}
		fmt.Fprintf(&table, "%s: {%d, %#b, %s},\n", f.name, len(f.operands), perRow, f.portable())
	}
	return fmt.Sprintf("const maxOperands = %d\n\n// The formulas. An operand marked @ has one value for each row.\nconst (\n%s)\n\nvar formulas = [...]formula{\n%s}\n", maxOperands, &names, &table)
}

func constantTable() string {
	return fmt.Sprintf("var constants = [...]%s\n\n", strings.TrimPrefix(fmt.Sprintf("%#v", constants), "[]"))
}
