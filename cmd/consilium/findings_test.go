package main

import (
	"bytes"
	"fmt"
	"image"
	"image/png"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"
)

// findings DIR writes 200 noisy PNGs, in which a bar across and a bar down each show or not, and three sheets
// of the same labels: cells.csv, columns.csv and rows.csv. The bar down is unknown on every ninth image.
func scriptFindings(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(writeFindings(ts.MkAbs(args[0])))
}

func writeFindings(dir string) error {
	random := rand.New(rand.NewPCG(1, 1))
	files := map[string]string{"cells.csv": "path,split,label\n", "columns.csv": "path,split,down,across\n", "rows.csv": "path,split,label\n"}
	for n := range 200 {
		across, down, picture := n%2, n/2%2, image.NewGray(image.Rect(0, 0, 28, 28))
		for i := range picture.Pix {
			if picture.Pix[i] = uint8(random.IntN(100)); across == 1 && i/28/4 == 1 || down == 1 && i%28/4 == 5 {
				picture.Pix[i] += 150
			}
		}
		var file bytes.Buffer
		_ = png.Encode(&file, picture) // only an empty picture fails
		files[fmt.Sprint(n, ".png")] = file.String()
		if n%9 == 8 {
			down = -1
		}
		row := fmt.Sprintf("%d.png,%s,", n, []string{"train", "train", "train", "val", "test"}[n%5])
		names := strings.Fields([]string{"", "across"}[across] + " " + []string{"down?", "", "down"}[1+down])
		if len(names) == 0 {
			names = []string{"No Finding"}
		}
		files["cells.csv"] += row + strings.Join(names, "|") + "\n"
		files["columns.csv"] += fmt.Sprintf("%s%d,%d\n", row, down, across)
		files["rows.csv"] += row + strings.Join(names, "\n"+row) + "\n"
	}
	err := os.MkdirAll(dir, 0o700)
	for name, text := range files {
		if err == nil {
			err = os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600)
		}
	}
	return err
}
