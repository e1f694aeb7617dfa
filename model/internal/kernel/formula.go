package kernel

import (
	"math"
	"slices"
)

// A Formula is arithmetic on the matching elements of some matrices, row after row.
type Formula int

type formula struct {
	operands int
	perRow   uint // a bit for each operand
	portable func(rows, first, cols int, m operands)
}

type operands [maxOperands]Rows

// formulaFunc takes whole vectors of columns. Its width and strides are in bytes.
type formulaFunc func(rows, bytes int, at [maxOperands]*float32, strides [maxOperands]int)

type formulaSet struct {
	lanes int
	funcs []formulaFunc
}

// Rows is a matrix whose row i starts at Data[i·Stride]. With a stride of zero one row stands
// for all, and gathers their sums if it is added to.
type Rows struct {
	Data   []float32
	Stride int
}

// Row is the same row throughout.
func Row(data []float32) Rows { return Rows{Data: data} }

// From is the part below and to the right of an element.
func (r Rows) From(row, col int) Rows { return Rows{r.Data[row*r.Stride+col:], r.Stride} }

// maxColumns is the width of Zeros and Ones.
const maxColumns = 1 << 14

var zeros, ones = make([]float32, maxColumns), slices.Repeat([]float32{1}, maxColumns)

// Zeros stands for an operand that is absent. It must not be written.
func Zeros() Rows { return Row(zeros) }

// Ones stands for a factor that is absent. It must not be written.
func Ones() Rows { return Row(ones) }

// An Activation is a function of one value. GELU is the exact one, to within 10⁻⁶.
type Activation int

// The activations.
const (
	Identity Activation = iota
	ReLU
	Sigmoid
	SiLU
	HardSigmoid
	HardSwish
	GELU
	TanhGELU // GPT-2's approximation
)

// Forward takes y, x, scale, shift and residual, and sets y to the activation of z = x·scale + shift + residual.
func (a Activation) Forward() Formula { return forwardIdentity + Formula(2*a) }

// Backward takes dy, x, scale, shift, residual, centre, sum and moment. It turns dy into dz,
// and adds dz to sum and dz·(x − centre) to moment.
func (a Activation) Backward() Formula { return backwardIdentity + Formula(2*a) }

// Run applies a formula to rows × cols elements. Calls may run in parallel.
func (e *Engine) Run(f Formula, rows, cols int, matrices ...Rows) {
	var at [maxOperands]*float32
	var strides [maxOperands]int
	about, done := &formulas[f], 0
	matrices = matrices[:about.operands]
	for _, set := range e.isa.formulas {
		width := (cols - done) &^ (set.lanes - 1)
		if width == 0 {
			continue
		}
		for i, m := range matrices {
			first, last := done, cols-1
			if about.perRow>>i&1 != 0 {
				first, last = 0, 0
			}
			_ = m.Data[(rows-1)*m.Stride+last]
			at[i], strides[i] = &m.Data[first], m.Stride*floatBytes
		}
		set.funcs[f](rows, width*floatBytes, at, strides)
		done += width
	}
	if done < cols {
		var all operands
		copy(all[:], matrices)
		about.portable(rows, done, cols, all)
	}
}

// accumulate adds src to dst.
func (e *Engine) accumulate(dst, src []float32) {
	e.Run(Add, 1, len(dst), Row(dst), Row(dst), Row(src))
}

func wherePositive(value, condition float32) float32 {
	if condition > 0 {
		return value
	}
	return 0
}

func toExponent(value float32) float32 { return math.Float32frombits(math.Float32bits(value) << 23) }
