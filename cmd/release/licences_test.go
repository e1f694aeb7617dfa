package main

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

func TestLicencesCoverGoAndTheEmbeddedFonts(t *testing.T) {
	folder := t.TempDir()
	if err := copyLicences(folder, runtime.GOOS+"/"+runtime.GOARCH); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]string{
		"go/LICENSE":                "The Go Authors",
		"gonum.org/v1/plot/LICENSE": "The Gonum Authors",
		"codeberg.org/go-fonts/liberation/LICENSE-SIL": "SIL OPEN FONT LICENSE",
		"golang.org/x/image/font/gofont/ttfs/README":   "Bigelow & Holmes",
	} {
		if text, err := os.ReadFile(filepath.Join(folder, path)); !strings.Contains(string(text), want) {
			t.Errorf("%s lacks %q (%v)", path, want, err)
		}
	}
}
