package model

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/nlpodyssey/safetensors"

	"consilium/model/internal/weights"
)

func savedBytes(t testing.TB, m *Model) []byte {
	t.Helper()
	var file bytes.Buffer
	if err := m.Save(&file); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

func loadBytes(t *testing.T, file []byte) (*Model, error) {
	t.Helper()
	return Load(writeTemporary(t, file))
}

func splitFile(file []byte) (header string, body []byte) {
	end := 8 + binary.LittleEndian.Uint64(file)
	return string(file[8:end]), file[end:]
}

func joinFile(header string, body []byte) []byte {
	return slices.Concat(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), []byte(header), body)
}

func TestSaveAndLoad(t *testing.T) {
	m, err := New(Spec{
		Name: "vit_tiny_patch16_224", Size: 40, Channels: 3, Classes: []string{`a, "b"`, "bénin"}, Patch: 8, Head: "mlp", Norm: "group", Window: "lung", CLAHE: 2.5, Normalise: "imagenet",
	}, 7)
	if err != nil {
		t.Fatal(err)
	}
	file := savedBytes(t, m)
	loaded, err := loadBytes(t, file)
	if err != nil {
		t.Fatal(err)
	}
	if !reflect.DeepEqual(loaded.Spec(), m.Spec()) || !slices.Equal(loaded.State(), m.State()) || !bytes.Equal(savedBytes(t, loaded), file) {
		t.Error("the model changed on its way through the file")
	}
	m.state[0] = float32(math.Inf(1))
	if err := m.Save(io.Discard); !errors.Is(err, ErrNotFinite) {
		t.Errorf("saving an infinity gave %v", err)
	}
}

func TestFileHasPyTorchsLayout(t *testing.T) {
	m := testModel(t, 28, 1)
	file, err := safetensors.Deserialize(savedBytes(t, m))
	if err != nil {
		t.Fatal(err)
	}
	view, _ := file.Tensor("conv2.weight")
	if !slices.Equal(view.Shape(), []uint64{64, 32, 3, 3}) {
		t.Fatalf("the shape is %v", view.Shape())
	}
	const o, i, y, x = 5, 7, 2, 1
	got := math.Float32frombits(binary.LittleEndian.Uint32(view.Data()[4*(((o*32+i)*3+y)*3+x):]))
	if want := m.params[5].Of(m.state)[((o*3+y)*3+x)*32+i]; got != want {
		t.Errorf("got %g, want %g", got, want)
	}
}

func TestLoadNamesWhatIsWrong(t *testing.T) {
	good := savedBytes(t, testModel(t, 28, 1))
	header, body := splitFile(good)
	edit := func(from, to string) []byte { return joinFile(strings.Replace(header, from, to, 1), body) }
	for _, c := range []struct {
		cause string
		file  []byte
	}{
		{"empty", nil},
		{"cut short", good[:100]},
		{"cut short", good[:len(good)-1]},
		{"pickle", []byte("PK\x03\x04\x00\x00\x08\x08\x00\x00archive/data.pkl")},
		{"pickle", []byte("\x80\x02ccollections\nOrderedDict\n")},
		{"not a safetensors", []byte("\x89PNG\r\n\x1a\n\x00\x00\x00\rIHDR")},
		{"header claims", []byte("\xff\xff\xff\xff\xff\xff\xff\xff{}")},
		{"no Consilium metadata", edit("consilium.format", "other")},
		{"format 2", edit(`format":"1"`, `format":"2"`)},
		{`no model "vit"`, edit(`"cnn"`, `"vit"`)},
		{"size is 999999", edit(`"size":"28"`, `"size":"999999"`)},
		{`valid "classes"`, edit(`"classes"`, `"labels"`)},
		{"no normalisation", edit(`"0.5/0.25"`, `"128/64"`)},
		{"fc1.bias is missing", edit("fc1.bias", "fc9.bias")},
		{"should have [64 32 3 3]", edit("[64,32,3,3]", "[64,3,3,32]")},
		{"is I32", edit("F32", "I32")},
		{"fc2.weight is not finite", append(slices.Clone(good[:len(good)-4]), 0, 0, 0xc0, 0x7f)},
	} {
		_, err := loadBytes(t, c.file)
		expectError(t, err, c.cause)
	}
	_, err := Load(filepath.Join(t.TempDir(), "absent"))
	expectError(t, err, "does not exist")
	_, err = Load(t.TempDir())
	expectError(t, err, "folder")
}

func decode(contents []byte) (*Model, error) {
	file, err := weights.Decode(contents)
	if err != nil {
		return nil, err
	}
	return fromFile(file)
}

func FuzzLoad(f *testing.F) {
	header, body := splitFile(savedBytes(f, testModel(f, 28, 1)))
	f.Add(header)
	f.Add(string(joinFile(`{"a":{"dtype":"F32","shape":[1],"data_offsets":[0,4]}}`, body[:4])))
	f.Fuzz(func(t *testing.T, text string) {
		// As a whole file, and as the header of a good body, which is too large to mutate.
		for _, file := range [][]byte{[]byte(text), joinFile(text, body)} {
			if m, err := decode(file); err != nil {
				expectError(t, err, "")
			} else if _, err := decode(savedBytes(t, m)); err != nil {
				t.Errorf("a loaded model does not survive saving: %v", err)
			}
		}
	})
}
