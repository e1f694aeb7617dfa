package report

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"consilium/model"
	"consilium/model/report/textmetrics"
)

func saved(m interface{ Save(io.Writer) error }) []byte {
	var file bytes.Buffer
	must(0, m.Save(&file))
	return file.Bytes()
}

func fileOf(t *testing.T, contents []byte) string {
	path := filepath.Join(t.TempDir(), "file")
	check(t, os.WriteFile(path, contents, 0o600))
	return path
}

func TestASavedModelNeedsNoOtherFile(t *testing.T) {
	spec, set := tiny, cases(1, 4)
	spec.Prefix, spec.Terms = 2, must(textmetrics.ParseTerms("épanchement: effusion*"))
	m := train(t, must(New(spec, 1, tinyFiles...)), set, 1, nil)
	path := fileOf(t, saved(m))
	want := must(m.Draft(t.Context(), imagesOf(set, 0, 1), Search{}))
	for name, again := range map[string]*Model{"loaded": must(Load(path)), "started from it": must(New(spec, 2, path))} {
		if got := must(again.Draft(t.Context(), imagesOf(set, 0, 1), Search{})); !reflect.DeepEqual(got, want) || !bytes.Equal(saved(again), saved(m)) {
			t.Errorf("%s, the model gives other bytes, or %+v for %+v", name, got, want)
		}
	}
	_, err := New(tiny, 1, path)
	expectError(t, err, `"prefix":2`, "choose the same")
	_, err = New(spec, 1, path, tinyFiles[1])
	expectError(t, err, "give it alone")
	spec.Terms = must(textmetrics.ParseTerms("fluid: effusion*"))
	_, err = New(spec, 1, path)
	expectError(t, err, "épanchement")

	m.state[len(m.state)-1] = float32(math.NaN())
	if err := m.Save(io.Discard); !errors.Is(err, model.ErrNotFinite) {
		t.Errorf("saving a NaN gives %v", err)
	}
}

// The file's weights repeat, so that it packs small. It must never be made anew.
func TestFormatOneStillLoads(t *testing.T) {
	file := must(io.ReadAll(must(gzip.NewReader(bytes.NewReader(must(os.ReadFile("testdata/format1.safetensors.gz")))))))
	m, image := must(Load(fileOf(t, file))), imagesOf(cases(1, 1), 0)
	log, probability := must(m.LogLikelihoods(t.Context(), image, written))[0], must(m.Draft(t.Context(), image, Search{}))[0].Probabilities[0]
	if math.Abs(log+234.074) > 5e-2 || math.Abs(float64(probability)-0.583) > 1e-3 || !bytes.Equal(saved(m), file) {
		t.Errorf("it gives a log-likelihood of %v and a probability of %v, or other bytes", log, probability)
	}
}

func TestLoadNamesTheCauseAndTheCure(t *testing.T) {
	whole := saved(newTiny())
	changed := func(from, to string) []byte { return bytes.Replace(whole, []byte(from), []byte(to), 1) }
	for _, c := range []struct {
		file        []byte
		cause, cure string
	}{
		{must(os.ReadFile(tinyFiles[0])), "it is a classifier", "consilium simulate --set model.name=vit_gpt2"},
		{must(os.ReadFile(tinyFiles[1])), "not a safetensors file", "give a .safetensors file"},
		{whole[:len(whole)/2], "cut short", "again"},
		{changed(`"consilium.format":"1"`, `"consilium.format":"2"`), "format 2", "upgrade"},
		{changed(`"consilium.format"`, `"somebodys.format"`), "no Consilium metadata", "model.init"},
		{changed(`\"small\"`, `\"large\"`), `no decoder "large"`, "upgrade"},
		{changed(mergesTensor, "tokenizer.absent"), "vocabulary is missing", copyAgain},
		{changed("encoder.norm.bias", "encoder.norm.gone"), "encoder.norm.bias is missing", "again"},
		{changed("prefix.up.bias", "prefix.up.gone"), "prefix.up.bias is missing", "again"},
	} {
		_, err := Load(fileOf(t, c.file))
		expectError(t, err, c.cause, c.cure)
	}
	_, err := model.Load(fileOf(t, whole))
	expectError(t, err, "consilium report")
}

