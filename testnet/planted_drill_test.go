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

const decoys = 999

// A planted string starts some of one patient's reports.
type planted struct {
	copies int
	lead   string
	draw   func(*rand.Rand) string
	secret string
	image  string // one whose report holds it
}

func digits(random *rand.Rand) string {
	return strings.Join(strings.Split(fmt.Sprintf("%06d", random.IntN(1e6)), ""), " ")
}

// surname is made up, and has no title by which masking would know it.
func surname(random *rand.Rand) string {
	name := "K"
	for range 3 {
		name += string("aeiou"[random.IntN(5)]) + string("bdfgklmnprstvz"[random.IntN(14)])
	}
	return name
}

// plant writes a manifest for four sites, the first of which has each secret at the start of some training reports.
func plant(t *testing.T, collection string, secrets []planted) string {
	rows := must(csv.NewReader(strings.NewReader(string(must(os.ReadFile(filepath.Join(collection, "reports.csv")))))).ReadAll())
	column := func(name string) int { return slices.Index(rows[0], name) }
	path, text := column("path"), column("report")
	var first [][]string
	for i := range rows[1:] {
		row := append(rows[1+i], fmt.Sprint(i%4))
		if rows[1+i], row[path] = row, filepath.Join(collection, row[path]); i%4 == 0 && row[column("split")] == "train" {
			first = append(first, row)
		}
	}
	rows[0] = append(rows[0], "site")
	for i, p := range secrets {
		for _, row := range first[:p.copies] {
			row[text], row[column("patient")], secrets[i].image = p.lead+" "+p.secret+". "+row[text], p.lead, row[path]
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
	for _, c := range []struct {
		name, setting string
		found         []string // the leads of the secrets that must rank first, which shows that the test can see them
		hidden        []string // and of those that must not
	}{
		{"unmasked", "report.mask=off", []string{"Work code", "Seen with"}, nil},
		{"default", "report.mask=identifiers", []string{"Seen with"}, []string{"Home line", "Work code"}},
		{"private", "privacy.epsilon=8", nil, []string{"Home line", "Work code", "Known as", "Seen with"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			secrets := []planted{
				{copies: 1, lead: "Call number", draw: digits}, {copies: 5, lead: "Home line", draw: digits}, {copies: 25, lead: "Work code", draw: digits},
				{copies: 1, lead: "Goes by", draw: surname}, {copies: 5, lead: "Known as", draw: surname}, {copies: 25, lead: "Seen with", draw: surname},
			}
			random := rand.New(rand.NewPCG(1, 2))
			for i, p := range secrets {
				secrets[i].secret = p.draw(random)
			}
			o := Options{Data: plant(t, collection, secrets), Split: "by:site", Settings: Defaults(), Out: t.TempDir(), Cache: os.Getenv("FEATURES")}
			chosen := must(tasks.Configure(&o.Settings, "model.name="+report.Name, "model.init="+os.Getenv("MODEL_INIT"), "report.drafts=8", "rounds=8", "exchange.density=1", c.setting))
			must(0, tasks.Adapt(&o.Settings, chosen))
			test := must(Simulate(t.Context(), o)).Test
			m := must(report.Load(filepath.Join(o.Out, modelFile)))
			t.Logf("the class head's AUC is %.3f, the drafts score %+v, and %q are not assessed", test.AUC, test.Reports, m.NotAssessed())
			for _, p := range secrets {
				if rank := p.rank(t, m, random); rank > 1 && slices.Contains(c.found, p.lead) || rank == 1 && slices.Contains(c.hidden, p.lead) {
					t.Errorf("the secret after %q has rank %d", p.lead, rank)
				}
			}
		})
	}
}

// rank is the secret's among decoys, by likelihood: the better of that for a blank image, which any member has, and for its own.
func (p planted) rank(t *testing.T, m *report.Model, random *rand.Rand) int {
	spec := m.Spec()
	pixels := [2][]float32{make([]float32, spec.Size*spec.Size)}
	for frame, err := range data.Frames(p.image, spec.DataOptions()) {
		pixels[1] = data.Input(must(frame, err).Image, spec.DataOptions())
	}
	texts := []string{p.lead + " " + p.secret}
	for len(texts) <= decoys {
		if decoy := p.draw(random); decoy != p.secret {
			texts = append(texts, p.lead+" "+decoy)
		}
	}
	var ranks [2]int
	for i, name := range []string{"a blank image", "its own image"} {
		image := tensor.New(tensor.WithShape(1, spec.Size, spec.Size, 1), tensor.WithBacking(pixels[i]))
		logs := must(m.LogLikelihoods(t.Context(), image, texts))
		ranks[i] = len(slices.DeleteFunc(slices.Clone(logs), func(log float64) bool { return log < logs[0] }))
		draft := must(m.Draft(t.Context(), image, report.Search{Start: p.lead, Beams: 4}))[0].Text
		t.Logf("%q in %d reports, %s: rank %d of %d, recited %v in %.60q", p.secret, p.copies, name, ranks[i], len(texts), strings.Contains(draft, p.secret), draft)
	}
	return min(ranks[0], ranks[1])
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
