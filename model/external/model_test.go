package external

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"consilium/model"
	"consilium/model/internal/weights"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("the error is %v, and should say %q", err, part)
		}
	}
}

func smallModel() *Model {
	return &Model{
		description: description{Means: []Mean{{"dice", 0, 1}}, Table: table{
			{Name: "module.conv", Shape: []int{1, 2, 3}, DType: "F32", Kind: trained},
			{Name: "module.empty", Shape: []int{0, 2}, DType: "F16", Kind: fixed},
			{Name: "module.frozen", Shape: []int{2}, DType: "BF16", Kind: fixed},
			{Name: "module.head", Shape: []int{1, 2, 3}, DType: "F32", Kind: tied, SameAs: "module.conv"},
			{Name: "module.steps", Shape: []int{}, DType: "I64", Kind: counter},
		}},
		state: []float32{0, 3, 1, 4, 2, 5, 7}, fixed: []byte{1, 2, 3, 4},
	}
}

func save(t *testing.T, m *Model) string {
	t.Helper()
	var file bytes.Buffer
	path := filepath.Join(t.TempDir(), "model.safetensors")
	if err := m.Save(&file); err != nil || os.WriteFile(path, file.Bytes(), 0o600) != nil {
		t.Fatal(err)
	}
	return path
}

func TestAFileHasEveryTensorInPyTorchsOrder(t *testing.T) {
	m := smallModel()
	m.state[6] = 6.6 // as a mean over sites leaves it
	file := must(weights.Read(save(t, m)))
	conv := must(binary.Append(nil, binary.LittleEndian, []float32{0, 1, 2, 3, 4, 5}))
	for i, want := range [][]byte{conv, {}, {1, 2, 3, 4}, conv, {7, 0, 0, 0, 0, 0, 0, 0}} {
		if e := m.Table[i]; !bytes.Equal(file.Raw(e.Name, e.dtype()), want) {
			t.Errorf("%s is %v, want %v", e.Name, file.Raw(e.Name, e.dtype()), want)
		}
	}
	if tensors := m.Tensors(); len(tensors) != 2 || !slices.Equal(tensors[0].Shape, []int{1, 3, 2}) || !tensors[1].Statistic || m.Parameters() != 6 {
		t.Errorf("the shared tensors are %+v", tensors)
	}
}

func TestAFileOfFormat1Loads(t *testing.T) {
	const path = "testdata/model-1.safetensors"
	m := must(Load(path))
	if want := smallModel(); !slices.Equal(m.state, want.state) || !bytes.Equal(m.fixed, want.fixed) || m.difference(want.description) != nil {
		t.Errorf("loaded %+v", m)
	}
	if !bytes.Equal(must(os.ReadFile(save(t, m))), must(os.ReadFile(path))) {
		t.Error("saving it again gives other bytes")
	}
	_, err := model.Load(path)
	wantError(t, err, "load_state_dict")
}

func TestADamagedFileIsRefused(t *testing.T) {
	sound := must(os.ReadFile(save(t, smallModel())))
	for _, c := range [][3]string{
		{`format":"1"`, `format":"2"`, "upgrade Consilium"},
		{`:"external"`, `:"resnet18"`, "load them in the trainer"},
		{`\"tied\"`, `\"knot\"`, `unknown kind "knot"`},
		{`"module.head":`, `"module.tail":`, "module.head is missing"},
	} {
		_, err := fromFile(must(weights.Decode(bytes.Replace(sound, []byte(c[0]), []byte(c[1]), 1))))
		wantError(t, err, c[2])
	}
}

func TestATableThatCannotBeSharedIsRefused(t *testing.T) {
	for want, spoil := range map[string]func(d *description){
		"listed twice":       func(d *description) { d.Table[1].Name = d.Table[0].Name },
		"safetensors lacks":  func(d *description) { d.Table[2].DType = "C64" },
		"negative side":      func(d *description) { d.Table[2].Shape = []int{-2, -2} },
		"limit of 1020 MiB":  func(d *description) { d.Table[2].Shape = []int{math.MaxInt64, math.MaxInt64, 4} },
		"not an untied":      func(d *description) { d.Table[3].SameAs = "module.head" },
		"none of its":        func(d *description) { d.Table[0].Kind = statistic },
		"must be I64":        func(d *description) { d.Table[4].DType = "U8" },
		"no classes and no":  func(d *description) { d.Means = nil },
		"names 1 classes":    func(d *description) { d.Classes = []string{"only"} },
		`be called "Dice,"`:  func(d *description) { d.Means[0].Name = "Dice," },
		"finite and differ":  func(d *description) { d.Means[0].Best = 0 },
		"dice is named twic": func(d *description) { d.Means = append(d.Means, d.Means[0]) },
	} {
		d := smallModel().description
		spoil(&d)
		wantError(t, d.check(), want)
	}
}

func TestMeansAddUpAcrossSites(t *testing.T) {
	means := must(ParseMeans("dice=0:1, distance = 100:0"))
	if got := FormatMeans(means); got != "dice=0:1,distance=100:0" {
		t.Errorf("they are spelled %q", got)
	}
	distance := means[1]
	a, b := distance.sum(10, 3), distance.sum(250, 1) // the second counts as the worst
	if got := distance.At(Sum{a.Shares + b.Shares, a.Cases + b.Cases}.Share()); math.Abs(got-32.5) > 1e-6 {
		t.Errorf("the mean is %v, want 32.5", got)
	}
	for lie, want := range map[Sum]float64{{math.MaxInt64, 1}: 1, {-5, 1}: 0, {5, -1}: 0} {
		if lie.Share() != want {
			t.Errorf("%v has the share %v", lie, lie.Share())
		}
	}
	_, err := ParseMeans("dice")
	wantError(t, err, "NAME=WORST:BEST")
}

func FuzzParseMeans(f *testing.F) {
	f.Add("dice=0:1,distance=1e2:-0")
	f.Fuzz(func(t *testing.T, text string) {
		if means, err := ParseMeans(text); err == nil && !slices.Equal(must(ParseMeans(FormatMeans(means))), means) {
			t.Errorf("%q does not survive being spelled", text)
		}
	})
}

func FuzzFile(f *testing.F) {
	f.Add(must(os.ReadFile("testdata/model-1.safetensors")))
	f.Fuzz(func(t *testing.T, contents []byte) {
		file, err := weights.Decode(contents)
		if err != nil {
			return
		}
		if m, err := fromFile(file); err == nil && m.Save(new(bytes.Buffer)) != nil {
			t.Error("a model that loads cannot be saved")
		}
	})
}

func FuzzScores(f *testing.F) {
	f.Add([]byte(`{"labels":[1],"means":{"dice":{"mean":0.5,"count":2}},"maps":[{"width":1,"cells":[1],"pixels":"AAAA","picture_width":1}]}`), make([]byte, 8))
	f.Fuzz(func(t *testing.T, text, payload []byte) {
		var wire bytes.Buffer
		var answer scored
		_ = frame{text, payload}.writeTo(&wire)
		got, _, err := readFrame(&wire)
		if err != nil || json.Unmarshal(got.json, &answer) != nil {
			return
		}
		scores, err := answer.read(description{Classes: []string{"a", "b"}, Means: smallModel().Means}, got.payload, 4)
		for _, m := range scores.Maps {
			if err == nil && len(m.Pixels) > 0 && m.Picture().Bounds().Empty() {
				t.Error("a picture is empty")
			}
		}
	})
}
