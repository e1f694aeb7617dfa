package report

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/nlpodyssey/safetensors"

	"consilium/model/internal/weights"
	"consilium/model/report/internal/bpe"
	"consilium/model/report/internal/encoder"
	"consilium/model/report/internal/gpt"
	"consilium/model/report/textmetrics"
)

const (
	specKey  = "spec"
	termsKey = "terms"

	encoderPrefix = "encoder."
	mergesTensor  = "tokenizer.merges"

	copyAgain = "copy or export the model again"
)

func (s Spec) metadata() map[string]string {
	spec, _ := json.Marshal(s) // a checked spec cannot fail
	return map[string]string{specKey: string(spec), termsKey: s.Terms.String()}
}

// Save writes the whole model as safetensors: encoder, vocabulary, terms and decoder. The same model gives the same bytes.
func (m *Model) Save(w io.Writer) error {
	if err := m.checkFinite(); err != nil {
		return fmt.Errorf("%w; save an earlier checkpoint", err)
	}
	tensors := weights.Export{}
	tensors.PutRaw(mergesTensor, safetensors.U8, []int{len(m.tokenizer.File())}, m.tokenizer.File())
	vit := m.encoder.State()
	for _, p := range m.encoder.Params {
		p.Name = encoderPrefix + p.Name
		tensors.Put(p, p.Of(vit))
	}
	for _, p := range m.params[:decoderAt] {
		tensors.Put(p, p.Of(m.state))
	}
	decoder := slices.Concat(m.base.Weights, m.state[m.params[decoderAt].Offset:])
	for _, p := range m.base.Params() {
		shape, values := gpt.Stored(p, p.Of(decoder))
		p.Dims = shape
		tensors.Put(p, values)
	}
	metadata := m.spec.metadata()
	maps.Copy(metadata, m.notes)
	m.writeCalibrated(tensors, metadata)
	return tensors.Write(w, Name, metadata)
}

// Load reads a model that Save wrote. It needs no other file.
func Load(path string) (*Model, error) { return weights.Load(path, fromFile) }

func fromFile(file *weights.File) (_ *Model, err error) {
	var f frozen
	if f.spec, err = specOf(file); err != nil {
		return nil, err
	}
	if err := f.takeWhole(file); err != nil {
		return nil, err
	}
	m := f.newModel(0)
	for _, key := range []string{epsilonKey, deltaKey, unitKey} {
		if note := file.Metadata[key]; note != "" {
			m.notes[key] = note
		}
	}
	return m, m.readCalibrated(file)
}

// EncoderIn names the encoder that a file holds, alone or in a whole model. It is empty for any other file.
func EncoderIn(path string) string {
	file, err := weights.Read(path)
	if err != nil {
		return ""
	}
	if spec, err := specOf(file); err == nil {
		return spec.Encoder
	}
	return encoder.In(file)
}

func specOf(file *weights.File) (s Spec, err error) {
	const train = "train one with 'consilium simulate --set model.name=" + Name + "'"
	switch architecture, err := file.Architecture(); {
	case err != nil:
		return s, err
	case architecture == "":
		return s, errors.New("it has no Consilium metadata, so it is no trained writer of reports; " + train + ", and name such weights in model.init")
	case architecture == "external":
		return s, errors.New("it is a trainer's model, which only that program can run; for a writer of reports, " + train)
	case architecture != Name:
		return s, fmt.Errorf("it is a classifier (%.40q), and has no decoder to write with; give it to 'consilium predict', or for a writer of reports, %s", architecture, train)
	}
	meta := file.Metadata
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
