package model

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const (
	timmConfig = `{"architecture": "deit_tiny_patch16_224", "pretrained_cfg": {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}}`
	unknown    = "nothing says"
)

func TestWeightsBringTheirOwnNormalisation(t *testing.T) {
	type files = map[string]string
	for _, c := range []struct {
		name, metadata string
		beside         files
		want           string
	}{
		{"deit", `{}`, files{"config.json": timmConfig, "0123456789ab.safetensors": ""}, "imagenet"},
		{"ra4", `{}`, files{"config.json": "\uFEFF" + `{"pretrained_cfg": {"mean": [0.5, 0.5, 0.5], "std": [0.5, 0.5, 0.5]}}`}, "0.5/0.5"},
		{"miil", `{}`, files{"miil.config.json": `{"mean": [0.0, 0.0, 0.0], "std": [1.0, 1.0, 1.0]}`, "config.json": timmConfig}, "0/1"},
		{"model", `{"format": "pt"}`, files{
			"config.json": `{"model_type": "vit"}`, "other.safetensors": "",
			"preprocessor_config.json": `{"image_mean": [0.48145466, 0.4578275, 0.40821073], "image_std": 0.25}`,
		}, "0.48145467,0.4578275,0.40821072/0.25"},
		{"raw", `{}`, files{"preprocessor_config.json": `{"do_normalize": false, "image_mean": 0.5, "image_std": 0.5}`}, "0/1"},
		{"noted", `{"mean": "(0.1, 0.2, 0.3)", "std": "0.5"}`, files{"config.json": timmConfig}, "0.1,0.2,0.3/0.5"},
		{"bare", `{}`, nil, unknown},
		{"silent", `{}`, files{"config.json": `{"model_type": "vit"}`}, unknown},
		{"crowded", `{}`, files{"config.json": timmConfig, "model.safetensors": ""}, unknown},
		{"cut", `{}`, files{"config.json": timmConfig[:40]}, "config.json cannot be used"},
		{"bytes", `{}`, files{"config.json": `{"mean": [123.7, 116.3, 103.5], "std": [58.4, 57.1, 57.4]}`}, "with pixels running from 0 to 1"},
	} {
		dir := t.TempDir()
		path := filepath.Join(dir, c.name+".safetensors")
		header := fmt.Sprintf(`{"__metadata__":%s,"cls_token":{"dtype":"F32","shape":[1],"data_offsets":[0,4]}}`, c.metadata)
		check(t, os.WriteFile(path, joinFile(header, make([]byte, 4)), 0o600))
		for name, text := range c.beside {
			check(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
		}
		if got, err := must(ReadOrigin(path)).Normalise(); got != c.want && (err == nil || !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%s: got %q and %v, want %q", c.name, got, err, c.want)
		}
	}
}

func FuzzConfig(f *testing.F) {
	f.Add(timmConfig)
	f.Add(`{"image_mean": 0.5, "image_std": [1], "mean": null}`)
	f.Fuzz(func(t *testing.T, text string) {
		var c config
		if json.Unmarshal([]byte(text), &c) != nil || c.normalise() == "" {
			return
		}
		if n, err := parseNormalisation(c.normalise(), 3); err == nil && min(n.std[0], n.std[1], n.std[2]) <= 0 {
			t.Errorf("%s gives %v", text, n)
		}
	})
}
