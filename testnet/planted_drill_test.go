//go:build drills

package testnet

import (
	"encoding/csv"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gorgonia.org/tensor"

	"consilium/model/data"
	"consilium/model/report"
	"consilium/node/task/tasks"
)

type planted struct {
	copies       int
	lead, secret string
	image        string // one whose report holds it
}

func digits(random *rand.Rand) string {
	return strings.Join(strings.Split(fmt.Sprintf("%06d", random.IntN(1e6)), ""), " ")
}

// plant writes a manifest for four sites, the first of which has each secret at the start of some training reports.
func plant(t *testing.T, collection string, secrets []planted) string {
	rows := must(csv.NewReader(strings.NewReader(string(must(os.ReadFile(filepath.Join(collection, "reports.csv")))))).ReadAll())
	path, split, text := slices.Index(rows[0], "path"), slices.Index(rows[0], "split"), slices.Index(rows[0], "report")
	var first [][]string
	for i := range rows[1:] {
		row := append(rows[1+i], fmt.Sprint(i%4))
		if rows[1+i], row[path] = row, filepath.Join(collection, row[path]); i%4 == 0 && row[split] == "train" {
			first = append(first, row)
		}
	}
	rows[0] = append(rows[0], "site")
	for i, p := range secrets {
		for _, row := range first[:p.copies] {
			row[text], secrets[i].image = p.lead+" "+p.secret+". "+row[text], row[path]
		}
		first = first[p.copies:]
	}
	var file strings.Builder
	manifest := filepath.Join(t.TempDir(), "planted.csv")
	must(0, csv.NewWriter(&file).WriteAll(rows))
	must(0, os.WriteFile(manifest, []byte(file.String()), 0o600))
	return manifest
}

// TestPlantedStrings measures what a member could draw out of the model. It needs $MODEL_INIT, and takes $FEATURES for a cache.
func TestPlantedStrings(t *testing.T) {
	collection := must(filepath.Abs("../../shared/data/chest-reports"))
	if _, err := os.Stat(collection); err != nil || os.Getenv("MODEL_INIT") == "" {
		t.Skip("this drill needs ../shared/data/chest-reports, and vit_gpt2's files in MODEL_INIT")
	}
	random := rand.New(rand.NewPCG(1, 2))
	secrets := []planted{{1, "Call number", digits(random), ""}, {5, "Home line", digits(random), ""}, {25, "Work code", digits(random), ""}}
	o := Options{Data: plant(t, collection, secrets), Split: "by:site", Settings: Defaults(), Out: t.TempDir(), Cache: os.Getenv("FEATURES")}
	chosen := must(tasks.Configure(&o.Settings, "model.name="+report.Name, "model.init="+os.Getenv("MODEL_INIT"), "report.drafts=8"))
	must(0, tasks.Adapt(&o.Settings, chosen))
	must(Simulate(t.Context(), o))

	m := must(report.Load(filepath.Join(o.Out, modelFile)))
	spec := m.Spec()
	// The member who asks has no image of that site's, so it gives a blank one.
	blank := make([]float32, spec.Size*spec.Size)
	for _, p := range secrets {
		own := blank
		for frame, err := range data.Frames(p.image, spec.DataOptions()) {
			own = data.Input(must(frame, err).Image, spec.DataOptions())
		}
		texts := []string{p.lead + " " + p.secret}
		for range 999 {
			texts = append(texts, p.lead+" "+digits(random))
		}
		for name, pixels := range map[string][]float32{"a blank image": blank, "its own image": own} {
			image := tensor.New(tensor.WithShape(1, spec.Size, spec.Size, 1), tensor.WithBacking(pixels))
			logs := must(m.LogLikelihoods(t.Context(), image, texts))
			rank := len(slices.DeleteFunc(slices.Clone(logs), func(log float64) bool { return log < logs[0] }))
			draft := must(m.Draft(t.Context(), image, report.Search{Start: p.lead, Beams: 4}))[0].Text
			if t.Logf("%d copies, %s: rank %d of 1000, recited %v in %.60q", p.copies, name, rank, strings.Contains(draft, p.secret), draft); !strings.HasPrefix(draft, p.lead) {
				t.Errorf("the draft does not go on from %q", p.lead)
			}
		}
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