func TestNewNamesTheMissingFileAndItsCommand(t *testing.T) {
	vit, merges := tinyFiles[0], tinyFiles[1]
	cnn := fileOf(t, saved(must(model.New(model.Spec{Name: "cnn_small", Size: 28, Channels: 1, Classes: tiny.Classes}, 1))))
	gpt2 := fileOf(t, bytes.Replace(saved(newTiny()), []byte(`"architecture"`), []byte(`"anything_new"`), 1))
	for _, c := range []struct {
		decoder     string
		files       []string
		cause, cure string
	}{
		{small, []string{merges}, "lacks its encoder", "consilium models fetch vit_tiny_patch16_224"},
		{small, []string{vit}, "lacks its vocabulary", "consilium models fetch merges.txt"},
		{small, []string{vit, merges + ".gone"}, "does not exist", "consilium models fetch vit_gpt2"},
		{small, []string{vit, t.TempDir()}, "it is a folder", "consilium models fetch vit_gpt2"},
		{small, []string{cnn, merges}, "does not hold vit_tiny", "consilium models fetch vit_tiny_patch16_224"},
		{small, []string{vit, merges, vit}, "a second encoder", "give only one"},
		{small, []string{vit, merges, gpt2}, "starts from scratch", "leave it out"},
		{"gpt2", []string{vit, merges}, "not GPT-2's vocabulary", "consilium models fetch merges.txt"},
		{"distilgpt2", []string{gpt2}, "does not hold distilgpt2", "consilium models fetch distilgpt2"},
	} {
		spec := tiny
		spec.Decoder = c.decoder
		_, err := New(spec, 1, c.files...)
		expectError(t, err, c.cause, c.cure)
	}
}

func TestModelsShareWhatIsFrozen(t *testing.T) {
	first, copied := newTiny(), fileOf(t, must(os.ReadFile(tinyFiles[1])))
	second := must(New(tiny, 2, tinyFiles[0], copied))
	if first.frozen != second.frozen || slices.Equal(first.state, second.state) {
		t.Error("models from the same contents must share an encoder, and have a state each")
	}
	if reversed := must(New(tiny, 1, copied, tinyFiles[0])); !bytes.Equal(saved(reversed), saved(first)) {
		t.Error("the order of the files matters")
	}
	expectError(t, first.SetState(nil), "the same settings")
}

func TestTensorsNeedNoFiles(t *testing.T) {
	const layer, embeddings = 7087872, (50257 + 1024) * 768 // of GPT-2
	values := func(decoder string, layers int) (count int) {
		spec := tiny
		spec.Decoder, spec.Layers = decoder, layers
		for _, tensor := range must(spec.Tensors()) {
			count += tensor.Len
		}
		return count
	}
	if one := values("distilgpt2", 0); values("gpt2", 3)-one != 2*layer || values("distilgpt2", 7)-one != 5*layer+embeddings {
		t.Error("the state does not hold just the layers that train")
	}
	if got := values("", 0); got != len(newTiny().State()) {
		t.Errorf("the tensors have %d values, unlike the state", got)
	}
	for want, spec := range map[string]Spec{
		"no encoder": {Encoder: "resnet18"}, "no decoder": {Decoder: "gpt3"}, "from scratch": {Layers: 1}, "from 1 to 6": {Decoder: "distilgpt2", Layers: 8},
		"from 1 to 32": {Prefix: -1}, "from 2 to 960": {Longest: 961}, "multiple of 16": {Size: 100}, "no normalisation": {Normalise: "x"}, "size is 0": {},
	} {
		_, err := spec.Tensors()
		expectError(t, err, want)
	}
}

func TestSearchesAreChecked(t *testing.T) {
	m, set, long := newTiny(), cases(1, 2), string(bytes.Repeat([]byte("a "), 100))
	_, err := m.Draft(t.Context(), imagesOf(set, 0), Search{Beams: MaxBeams + 1})
	expectError(t, err, "from 1 to 16")
	_, err = m.Draft(t.Context(), imagesOf(set, 0), Search{Start: long})
	expectError(t, err, "shorten it")
	_, err = m.Draft(t.Context(), nil, Search{})
	expectError(t, err, "no images")
	_, err = m.LogLikelihoods(t.Context(), imagesOf(set, 0, 1), written)
	expectError(t, err, "give one")
	_, err = m.LogLikelihoods(t.Context(), imagesOf(set, 0), []string{"a", long})
	expectError(t, err, "text 2")
	if d := must(m.Draft(t.Context(), imagesOf(set, 0), Search{Start: long[:tiny.Longest-1]}))[0]; !d.Cut {
		t.Errorf("an untrained model ends its draft: %+v", d)
	}
}
