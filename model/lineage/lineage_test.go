package lineage

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"consilium/model"
	"consilium/model/data"
)

func TestAFileCarriesItsStudies(t *testing.T) {
	m, err := model.New(model.Spec{Name: "cnn_small", Size: 28, Channels: 1, Classes: []string{"a", "b"}}, 0)
	if err != nil {
		t.Fatal(err)
	}
	studies := Lineage{{Name: "<first>", ID: "1", Rule: data.Rule{Seed: 1<<63 - 1}}}.Then(Study{Name: "second", ID: "2", Rule: data.Rule{Seed: 5}})
	var file bytes.Buffer
	path := filepath.Join(t.TempDir(), "model.safetensors")
	if err := studies.Save(&file, m.Save); err != nil || os.WriteFile(path, file.Bytes(), 0o600) != nil {
		t.Fatal(err)
	}
	if read, err := Read(path); err != nil || !reflect.DeepEqual(read, File{studies, "cnn_small"}) || studies[1].Seed != studies[0].Seed {
		t.Errorf("read %+v, %v", read, err)
	}
	if loaded, err := model.Load(path); err != nil || !reflect.DeepEqual(loaded.State(), m.State()) {
		t.Errorf("the weights have changed: %v", err)
	}
}

func FuzzHeader(f *testing.F) {
	f.Add([]byte("\x21\x00\x00\x00\x00\x00\x00\x00" + `{"__metadata__":{"studies":"[]"}}`))
	f.Add([]byte("#version: 0.2\n"))
	f.Fuzz(func(t *testing.T, file []byte) {
		_, before := readHeader(bytes.NewReader(file))
		_, _ = parse(before[studiesKey])
		var saved bytes.Buffer
		err := Lineage{{ID: "1"}}.Save(&saved, func(w io.Writer) error { _, err := w.Write(file); return err })
		_, after := readHeader(&saved)
		if studies, _ := parse(after[studiesKey]); err != nil || studies.Has("1") != (before != nil) {
			t.Errorf("it has %v, %v", studies, err)
		}
	})
}
