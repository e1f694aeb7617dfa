package report

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"

	"github.com/nlpodyssey/safetensors"

	"consilium/model/internal/nn"
	"consilium/model/internal/weights"
	"consilium/model/report/internal/bpe"
	"consilium/model/report/internal/encoder"
	"consilium/model/report/internal/gpt"
	"consilium/model/report/textmetrics"
)

const (
	formatKey       = "consilium.format"
	architectureKey = "architecture"
	specKey         = "spec"
	termsKey        = "terms"
	formatVersion   = 1

	encoderPrefix = "encoder."
	mergesTensor  = "tokenizer.merges"

	copyAgain = "copy or export the model again"
)

func (s Spec) metadata() map[string]string {
	spec, _ := json.Marshal(s) // a checked spec cannot fail
	return map[string]string{formatKey: strconv.Itoa(formatVersion), architectureKey: Name, specKey: string(spec), termsKey: s.Terms.String()}
}

// Save writes the whole model as safetensors: encoder, vocabulary, terms and decoder. The same model gives the same bytes.
func (m *Model) Save(w io.Writer) (err error) {
	if err := m.checkFinite(); err != nil {
		return fmt.Errorf("%w; save an earlier checkpoint", err)
	}
	views := map[string]safetensors.TensorView{}
	views[mergesTensor], err = safetensors.NewTensorView(safetensors.U8, []uint64{uint64(len(m.tokenizer.File()))}, m.tokenizer.File())
	put := func(p nn.Param, values []float32) {
		raw, shape := make([]byte, 4*p.Len), []uint64{}
		for i, v := range values {
			binary.LittleEndian.PutUint32(raw[4*weights.Index(p, i):], math.Float32bits(v))
		}
		for _, side := range weights.Shape(p) {
			shape = append(shape, uint64(side))
		}
		view, failure := safetensors.NewTensorView(safetensors.F32, shape, raw)
		views[p.Name], err = view, cmp.Or(err, failure)
	}
	vit := m.encoder.State()
	for _, p := range m.encoder.Params {
		p.Name = encoderPrefix + p.Name
		put(p, p.Of(vit))
	}
	for _, p := range m.params[:decoderAt] {
		put(p, p.Of(m.state))
	}
	decoder := slices.Concat(m.base.Weights, m.state[m.params[decoderAt].Offset:])
	for _, p := range m.base.Params() {
		shape, values := gpt.Stored(p, p.Of(decoder))
		p.Dims = shape
		put(p, values)
	}
	if err != nil {
		return err
	}
	return safetensors.SerializeToWriter(views, m.spec.metadata(), w)
}

// Load reads a model that Save wrote. It needs no other file.
func Load(path string) (*Model, error) {
	var f frozen
	file, err := weights.Read(path)
	if err == nil {
		f.spec, err = specOf(file)
	}
	if err == nil {
		err = f.takeWhole(file)
	}
	if err != nil {
		return nil, fmt.Errorf("model %s: %w", path, err)
	}
	return f.newModel(0), nil
}

func specOf(file *weights.File) (s Spec, err error) {
	const train = "train one with 'consilium simulate --set model.name=" + Name + "'"
	meta := file.Metadata
	switch version, _ := strconv.Atoi(meta[formatKey]); {
	case version < 1:
		return s, errors.New("it has no Consilium metadata, so it is no trained writer of reports; " + train + ", and name such weights in model.init")
	case meta[architectureKey] == "external":
		return s, errors.New("it is a trainer's model, which only that program can run; for a writer of reports, " + train)
	case meta[architectureKey] != Name:
		return s, fmt.Errorf("it is a classifier (%.40q), and has no decoder to write with; give it to 'consilium predict', or for a writer of reports, %s", meta[architectureKey], train)
	case version > formatVersion:
		return s, fmt.Errorf("it has format %d and this program reads format %d; upgrade Consilium", version, formatVersion)
	}
	if err = json.Unmarshal([]byte(meta[specKey]), &s); err == nil {
		s.Terms, err = textmetrics.ParseTerms(meta[termsKey])
	}
	if err = cmp.Or(err, s.checkWhole()); err != nil {
		return s, fmt.Errorf("this program cannot build what its metadata describes (%w); upgrade Consilium, or %s", err, copyAgain)
	}
	return s.withDefaults(), nil
}

// continueFrom is takeWhole for a spec that was chosen apart from the file.
func (f *frozen) continueFrom(file *weights.File) error {
	saved, err := specOf(file)
	if err != nil {
		return err
	}
	saved.Layers = f.spec.Layers // which changes no tensor in the file
	if theirs, ours := saved.metadata(), f.spec.metadata(); theirs[specKey] != ours[specKey] {
		return fmt.Errorf("it was made with %s, and the settings are %s; choose the same", theirs[specKey], ours[specKey])
	} else if !slices.Equal(saved.Terms.Names(), f.spec.Terms.Names()) {
		return fmt.Errorf("it was made for the findings %q; choose terms that name the same", saved.Terms.Names())
	}
	return f.takeWhole(file)
}

func (f *frozen) takeWhole(file *weights.File) (err error) {
	if f.tokenizer, err = bpe.Parse(file.Raw(mergesTensor, safetensors.U8), f.spec.decoder().Vocabulary); err != nil {
		return fmt.Errorf("its vocabulary is missing or damaged (%w); %s", err, copyAgain)
	}
	if f.encoder, err = encoder.New(f.spec.Image(), file, encoderPrefix); err != nil {
		return err
	}
	if err := f.takeDecoder(file); err != nil {
		return err
	}
	params := f.spec.params()
	f.start = append(make([]float32, params[decoderAt].Offset), f.start...)
	return file.Fill(params[:decoderAt], f.start)
}
