package model

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"consilium/model/hub"
	"consilium/model/internal/weights"
)

const maxConfigBytes = 16 << 20 // some list 21,000 classes twice

// An Origin is what a file of weights, or the config beside it, says of how they were trained.
type Origin struct {
	Path        string
	Transformer bool // it holds a ViT or a Swin
	// Exported is the model that Consilium saved, without its classes. It is nil for another maker's file.
	Exported *Spec

	normalise string
}

// ReadOrigin looks at a safetensors file.
func ReadOrigin(path string) (Origin, error) {
	file, err := weights.Read(path)
	if err != nil {
		return Origin{}, fmt.Errorf("weights %s: %w", path, err)
	}
	meta := file.Metadata
	o := Origin{Path: path, Transformer: file.IsTransformer(), normalise: meta[normaliseKey]}
	if meta[weights.FormatKey] == "" {
		o.normalise = cmp.Or(o.normalise, hub.Normalisation(file.Hash()), normalisationIn(meta))
		return o, nil
	}
	var spec Spec
	if meta[weights.ArchitectureKey] == "vit_gpt2" { // whose spec has these fields under the same names
		spec.Name, err = meta[weights.ArchitectureKey], json.Unmarshal([]byte(meta["spec"]), &spec)
	} else {
		spec, err = specIn(meta)
	}
	if err != nil {
		return o, fmt.Errorf("weights %s: %w", path, err)
	}
	o.Exported, o.normalise = &spec, spec.Normalise
	return o, nil
}

// ErrUnknownNormalisation is Normalise's when nothing says.
var ErrUnknownNormalisation = errors.New("nothing says how its images were normalised")

// Normalise is how the images were normalised, as in Spec.Normalise. The names of tensors cannot tell: DeiT has ViT's.
func (o Origin) Normalise() (string, error) {
	if o.normalise != "" {
		return o.normalise, CheckNormalise(o.normalise)
	}
	for _, path := range configsOf(o.Path) {
		c, err := readConfig(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if found := c.normalise(); err != nil || found != "" {
			if err = cmp.Or(err, CheckNormalise(found)); err != nil {
				return "", fmt.Errorf("its config %s cannot be used (%w)", path, err)
			}
			return found, nil
		}
	}
	return "", ErrUnknownNormalisation
}

// chartersCopy is how 'charter new' names the weights that it puts beside a charter.
var chartersCopy = regexp.MustCompile(`^[0-9a-f]{12}\.safetensors$`)

// configsOf includes the hub's own names only where they cannot belong to other weights.
func configsOf(path string) []string {
	dir, name := filepath.Split(path)
	entries, _ := os.ReadDir(cmp.Or(dir, ".")) // a folder that cannot be listed shows no others
	if name != "model.safetensors" && slices.ContainsFunc(entries, func(e fs.DirEntry) bool {
		return e.Name() != name && filepath.Ext(e.Name()) == ".safetensors" && !chartersCopy.MatchString(e.Name())
	}) {
		return []string{hub.ConfigPath(path)}
	}
	return []string{hub.ConfigPath(path), dir + "preprocessor_config.json", dir + "config.json"}
}

// A config is timm's config.json, in its present form or its flat one, or transformers' preprocessor_config.json.
type config struct {
	Pretrained  *config  `json:"pretrained_cfg"`
	Mean        channels `json:"mean"`
	Std         channels `json:"std"`
	ImageMean   channels `json:"image_mean"`
	ImageStd    channels `json:"image_std"`
	DoNormalize *bool    `json:"do_normalize"`
}

// channels has a value for each channel, or one for all.
type channels []float64

func (c *channels) UnmarshalJSON(text []byte) error {
	if text[0] != '[' && string(text) != "null" {
		text = slices.Concat([]byte("["), text, []byte("]"))
	}
	return json.Unmarshal(text, (*[]float64)(c))
}

func (c channels) String() string {
	if len(c) > 0 && slices.Min(c) == slices.Max(c) {
		c = c[:1]
	}
	var values []string
	for _, value := range c {
		values = append(values, strconv.FormatFloat(value, 'f', -1, 32))
	}
	return strings.Join(values, ",")
}

func readConfig(path string) (c config, err error) {
	file, err := os.Open(path)
	if err != nil {
		return c, err
	}
	defer file.Close() //nolint:errcheck // only read
	err = json.NewDecoder(transform.NewReader(io.LimitReader(file, maxConfigBytes), unicode.BOMOverride(transform.Nop))).Decode(&c)
	return c, err
}

// normalise is empty if the config does not say.
func (c config) normalise() string {
	mean, std := cmp.Or(c.Mean.String(), c.ImageMean.String()), cmp.Or(c.Std.String(), c.ImageStd.String())
	switch text := mean + "/" + std; {
	case c.Pretrained != nil:
		return c.Pretrained.normalise()
	case c.DoNormalize != nil && !*c.DoNormalize:
		return "0/1"
	case mean == "" || std == "":
		return ""
	case text == "0.485,0.456,0.406/0.229,0.224,0.225":
		return "imagenet"
	default:
		return text
	}
}

// normalisationIn reads a config's keys from a file's metadata, whose values are JSON or Python's tuples.
func normalisationIn(metadata map[string]string) string {
	var c config
	for key, field := range map[string]any{"pretrained_cfg": &c.Pretrained, "mean": &c.Mean, "std": &c.Std, "image_mean": &c.ImageMean, "image_std": &c.ImageStd} {
		_ = json.Unmarshal([]byte(strings.NewReplacer("(", "[", ")", "]").Replace(metadata[key])), field) // what cannot be read says nothing
	}
	return c.normalise()
}
