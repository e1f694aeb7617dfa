package testnet

import (
	"image"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"consilium/model/data"
)

// sourceToDeal has three equally common classes, and half as many held-out images as training ones.
func sourceToDeal(train int) *data.Source {
	set := func(count int) *data.Set {
		s := data.NewSet(data.Options{Classes: []string{"a", "b", "c"}, Size: 1, Channels: 1})
		for i := range count {
			s.Add(strconv.Itoa(i), i%3, image.NewGray(image.Rect(0, 0, 1, 1)))
		}
		return s
	}
	return &data.Source{Train: set(train), Validation: set(train / 2), Test: set(train / 2)}
}

func dealtNames(shares []*data.Source) []string {
	var names []string
	for _, s := range shares {
		for i := range s.Train.Len() {
			names = append(names, s.Train.Name(i))
		}
	}
	return names
}

func rule(t *testing.T, text string) split {
	s, err := parseSplit(text)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestBadSplitsAreNamed(t *testing.T) {
	for _, text := range []string{"", "iid:1", "by:", "dirichlet", "dirichlet:0", "quantity:-1", "dirichlet:NaN", "dirichlet:Inf", "dirichlet:0,5"} {
		if _, err := parseSplit(text); err == nil || !strings.Contains(err.Error(), "ALPHA") {
			t.Errorf("%q gave %v", text, err)
		}
	}
}

func TestDealGivesEveryImageToOneSite(t *testing.T) {
	src := sourceToDeal(600)
	for _, s := range []split{rule(t, "iid"), rule(t, "dirichlet:1")} {
		shares, err := s.deal(src, 5, 1)
		if err != nil {
			t.Fatal(err)
		}
		names := dealtNames(shares)
		if len(names) != 600 || len(slices.Compact(slices.Sorted(slices.Values(names)))) != 600 {
			t.Errorf("%s does not deal each image once", s.text)
		}
		skew := 0
		for _, site := range shares {
			for class, count := range site.Train.Counts() {
				skew = max(skew, count-40, 40-count)
				for _, held := range []*data.Set{site.Validation, site.Test} {
					if gap := 2*held.Counts()[class] - count; gap < -3 || gap > 3 {
						t.Errorf("%s gives a site %v to train on and %v held out", s.text, site.Train.Counts(), held.Counts())
					}
				}
			}
		}
		if s.alpha == 0 && skew != 0 || s.alpha > 0 && skew < 20 {
			t.Errorf("%s strays from even shares by %d images", s.text, skew)
		}
		again, _ := s.deal(src, 5, 1)
		other, _ := s.deal(src, 5, 2)
		if !slices.Equal(names, dealtNames(again)) || slices.Equal(names, dealtNames(other)) {
			t.Errorf("the seed does not decide %s", s.text)
		}
	}
}

func TestDealRefusesToLeaveASiteEmpty(t *testing.T) {
	for s, images := range map[split]int{rule(t, "iid"): 7, rule(t, "dirichlet:0.001"): 600} {
		if _, err := s.deal(sourceToDeal(images), 8, 1); err == nil || !strings.Contains(err.Error(), "fewer sites") {
			t.Errorf("%s gave %v", s.text, err)
		}
	}
}

func TestDirichletHasTheRightVariance(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for _, alpha := range []float64{minAlpha, 0.5, 20} {
		const draws = 5000
		var variance float64
		for range draws {
			deviation := dirichlet(alpha, 4, random)[0] - 0.25
			variance += deviation * deviation / draws
		}
		if want := 0.25 * 0.75 / (4*alpha + 1); !(math.Abs(variance/want-1) < 0.08) {
			t.Errorf("alpha %g gives variance %g, want %g", alpha, variance, want)
		}
	}
}
