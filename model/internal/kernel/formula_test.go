package kernel

import (
	"fmt"
	"math"
	"slices"
	"testing"
)

func TestFormulasMatchPortable(t *testing.T) {
	const rows, stride = 3, 93
	for f, about := range formulas {
		for _, cols := range []int{1, 4, 8, 16, 29, 64, 93} {
			run := func(name string) (all []float32) {
				matrices := make([]Rows, about.operands)
				for i := range matrices {
					matrices[i] = Rows{guarded(t, rows*stride), stride}
					copy(matrices[i].Data, random(i, rows*stride))
				}
				engine(t, name, 1).Run(Formula(f), rows, cols, matrices...)
				for _, m := range matrices {
					all = append(all, m.Data...)
				}
				return all
			}
			for _, name := range Names() {
				near(t, fmt.Sprintf("%s formula %d on %d columns", name, f, cols), run(name), run("portable"), 1e-6)
			}
		}
	}
}

func TestActivationsMatchTheirDefinitions(t *testing.T) {
	sigmoid := func(z float64) float64 { return 1 / (1 + math.Exp(-z)) }
	ramp := func(z float64) float64 { return min(max(z/6+0.5, 0), 1) }
	x := []float32{-1e6, -100, 100, 1e4}
	for i := range 999 {
		x = append(x, float32(i-500)/41+1e-3)
	}
	for activation, of := range map[Activation]func(float64) float64{
		Identity: func(z float64) float64 { return z }, ReLU: func(z float64) float64 { return max(z, 0) },
		Sigmoid: sigmoid, SiLU: func(z float64) float64 { return z * sigmoid(z) },
		HardSigmoid: ramp, HardSwish: func(z float64) float64 { return z * ramp(z) },
		GELU:     func(z float64) float64 { return z * math.Erfc(-z/math.Sqrt2) / 2 },
		TanhGELU: func(z float64) float64 { return z * (1 + math.Tanh(math.Sqrt(2/math.Pi)*(z+0.044715*z*z*z))) / 2 },
	} {
		for _, name := range Names() {
			e, y, dy, unused := engine(t, name, 1), guarded(t, len(x)), slices.Clone(ones[:len(x)]), Row(make([]float32, len(x)))
			e.Run(activation.Forward(), 1, len(x), Row(y), Row(x), Ones(), Zeros(), Zeros())
			e.Run(activation.Backward(), 1, len(x), Row(dy), Row(x), Ones(), Zeros(), Zeros(), Zeros(), unused, unused)
			for i, v := range x {
				const h = 1e-4
				z := float64(v)
				value, slope := of(z), (of(z+h)-of(z-h))/(2*h)
				if !(math.Abs(float64(y[i])-value) <= 1e-6*max(1, math.Abs(value)) && math.Abs(float64(dy[i])-slope) <= 1e-5) {
					t.Fatalf("%s activation %d at %g: value %g and slope %g, want %g and %g", name, activation, z, y[i], dy[i], value, slope)
				}
			}
		}
	}
}

func TestAttentionMatchesTheDefinitionAndPortable(t *testing.T) {
	const n, windows, tokens, heads, width = 2, 5, 19, 2, 20
	const channels, rows = heads * width, n * windows * tokens
	qkv, dy := random(1, rows*3*channels), random(2, rows*channels)
	run := func(name string, threads int) (*Attention, [3][]float32) {
		a := engine(t, name, threads).NewAttention(windows, tokens, heads, channels)
		a.Bias, a.Mask = random(3, heads*tokens*a.Padded), random(4, windows*tokens*a.Padded)
		y, dQKV, dBias := guarded(t, len(dy)), guarded(t, len(qkv)), guarded(t, len(a.Bias))
		a.Forward(y, qkv, n)
		a.Backward(dQKV, dy, true)
		a.BiasGradient(dBias, 0, a.n)
		return a, [3][]float32{y, dQKV, dBias}
	}
	a, want := run("portable", 1)
	y := make([]float32, len(dy))
	for i := range y {
		row, head := i/channels, i%channels/width
		var sum, total float64
		for key := range tokens {
			other, at := qkv[(row/tokens*tokens+key)*3*channels:], key*a.Padded+row%tokens
			score := float64(a.Bias[head*tokens*a.Padded+at] + a.Mask[row/tokens%windows*tokens*a.Padded+at])
			for c := head * width; c < (head+1)*width; c++ {
				score += float64(qkv[row*3*channels+c]*other[channels+c]) / math.Sqrt(width)
			}
			sum, total = sum+math.Exp(score)*float64(other[2*channels+i%channels]), total+math.Exp(score)
		}
		y[i] = float32(sum / total)
	}
	near(t, "y", want[0], y, 1e-5)
	for _, name := range Names() {
		_, alone := run(name, 1)
		_, together := run(name, 3)
		for i := range want {
			near(t, fmt.Sprint(name, " result ", i), alone[i], want[i], 1e-5)
			near(t, fmt.Sprint(name, " on three threads, result ", i), together[i], alone[i], 0)
		}
	}
}
