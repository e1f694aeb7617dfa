package main

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"errors"
	"image"
	"image/png"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"consilium/model"
)

// onnxruntime GRAPH ARRAYS checks that ONNX Runtime gives the probabilities of the predict --json that is on stdout.
func scriptONNXRuntime(ts *testscript.TestScript, _ bool, args []string) {
	var want struct{ Predictions []prediction }
	ts.Check(json.Unmarshal([]byte(ts.ReadFile("stdout")), &want))
	said, err := exec.Command("python3", "../../model/testdata/run_onnx.py", ts.MkAbs(args[0]), ts.MkAbs(args[1])).Output()
	ts.Check(err)
	var got struct {
		Probabilities [][]float64
		Paths         []string
		Metadata      map[string]string
	}
	var classes []string
	ts.Check(json.Unmarshal(said, &got))
	ts.Check(json.Unmarshal([]byte(got.Metadata["classes"]+got.Metadata["findings"]), &classes))
	for i, p := range want.Predictions {
		for j, class := range classes {
			if len(got.Probabilities) != len(want.Predictions) || got.Paths[i] != p.Path || !(math.Abs(got.Probabilities[i][j]-float64(p.Probabilities[class])) < 1e-4) {
				ts.Fatalf("ONNX Runtime gives %v, and predict %v", got, want)
			}
		}
	}
}

func TestONNX(t *testing.T) {
	if exec.Command("python3", "-c", "import onnx, onnxruntime").Run() != nil {
		t.Skip("this test needs python3 with onnx and onnxruntime")
	}
	params := scriptParams()
	params.Dir, params.Cmds["onnxruntime"] = "testdata/onnx", scriptONNXRuntime
	testscript.Run(t, params)
}

// tinyFiles writes a model with these classes as model.safetensors, and an image under each name, in a new working folder.
func tinyFiles(t testing.TB, classes, names []string) {
	t.Chdir(t.TempDir())
	m, err := model.New(model.Spec{Name: "cnn_small", Size: 28, Channels: 1, Classes: classes}, 1)
	var weights, picture bytes.Buffer
	img := image.NewGray(image.Rect(0, 0, 28, 28))
	img.Pix[100] = 255
	err = errors.Join(err, m.Save(&weights), png.Encode(&picture, img), os.WriteFile("model.safetensors", weights.Bytes(), 0o600))
	for _, name := range names {
		err = errors.Join(err, os.MkdirAll(filepath.Dir(name), 0o700), os.WriteFile(name, picture.Bytes(), 0o600))
	}
	if err != nil {
		t.Fatal(err)
	}
}

func TestNamesStayTextInTheCSV(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no such file names")
	}
	names := [][2]string{
		{"=cmd|' x'!A0.png", "'=cmd|' x'!A0.png"}, {" @SUM(1).png", "' @SUM(1).png"}, {"-2+3.png", "'-2+3.png"}, {"a;=1+1;.png", "a;'=1+1;.png"},
		{"\t=1.png", `\t=1.png`}, {"a\x1b[2J\r\n.png", `a\x1b[2J\r\n.png`}, {`a,"b" é-1.png`, `a,"b" é-1.png`},
	}
	var files []string
	for _, name := range names {
		files = append(files, name[0])
	}
	tinyFiles(t, []string{"=a\x1b", "+b\x1b"}, files)
	var said strings.Builder
	status := execute(t.Context(), append([]string{"predict", "--weights=model.safetensors", "--csv=out.csv", "--"}, files...), &said, &said)
	text, _ := os.ReadFile("out.csv")
	rows, err := csv.NewReader(bytes.NewReader(text)).ReadAll()
	if status != 0 || err != nil || len(rows) != 1+len(names) || strings.Contains(string(text)+said.String(), "\x1b") {
		t.Fatalf("status %d, %v: %q and %q", status, err, said.String(), text)
	}
	for i, name := range names {
		if row := rows[1+i]; row[0] != name[1] || row[3][0] != '\'' {
			t.Errorf("%q has the row %q", name[0], row)
		}
	}
}
