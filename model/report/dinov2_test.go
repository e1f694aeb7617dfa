package report

import (
	"math"
	"os"
	"path/filepath"
	"testing"

	"consilium/model/data"
	"consilium/model/report/internal/encoder"
)

func TestDINOv2sClassifierIsTheClassHead(t *testing.T) {
	path := filepath.Join(os.Getenv("CONSILIUM_WEIGHTS"), encoder.DINOv2+".safetensors")
	if _, err := os.Stat(path); err != nil {
		t.Skip("this test needs DINOv2's weights in $CONSILIUM_WEIGHTS")
	}
	spec := DefaultSpec(EncoderIn(path))
	spec.Size, spec.Classes, spec.Longest = 56, tiny.Classes, 4
	set, small := data.NewSet(spec.DataOptions()), cases(1, 2)
	for i := range small.Len() {
		set.Add("", i, must(small.Picture(i)))
	}
	m := train(t, must(New(spec, 1, path, tinyFiles[1])), set.WithReports(small.Report), 2, nil)
	images := imagesOf(set, 0, 1)
	got := must(must(m.Classifier()).Predict(images)).Float32s()
	for i, d := range must(m.Draft(t.Context(), images, Search{})) {
		if math.Abs(float64(got[2*i]-d.Probabilities[0])) > 1e-4 || d.Probabilities[i] <= 0.51 {
			t.Errorf("the classifier gives %v, and draft %d is %+v", got, i, d)
		}
	}
}
