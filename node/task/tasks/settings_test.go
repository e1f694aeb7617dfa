package tasks

import (
	"bytes"
	"cmp"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"consilium/model"
	"consilium/node/charter"
	"consilium/node/task"
)

// export saves an untrained model. A foreign one has the names of its metadata changed, so that it says nothing.
func export(t *testing.T, spec model.Spec, foreign bool) string {
	t.Helper()
	spec.Size, spec.Channels, spec.Classes = cmp.Or(spec.Size, 32), cmp.Or(spec.Channels, 3), []string{"a", "b"}
	m, err := model.New(spec, 1)
	var file bytes.Buffer
	if err == nil {
		err = m.Save(&file)
	}
	contents, path := file.Bytes(), filepath.Join(t.TempDir(), "weights.safetensors")
	if foreign {
		for _, key := range []string{`"consilium.format"`, `"normalise"`, `"architecture"`} {
			copy(contents[bytes.Index(contents, []byte(key)):], strings.ToUpper(key))
		}
	}
	if err := cmp.Or(err, os.WriteFile(path, contents, 0o600)); err != nil {
		t.Fatal(err)
	}
	return path
}

func adapted(t *testing.T, assignments ...string) (charter.Settings, error) {
	t.Helper()
	s := Defaults()
	chosen, err := Configure(&s, assignments...)
	if err != nil {
		t.Fatal(err)
	}
	err = Adapt(&s, chosen)
	return s, err
}

func putConfig(t *testing.T, weights, text string) {
	if err := os.WriteFile(filepath.Join(filepath.Dir(weights), "config.json"), []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestAWarmStartKeepsItsSizeAndPreprocessing(t *testing.T) {
	const vit = "vit_tiny_patch16_224"
	earlier := model.Spec{Name: vit, Size: 48, Channels: 1, Patch: 8, Head: "mlp", Norm: "group", Window: "lung", CLAHE: 2, Normalise: "image"}
	init := "model.init=" + export(t, earlier, false)
	s, err := adapted(t, "model.name="+vit, init)
	if got := task.SpecForSettings(&s); err != nil || !reflect.DeepEqual(got, earlier) {
		t.Errorf("got %+v and %v", got, err)
	}
	s, err = adapted(t, "model.name="+vit, init, "model.size=64", "preprocess.clahe=0")
	if err != nil || s.Model.Size != 64 || s.Preprocess.CLAHE != 0 || s.Preprocess.Window != "lung" {
		t.Errorf("with two keys chosen, got %+v and %v", task.SpecForSettings(&s), err)
	}
	s, err = adapted(t, "model.name=vit_gpt2", "report.encoder="+vit, init)
	if err != nil || s.Model.Size != 48 || s.Preprocess.CLAHE != 2 || s.Preprocess.Normalise != "image" {
		t.Errorf("as an encoder, got %+v and %v", task.SpecForSettings(&s), err)
	}
}

func TestAnUnknownNormalisationIsAskedFor(t *testing.T) {
	deit := export(t, model.Spec{Name: "vit_tiny_patch16_224"}, true)
	uses := [][]string{
		{"model.name=vit_tiny_patch16_224", "model.init=" + deit},
		{"model.name=vit_gpt2", "report.encoder=vit_tiny_patch16_224", "model.init=merges.txt," + deit},
	}
	for _, use := range uses {
		if _, err := adapted(t, use...); err == nil || !strings.Contains(err.Error(), "--set preprocess.normalise=") {
			t.Errorf("%s: got %v", use[0], err)
		}
		if s, err := adapted(t, append(use, "preprocess.normalise=0/1")...); err != nil || s.Preprocess.Normalise != "0/1" {
			t.Errorf("%s: got %s and %v", use[0], s.Preprocess.Normalise, err)
		}
	}
	putConfig(t, deit, `{"pretrained_cfg": {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}}`)
	for _, use := range uses {
		if s, err := adapted(t, use...); err != nil || s.Preprocess.Normalise != "imagenet" {
			t.Errorf("%s: got %s and %v", use[0], s.Preprocess.Normalise, err)
		}
	}
}

func TestACharterCarriesItsTransformersNormalisation(t *testing.T) {
	swin, cnn := export(t, model.Spec{Name: "swin_tiny_patch4_window7_224"}, true), export(t, model.Spec{Name: "densenet121", Normalise: "imagenet"}, false)
	use := []string{"model.name=hsd121", "model.init=" + cnn + "," + swin}
	if _, err := adapted(t, use...); err == nil || !strings.Contains(err.Error(), "--set preprocess.transformer_normalise=") {
		t.Errorf("got %v", err)
	}
	putConfig(t, swin, `{"mean": 0.5, "std": 0.5}`)
	s, err := adapted(t, use...)
	if err := cmp.Or(err, os.Remove(filepath.Join(filepath.Dir(swin), "config.json"))); err != nil {
		t.Fatal(err)
	}
	if p := s.Preprocess; p.Normalise != "imagenet" || p.TransformerNormalise != "0.5/0.5" {
		t.Errorf("got %+v", p)
	}
	// The first weights of the transformer are scaled by the ratio of the deviations. A charter without the key took a Swin for ImageNet's.
	first := func(c charter.Charter) float32 {
		m, err := For(&c).Start(cnn, swin)
		if err != nil {
			t.Fatal(err)
		}
		return m.State()[0]
	}
	s.Model.Init = "sha256:cnn,sha256:swin" // as a charter names them
	c := charter.Charter{Settings: s, Classes: []string{"a", "b"}}
	folded := first(c)
	c.Preprocess.TransformerNormalise = ""
	if ratio := folded / first(c); !(ratio > 0.4579 && ratio < 0.4581) {
		t.Errorf("the weights were scaled by %v, want 0.229 / 0.5", ratio)
	}
}

func TestTheFileOfWeightsMayHaveACommaInItsPath(t *testing.T) {
	weights := export(t, model.Spec{Name: "cnn_small", Size: 48}, false)
	renamed := filepath.Join(filepath.Dir(weights), "May 3, best.safetensors")
	if err := os.Rename(weights, renamed); err != nil {
		t.Fatal(err)
	}
	if s, err := adapted(t, "model.name=cnn_small", "model.init="+renamed); err != nil || s.Model.Size != 48 {
		t.Errorf("got the size %d and %v", s.Model.Size, err)
	}
}
