// Package report trains, scores, saves and runs a model that drafts radiology reports: a frozen ViT,
// whose tokens are projected into a prefix for a GPT-2 decoder.
package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"consilium/model"
	"consilium/model/data"
	"consilium/model/hub"
	"consilium/model/internal/nn"
	"consilium/model/report/internal/encoder"
	"consilium/model/report/internal/gpt"
	"consilium/model/report/textmetrics"
)

// Name is the architecture's.
const Name = "vit_gpt2"

const (
	small = "small"

	maxPrefix, maxLongest = 32, 960 // together within GPT-2's 1,024 positions
)

// The shapes below are a stored format, and never change.
var decoders = map[string]gpt.Config{
	small:        {Vocabulary: 2048, Width: 128, Heads: 4, Layers: 2},
	"distilgpt2": {Vocabulary: 50257, Positions: 1024, Width: 768, Heads: 12, Layers: 6},
	"gpt2":       {Vocabulary: 50257, Positions: 1024, Width: 768, Heads: 12, Layers: 12},
}

// Encoders are the choices of Spec.Encoder. The first is the default.
var Encoders = []string{encoder.ViTBase, encoder.ViTTiny, encoder.DINOv2}

// A Spec says which model to build. Zero is the default for all but Size, Channels and Classes.
type Spec struct {
	// Encoder is one of Encoders.
	Encoder string `json:"encoder"`
	// These six are as in model.Spec, but Normalise defaults to the published ViTs' 0.5/0.5.
	Size      int      `json:"size"`
	Channels  int      `json:"channels"`
	Classes   []string `json:"classes"`
	Window    string   `json:"window"`
	CLAHE     float64  `json:"clahe"`
	Normalise string   `json:"normalise"`
	// Decoder is small, the default, which starts from scratch; or distilgpt2 or gpt2.
	Decoder string `json:"decoder"`
	// Layers is how many of the decoder's layers train, from the top. The embeddings count as the lowest.
	// The default is 1 for a pretrained decoder. All of the small one trains.
	Layers int `json:"layers"`
	// Prefix is how many of the decoder's positions the image takes.
	Prefix int `json:"prefix"`
	// Longest is the most tokens in a report. Longer ones are cut.
	Longest int `json:"longest"`
	// Terms read the findings in reports. Nil is textmetrics.DefaultTerms.
	Terms *textmetrics.Terms `json:"-"`
}

func (s Spec) withDefaults() Spec {
	s.Encoder, s.Window, s.Normalise = cmp.Or(s.Encoder, Encoders[0]), cmp.Or(s.Window, data.DefaultWindow), cmp.Or(s.Normalise, "0.5/0.5")
	if s.Decoder = cmp.Or(s.Decoder, small); s.Decoder == small {
		s.Layers = cmp.Or(s.Layers, decoders[small].Layers+1)
	}
	s.Layers, s.Prefix, s.Longest = cmp.Or(s.Layers, 1), cmp.Or(s.Prefix, 4), cmp.Or(s.Longest, 200)
	s.Classes, s.Terms = slices.Clone(s.Classes), cmp.Or(s.Terms, textmetrics.DefaultTerms())
	return s
}

// Check finds the choices that do not suit the architecture. It allows a size of zero, and ignores the channels and the classes.
func (s Spec) Check() error {
	s = s.withDefaults()
	decoder, known := decoders[s.Decoder]
	switch all := decoder.Layers + 1; {
	case !slices.Contains(Encoders, s.Encoder):
		return fmt.Errorf("there is no encoder %q; choose one of %s", s.Encoder, strings.Join(Encoders, ", "))
	case !known:
		return fmt.Errorf("there is no decoder %q; choose small, distilgpt2 or gpt2", s.Decoder)
	case s.Decoder == small && s.Layers != all:
		return fmt.Errorf("the small decoder starts from scratch, so all of it trains; leave out the number of layers, or choose distilgpt2")
	case s.Layers < 1 || s.Layers > all:
		return fmt.Errorf("%d layers of %s cannot train; choose from 1 to %d, or %d for the embeddings too", s.Layers, s.Decoder, all-1, all)
	case s.Prefix < 1 || s.Prefix > maxPrefix:
		return fmt.Errorf("the prefix has %d positions; choose from 1 to %d", s.Prefix, maxPrefix)
	case s.Longest < 2 || s.Longest > maxLongest:
		return fmt.Errorf("the longest report has %d tokens; choose from 2 to %d", s.Longest, maxLongest)
	}
	return cmp.Or(s.Image().Check(), model.CheckNormalise(s.Normalise))
}

// Image is the spec of the model's Classifier.
func (s Spec) Image() model.Spec {
	s = s.withDefaults()
	return model.Spec{
		Name: s.Encoder, Size: s.Size, Channels: s.Channels, Classes: s.Classes,
		Freeze: model.Stages, Window: s.Window, CLAHE: s.CLAHE, Normalise: s.Normalise,
	}
}

// DataOptions prepares images as the model takes them.
func (s Spec) DataOptions() data.Options { return s.Image().DataOptions() }

// Files lists what hub.Fetch must get for New, by the names that it takes.
func (s Spec) Files() []string {
	if s = s.withDefaults(); s.Decoder != small {
		return []string{s.Encoder, hub.Vocabulary, s.Decoder}
	}
	return []string{s.Encoder, hub.Vocabulary}
}

// Tensors is those of a model with this spec, which need not be made for it.
func (s Spec) Tensors() ([]model.Tensor, error) {
	if err := s.checkWhole(); err != nil {
		return nil, err
	}
	var tensors []model.Tensor
	for _, p := range s.withDefaults().params() {
		tensors = append(tensors, model.Tensor{Name: p.Name, Len: p.Len, Shape: p.Dims, Statistic: p.Statistic})
	}
	return tensors, nil
}

func (s Spec) checkWhole() error {
	if err := s.Check(); err != nil {
		return err
	}
	_, err := s.Image().Tensors()
	return err
}

// The methods below need the defaults filled in.

func (s Spec) decoder() gpt.Config {
	c := decoders[s.Decoder]
	c.Positions, c.Frozen = cmp.Or(c.Positions, s.Prefix+s.Longest), c.Layers+1-s.Layers
	return c
}

// The tensors that come before the decoder's in the state. A bias follows each weight.
const (
	meanAt = iota
	varianceAt
	headAt
	findingsAt = iota + 1
	downAt     = findingsAt + 2
	upAt       = downAt + 2
	decoderAt  = upAt + 2
)

// params lays out the state, which holds nothing frozen.
func (s Spec) params() (params []nn.Param) {
	size, features, findings := 0, encoder.Shapes[s.Encoder], len(s.Terms.Names())
	add := func(name string, dims ...int) {
		p := nn.Param{Name: name, Dims: dims, Offset: size, Len: dims[0], Statistic: strings.HasPrefix(name, "features.")}
		if len(dims) == 2 {
			p.Len *= dims[1]
		}
		params, size = append(params, p), size+p.Len
	}
	linear := func(name string, out, in int) {
		add(name+".weight", out, in)
		add(name+".bias", out)
	}
	add("features.running_mean", features.Len())
	add("features.running_var", features.Len())
	linear("head", len(s.Classes), features.Width)
	linear("findings", findings, features.Len())
	linear("prefix.down", codeWidth, features.Len())
	linear("prefix.up", s.Prefix*s.decoder().Width, codeWidth+findings+1)
	for _, p := range s.decoder().Params() {
		if !p.Frozen {
			add(p.Name, p.Dims...)
		}
	}
	return params
}
