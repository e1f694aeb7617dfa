// Package encoder turns images into the few tokens of a frozen ViT that a report is drafted from, and keeps them on disk.
package encoder

import (
	"context"
	"math"
	"slices"
	"strings"
	"sync"

	"gorgonia.org/tensor"

	"consilium/model"
	"consilium/model/data"
	"consilium/model/internal/featurecache"
	"consilium/model/internal/nn"
	"consilium/model/internal/weights"
)

// The encoders, by their names in package model.
const (
	ViTBase = "vit_base_patch16_224"
	ViTTiny = "vit_tiny_patch16_224"
	DINOv2  = "vit_small_patch14_dinov2"
)

// A Shape is that of an image's features: the class token, then the mean patch token of each cell of a grid, row by row.
type Shape struct{ Width, Grid int }

// Shapes are a stored format, and never change.
var Shapes = map[string]Shape{ViTBase: {768, 2}, ViTTiny: {192, 2}, DINOv2: {384, 3}}

// Len is the number of features.
func (s Shape) Len() int { return (1 + s.Grid*s.Grid) * s.Width }

// In names the encoder whose weights a file seems to hold, by their width. It is empty for any other.
func In(file *weights.File) string {
	for name, shape := range Shapes {
		if file.TransformerWidth() == shape.Width {
			return name
		}
	}
	return ""
}

// An Encoder is a frozen ViT. It is safe for concurrent use.
type Encoder struct {
	// Params are the ViT's without its head, which follows them in its state.
	Params []nn.Param
	Shape

	mu  sync.Mutex
	vit *model.Model
	key featurecache.Key
}

// New reads the ViT from a file in any naming that model.Adopt knows, or with a prefix from one that holds more.
func New(spec model.Spec, file *weights.File, prefix string) (*Encoder, error) {
	vit, err := model.New(spec, 0)
	if err != nil {
		return nil, err
	}
	e, size := &Encoder{Shape: Shapes[spec.Name], vit: vit}, 0
	for _, t := range vit.Tensors() {
		if !strings.HasPrefix(t.Name, "head.") {
			e.Params = append(e.Params, nn.Param{Name: t.Name, Dims: t.Shape, Offset: size, Len: t.Len})
			size += t.Len
		}
	}
	state := vit.State()
	if prefix == "" {
		err = file.Adopt(e.Params, "", state)
	} else {
		stored := slices.Clone(e.Params)
		for i := range stored {
			stored[i].Name = prefix + stored[i].Name
		}
		err = file.Fill(stored, state)
	}
	if err != nil {
		return nil, err
	}
	spec = vit.Spec()
	e.key = featurecache.NewKey(state[:size], spec.Name, spec.Size, spec.Channels, spec.Patch, spec.Normalise)
	return e, vit.SetState(state)
}

// Spec is the ViT's, with its defaults filled in.
func (e *Encoder) Spec() model.Spec { return e.vit.Spec() }

// State returns a copy of the ViT's state.
func (e *Encoder) State() []float32 { return e.vit.State() }

// Images gives the features of each image.
func (e *Encoder) Images(images *tensor.Dense) (features [][]float32, err error) {
	e.mu.Lock()
	tokens, err := e.vit.Tokens(images)
	e.mu.Unlock()
	if err != nil {
		return nil, err
	}
	side := int(math.Sqrt(float64(tokens.Shape()[1] - 1)))
	for image := range slices.Chunk(tokens.Float32s(), tokens.Shape()[1]*e.Width) {
		features = append(features, e.pool(image, side))
	}
	return features, nil
}

// pool averages the patches of each cell. Where the grid does not divide the side, some patches are in two cells.
func (s Shape) pool(tokens []float32, side int) []float32 {
	pooled, width, grid := make([]float32, s.Len()), s.Width, s.Grid
	copy(pooled, tokens[:width])
	span := (side + grid - 1) / grid
	for cell := range grid * grid {
		sum, top, left := pooled[(1+cell)*width:][:width], cell/grid*side/grid, cell%grid*side/grid
		for patch := range span * span {
			for c, v := range tokens[(1+(top+patch/span)*side+left+patch%span)*width:][:width] {
				sum[c] += v / float32(span*span)
			}
		}
	}
	return pooled
}

// Set is Images for a whole set. It computes only what the folder lacks, and with no folder keeps nothing.
func (e *Encoder) Set(ctx context.Context, set *data.Set, folder string, progress func(done float64)) ([][]float32, error) {
	return e.cacheIn(folder).Features(ctx, set, e.Images, progress)
}

// Prune deletes the features in a folder that are of no image of the sets.
func (e *Encoder) Prune(ctx context.Context, folder string, sets ...*data.Set) error {
	return e.cacheIn(folder).Prune(ctx, sets...)
}

func (e *Encoder) cacheIn(folder string) featurecache.Cache {
	return featurecache.Cache{Folder: folder, Key: e.key, Len: e.Len()}
}
