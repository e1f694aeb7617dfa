package main

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"image"
	"image/png"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"consilium/model/report/reporttest"
)

// runJSON runs a command in this process, so that it can be tested under an emulator too.
func runJSON(t *testing.T, result any, args ...string) {
	t.Helper()
	var stdout, stderr bytes.Buffer
	if status := execute(t.Context(), append(args, "--json"), &stdout, &stderr); status != 0 {
		t.Fatalf("%v ended with status %d:\n%s", args, status, &stderr)
	}
	if err := json.Unmarshal(stdout.Bytes(), result); err != nil {
		t.Fatal(err)
	}
}

// writeReported writes 60 noisy pictures, light and dark, and returns their manifest.
func writeReported(t *testing.T) string {
	dir, random, manifest := t.TempDir(), rand.New(rand.NewPCG(1, 1)), "path,label,report,split\n"
	for n := range 60 {
		picture := image.NewGray(image.Rect(0, 0, 32, 32))
		for i := range picture.Pix {
			picture.Pix[i] = uint8(100*(n%2) + random.IntN(150))
		}
		var file bytes.Buffer
		_ = png.Encode(&file, picture) // only an empty picture fails
		if err := os.WriteFile(filepath.Join(dir, fmt.Sprint(n, ".png")), file.Bytes(), 0o600); err != nil {
			t.Fatal(err)
		}
		manifest += fmt.Sprintf("%d.png,%s,%s\n", n, []string{"dark,The lungs are clear.", "light,There is an effusion."}[n%2], []string{"train", "train", "train", "val", "test"}[n%5])
	}
	path := filepath.Join(dir, "labels.csv")
	if err := os.WriteFile(path, []byte(manifest), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// A short run of each kind of model pins every state and summed score. A change here that was not meant
// splits a federation or changes a published result. Training rounds differently with each kernel.
func TestRunsArePinned(t *testing.T) {
	var bench struct{ Kernel string }
	if runJSON(t, &bench, "bench", "cnn_small", "--size=28", "--batch=1", "--seconds=0.01"); bench.Kernel == "avx512" || bench.Kernel == "amx" {
		again := exec.Command(os.Args[0], "-test.run=^TestRunsArePinned$")
		again.Env = append(os.Environ(), "GODEBUG=cpu.avx512f=off") // so that one pin serves every amd64 machine
		if output, err := again.CombinedOutput(); err != nil {
			t.Errorf("%v\n%s", err, output)
		}
		return
	}
	manifest, trainer := writeReported(t), filepath.Join(t.TempDir(), "trainer")
	build := exec.Command("go", "build", "-o", trainer, "../../model/external/testdata/trainer")
	build.Env = append(os.Environ(), "GOARCH=") // for the machine itself, and not the emulated one
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	start, err := reporttest.Files(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}

	for name, c := range map[string]struct {
		args []string
		want map[string]string // by kernel
	}{
		"classifier": {
			[]string{"--data", manifest, "--set=model.name=cnn_small", "--set=model.size=28", "--set=explain.probe=1"},
			map[string]string{"avx2": "7cca87d01d93292d", "neon": "e33ece21df015c64"},
		},
		"reports": {
			[]string{"--data", manifest, "--set=model.name=vit_gpt2", "--set=report.encoder=" + reporttest.Encoder, "--set=model.size=32",
				"--set=model.init=" + strings.Join(start, ","), "--set=report.longest=8", "--set=report.beams=1", "--set=explain.probe=1"},
			map[string]string{"avx2": "a226dc1ef7af3141", "neon": "48470bfa15f12d14"},
		},
		"trainer": {
			[]string{"--set=model.name=external", "--trainer", trainer},
			map[string]string{bench.Kernel: "c03685c0c9ab8ad9"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			want, pinned := c.want[bench.Kernel]
			if !pinned {
				t.Skipf("no run is pinned for the %s kernel", bench.Kernel)
			}
			var run struct {
				Best    int `json:"best_round"`
				History []struct {
					State      string `json:"state_hash"`
					Validation struct {
						Confusion [][]int
						MacroF1   float64 `json:"macro_f1"`
						Loss      float64
						Means     map[string]float64
						Reports   struct{ Model map[string]float64 }
					}
				}
			}
			runJSON(t, &run, append([]string{"simulate", "--sites=3", "--rounds=3", "--set=exchange.dropout_after=10m"}, c.args...)...)
			if got := fmt.Sprintf("%.8x", sha256.Sum256(fmt.Append(nil, run))); got != want {
				t.Errorf("with %s it gives %s, want %s:\n%+v", bench.Kernel, got, want, run)
			}
		})
	}
}
