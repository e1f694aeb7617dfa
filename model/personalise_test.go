package model

import (
	"bytes"
	"image"
	"math/rand/v2"
	"strings"
	"testing"

	"consilium/model/data"
)

// shades has, for each class, so many images of noise around a grey level of its own.
func shades(spec Spec, seed uint64, gap int, counts ...int) *data.Set {
	set, random := data.NewSet(spec.DataOptions()), rand.New(rand.NewPCG(seed, 0))
	for class, count := range counts {
		for range count {
			img, level := image.NewGray(image.Rect(0, 0, spec.Size, spec.Size)), gap*class+random.IntN(60)
			for i := range img.Pix {
				img.Pix[i] = uint8(level + random.IntN(60))
			}
			set.Add("", class, img)
		}
	}
	return set
}

func TestPersonalisingIsKeptOnlyIfValidationAgrees(t *testing.T) {
	m := testModel(t, 28, 1)
	m.StatePrivacy(2, 1e-5, "image")
	before := savedBytes(t, m)
	for reason, sets := range map[string][2]*data.Set{
		"no clear gain":          {shades(m.spec, 1, 0, 30, 30, 30), shades(m.spec, 2, 0, 15, 15, 15)},
		"too few":                {shades(m.spec, 1, 50, 30, 30, 30), shades(m.spec, 2, 50, 7, 7, 7)},
		"0 validation images":    {shades(m.spec, 1, 50, 30, 30, 30), shades(m.spec, 2, 50)},
		"fewer than two classes": {shades(m.spec, 1, 50, 30), shades(m.spec, 2, 50, 15, 15)},
	} {
		if p := must(m.Personalise(t.Context(), sets[0], sets[1], nil)); p.Kept || !strings.Contains(p.Reason, reason) || !bytes.Equal(savedBytes(t, m), before) {
			t.Errorf("got %t, as %s; want the model unchanged, for %q", p.Kept, p.Reason, reason)
		}
	}

	p := must(m.Personalise(t.Context(), shades(m.spec, 1, 70, 60, 30), shades(m.spec, 2, 70, 30, 15), nil))
	test, _, err := m.Evaluate(t.Context(), shades(m.spec, 3, 70, 30, 15))
	check(t, err)
	if !p.Kept || test.Accuracy < 0.9 || test.Loss > p.Before.Loss/2 || len(p.Warnings) != 1 || !strings.Contains(p.Warnings[0], `"malignant"`) {
		t.Errorf("got %+v, and on new images %+v", p, test)
	}
	if bytes.Contains(savedBytes(t, m), []byte(epsilonKey)) {
		t.Error("the personalised model still claims the federation's privacy")
	}
}

func TestClassifyFollowsTheRuleAndMarksTheUnfamiliar(t *testing.T) {
	m := testModel(t, 28, 1)
	usual, odd := must(shades(m.spec, 3, 0, 1).Picture(0)), must(noise(m.spec, 1).Picture(0))
	if c := m.Classify(odd); c.Unfamiliar != nil {
		t.Error("a model with no typicality claims to know")
	}
	must(m.Personalise(t.Context(), shades(m.spec, 1, 70, 200, 100), shades(m.spec, 2, 70, 60, 30), nil))
	if c := m.Classify(usual); *c.Unfamiliar || c.Class != 0 || !*m.Classify(odd).Unfamiliar {
		t.Errorf("a usual image gives the class %d and %t, and noise %t", c.Class, *c.Unfamiliar, *m.Classify(odd).Unfamiliar)
	}
	m.Decision().Class, m.Decision().Threshold = 1, 1e-30
	if c := m.Classify(usual); c.Class != 1 || c.Probabilities[0] < 0.5 {
		t.Errorf("under a low threshold, %v gives the class %d", c.Probabilities, c.Class)
	}
}
