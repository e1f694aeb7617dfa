package weights

import (
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"

	"consilium/model/internal/nn"
)

// IsTransformer reports whether the file holds a ViT or a Swin.
func (f *File) IsTransformer() bool { return f.Has(f.naming()(patchWeights)[0]) }

// TransformerWidth is that of the tokens of such a file's first layer, and zero for any other file.
func (f *File) TransformerWidth() int {
	if patches := f.tensors[f.naming()(patchWeights)[0]]; patches != nil && len(patches.Shape) > 0 {
		return int(patches.Shape[0])
	}
	return 0
}

// NormaliseByNames is what a charter that names no normalisation for its transformer means by that.
// It is wrong for some weights, and such a charter's first model depends on it.
func (f *File) NormaliseByNames() string {
	if f.Has(f.naming()("cls_token")[0]) && !f.isTorchvisionViT() {
		return "0.5/0.5"
	}
	return "imagenet"
}

const patchWeights = "patch_embed.proj.weight"

// spare matches what a file may hold beyond a backbone: its classifier, and PyTorch's bookkeeping.
var spare = regexp.MustCompile(`^(fc|fc2|classifier|heads?|(vit\.)?pooler)\.|(num_batches_tracked|relative_position_index|attn_mask|mask_token)$`)

// Adopt reads the parameters, whose names start with prefix, in whatever naming the file has. It fits the
// first layer and the embeddings of position to them. Of the file's tensors, only those that start with
// one of leftOut, or are spare, may go unused: a deeper network of the same family has all that a shallower needs.
func (f *File) Adopt(params []nn.Param, prefix string, state []float32, leftOut ...string) error {
	rename, unused := f.naming(), maps.Clone(f.tensors)
	for _, p := range params {
		name := strings.TrimPrefix(p.Name, prefix)
		names := rename(name)
		t, err := f.stacked(names)
		if err != nil {
			return err
		}
		if f.isTorchvisionMobileNet() && strings.HasSuffix(name, "running_var") {
			for i := range t.values {
				t.values[i] += 1e-3 - 1e-5 // its BatchNorm adds more to the variance than timm's
			}
		}
		if err := t.fitted(name, Shape(p)).put(names[0], p, state); err != nil {
			return err
		}
		for _, name := range names {
			delete(unused, name)
		}
	}
	for _, start := range leftOut {
		start = f.naming()(start)[0]
		maps.DeleteFunc(unused, func(name string, _ *info) bool { return strings.HasPrefix(name, start) })
	}
	for _, name := range slices.Sorted(maps.Keys(unused)) {
		if !spare.MatchString(name) {
			return fmt.Errorf("the tensor %.200q has no place in the model", name)
		}
	}
	return nil
}

func (f *File) stacked(names []string) (tensor, error) {
	all, err := f.tensor(names[0])
	for _, name := range names[1:] {
		var t tensor
		if err == nil {
			t, err = f.tensor(name)
		}
		if err == nil && !slices.Equal(t.shape[1:], all.shape[1:]) {
			err = fmt.Errorf("the tensor %s has the shape %v, unlike %s", name, t.shape, names[0])
		}
		if err == nil {
			all.shape[0], all.values = all.shape[0]+t.shape[0], append(all.values, t.values...)
		}
	}
	return all, err
}

// side is that of a square with this many cells, or zero if there is none.
func side(cells int) int {
	if root := int(math.Sqrt(float64(max(cells, 0)))); root*root == cells {
		return root
	}
	return 0
}

// fitted returns the tensor as it is if it has no way to the shape. All sites must get the same bits.
func (t tensor) fitted(name string, want []int) tensor {
	switch s := t.shape; {
	case slices.Equal(s, want):
	case len(want) == 4 && slices.Equal(append(slices.Clone(s), 1, 1), want):
		t.shape = want
	case len(s) != len(want):
	case len(s) == 4 && s[0] == want[0] && s[1] <= 3 && want[1] <= 3 && s[2] == s[3]:
		if strings.HasSuffix(name, patchWeights) && s[2] <= 32 {
			t = t.along(2, regrouping(s[2], want[2])).along(3, regrouping(s[3], want[3]))
		}
		if t = t.along(1, regrouping(s[1], want[1])); !slices.Equal(t.shape, want) {
			t.shape = s
		}
	case strings.HasSuffix(name, "pos_embed") && s[0] == 1 && s[2] == want[2] && side(s[1]-1) > 0:
		from, to, width := side(s[1]-1), side(want[1]-1), s[2]
		grid := tensor{[]int{from, from, width}, t.values[width:]}.along(1, bicubic(from, to)).along(0, bicubic(from, to))
		t = tensor{want, slices.Concat(t.values[:width], grid.values)}
	case strings.HasSuffix(name, "bias_table") && s[1] == want[1] && side(s[0])%2 == 1:
		from, to := side(s[0]), side(want[0])
		t = tensor{want, tensor{[]int{from, from, s[1]}, t.values}.along(0, centred(from, to)).along(1, centred(from, to)).values}
	}
	return t
}

// A mixing gives each new place along an axis its weight on each old one.
type mixing [][]float64

func mix(from, to int, weight func(old, place int) float64) mixing {
	m := make(mixing, to)
	for place := range m {
		for old := range from {
			m[place] = append(m[place], weight(old, place))
		}
	}
	return m
}

func (t tensor) along(axis int, m mixing) tensor {
	inner, from := 1, t.shape[axis]
	for _, size := range t.shape[axis+1:] {
		inner *= size
	}
	mixed := tensor{slices.Clone(t.shape), make([]float32, len(t.values)/from*len(m))}
	mixed.shape[axis] = len(m)
	for i := range mixed.values {
		var sum float64
		for old, weight := range m[i/inner%len(m)] {
			sum += float64(weight * float64(t.values[(i/inner/len(m)*from+old)*inner+i%inner]))
		}
		mixed.values[i] = float32(sum)
	}
	return mixed
}

// regrouping sums neighbouring weights, or shares one among several, so that a layer answers an
// even input as before. That takes colour to grey, and a patch to another size.
func regrouping(from, to int) mixing {
	return mix(from, to, func(old, place int) float64 {
		return float64(max(0, min((old+1)*to, (place+1)*from)-max(old*to, place*from))) / float64(to)
	})
}

// centred keeps the offsets that both windows have, and gives a further one the furthest known.
func centred(from, to int) mixing {
	return mix(from, to, func(old, place int) float64 {
		if old == min(max(place+(from-to)/2, 0), from-1) {
			return 1
		}
		return 0
	})
}

// bicubic is Keys's filter with a = −1/2, widened when it shrinks, as timm resamples.
func bicubic(from, to int) mixing {
	m := mix(from, to, func(old, place int) float64 {
		x := math.Abs(float64((2*old+1)*to-(2*place+1)*from)) / float64(2*max(from, to))
		switch {
		case x < 1:
			return float64(float64(float64(float64(1.5*x)-2.5)*x)*x) + 1
		case x < 2:
			return float64(float64(float64(x-1)*float64(x-2))*float64(x-2)) / -2
		}
		return 0
	})
	for _, weights := range m {
		var sum float64
		for _, w := range weights {
			sum += w
		}
		for i := range weights {
			weights[i] /= sum
		}
	}
	return m
}
