// Package gpt is GPT-2's decoder, for texts that follow a prefix of embeddings.
package gpt

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"consilium/model/internal/kernel"
	"consilium/model/internal/nn"
	"consilium/model/internal/weights"
)

// Prefix starts the name of every tensor, as in transformers' GPT2LMHeadModel.
const Prefix = "transformer."

// A Config is a decoder's shape. The last token of the vocabulary starts and ends a text.
type Config struct {
	Vocabulary, Positions, Width, Heads, Layers int
	// Frozen is how many layers do not train, from the bottom. The embeddings count as the first.
	Frozen int
}

// Params lists all tensors back to back, with linear weights as [out][in]. The frozen ones come first.
func (c Config) Params() (params []nn.Param) {
	size, layer := 0, 0
	add := func(name string, dims ...int) {
		p := nn.Param{Name: Prefix + name, Dims: dims, Offset: size, Len: dims[0], Frozen: layer < c.Frozen}
		if len(dims) == 2 {
			p.Len *= dims[1]
		}
		params, size = append(params, p), size+p.Len
	}
	withBias := func(name string, dims ...int) {
		add(name+".weight", dims...)
		add(name+".bias", dims[0])
	}
	add("wte.weight", c.Vocabulary, c.Width)
	add("wpe.weight", c.Positions, c.Width)
	for layer = 1; layer <= c.Layers; layer++ {
		name := fmt.Sprintf("h.%d.", layer-1)
		withBias(name+"ln_1", c.Width)
		withBias(name+"attn.c_attn", 3*c.Width, c.Width)
		withBias(name+"attn.c_proj", c.Width, c.Width)
		withBias(name+"ln_2", c.Width)
		withBias(name+"mlp.c_fc", 4*c.Width, c.Width)
		withBias(name+"mlp.c_proj", c.Width, 4*c.Width)
	}
	withBias("ln_f", c.Width)
	return params
}

// Len is the number of values in the tensors, and how many of them are frozen.
func (c Config) Len() (all, frozen int) {
	for _, p := range c.Params() {
		if all += p.Len; p.Frozen {
			frozen = all
		}
	}
	return all, frozen
}

// Uniform fills values from within ±bound, with the same bits on every CPU.
func Uniform(values []float32, bound float32, random *rand.PCG) {
	for i := range values {
		values[i] = float32(float32(int32(random.Uint64()>>39)-1<<24)/(1<<24)) * bound
	}
}

// Initial draws the weights of an untrained decoder.
func (c Config) Initial(random *rand.PCG) []float32 {
	const bound = 0.035 // for GPT-2's deviation of 0.02
	size, _ := c.Len()
	all := make([]float32, size)
	for _, p := range c.Params() {
		if len(p.Dims) == 2 {
			Uniform(p.Of(all), bound, random)
		} else if strings.HasSuffix(p.Name, ".weight") {
			copy(p.Of(all), kernel.Ones().Data)
		}
	}
	return all
}

func newEngine() *kernel.Engine {
	e, _ := kernel.New("") // every CPU has one
	return e
}

// isTransposed reports whether files hold the tensor as [in][out].
func isTransposed(p nn.Param) bool { return len(p.Dims) == 2 && strings.Contains(p.Name, ".c_") }

// Stored returns a tensor's shape and values as files hold them.
func Stored(p nn.Param, values []float32) (shape []int, stored []float32) {
	if !isTransposed(p) {
		return p.Dims, values
	}
	stored = make([]float32, p.Len)
	newEngine().Transpose(stored, values, p.Dims[0], p.Dims[1])
	return []int{p.Dims[1], p.Dims[0]}, stored
}

// IsIn reports whether a file holds a GPT-2 of any shape.
func IsIn(file *weights.File) bool { return file.Has("wte.weight") || file.Has(Prefix+"wte.weight") }

// Read returns all weights from a file that transformers wrote, with or without Prefix.
func (c Config) Read(file *weights.File) ([]float32, error) {
	name := func(full string) string {
		if file.Has("wte.weight") {
			return strings.TrimPrefix(full, Prefix)
		}
		return full
	}
	if file.Has(name(fmt.Sprintf("%sh.%d.ln_1.weight", Prefix, c.Layers))) {
		return nil, fmt.Errorf("it has more than %d layers", c.Layers)
	}
	size, _ := c.Len()
	all := kernel.Allocate(size)
	for _, p := range c.Params() {
		if p.Name = name(p.Name); isTransposed(p) {
			slices.Reverse(p.Dims)
		}
		if err := file.Fill([]nn.Param{p}, all); err != nil {
			return nil, err
		}
		_, values := Stored(p, p.Of(all)) // a transposition undoes itself
		copy(p.Of(all), values)
	}
	return all, nil
}
