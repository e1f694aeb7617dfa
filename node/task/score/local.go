package score

import (
	"bytes"
	"context"
	"image"
	"image/png"
	"sync"

	"consilium/model"
	"consilium/model/data"
	"consilium/model/metrics"
	"consilium/xai"
)

// Local is a local evaluation: how one state did on this site's validation images, exactly. It never leaves the site.
type Local struct {
	Format     int             `cbor:"1,keyasint"` // of the file that keeps it
	Validation metrics.Metrics `cbor:"2,keyasint"`
	Explained  xai.Tally       `cbor:"3,keyasint"`
	Probe      []Probed        `cbor:"4,keyasint"`
	// Shift is how far the training images lie from the other sites', by the features of a state that the closing steps chose.
	Shift float64 `cbor:"5,keyasint,omitempty"`
}

// Probed is one image with its heat map.
type Probed struct {
	Name    string  `cbor:"1,keyasint"`
	Label   int     `cbor:"2,keyasint"`
	Picture []byte  `cbor:"3,keyasint"` // a PNG, at the model's size
	Map     xai.Map `cbor:"4,keyasint"`
	Draft   string  `cbor:"5,keyasint,omitempty"`
	// Findings names those of a multi-label image, in the place of Label.
	Findings string `cbor:"6,keyasint,omitempty"`
}

// MostProbed bounds the pictures that are kept of a large probe.
const MostProbed = 64

// Probe scores the heat maps of some of a set's images, which the seed picks, and keeps them in e.Local.
func (e *Evaluation) Probe(ctx context.Context, m *model.Model, set *data.Set, count int, seed uint64, method string) error {
	explained, maps, err := xai.Probe(ctx, m, set, count, seed, method)
	if err != nil {
		return err
	}
	e.Explained, e.Local.Explained = explained, explained
	for _, heat := range maps[:min(len(maps), MostProbed)] {
		slices := set.Case(heat.Image)
		picture, err := slices.Picture(heat.Slice)
		if err != nil {
			return err
		}
		probed := Probed{Name: slices.Name(heat.Slice), Label: set.Label(heat.Image), Picture: EncodePNG(picture), Map: heat}
		if set.Multilabel() {
			probed.Findings = set.LabelText(heat.Image)
		}
		e.Local.Probe = append(e.Local.Probe, probed)
	}
	return nil
}

// EncodePNG favours speed over size.
func EncodePNG(picture image.Image) []byte {
	var file bytes.Buffer
	_ = encoder.Encode(&file, picture) // only an empty picture fails
	return file.Bytes()
}

var encoder = png.Encoder{CompressionLevel: png.BestSpeed, BufferPool: new(compressors)}

// compressors are kept, since making one takes longer than a small picture does.
type compressors struct{ pool sync.Pool }

func (c *compressors) Put(b *png.EncoderBuffer) { c.pool.Put(b) }

func (c *compressors) Get() *png.EncoderBuffer {
	b, _ := c.pool.Get().(*png.EncoderBuffer)
	return b
}
