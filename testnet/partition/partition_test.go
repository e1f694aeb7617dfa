package partition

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

// blackImages has three equally common classes, and half as many held-out images as training ones.
func blackImages(train int) *data.Source {
	set := func(count int) *data.Set {
		s := data.NewSet(data.Options{Classes: []string{"a", "b", "c"}, Size: 1, Channels: 1})
		for i := range count {
			s.Add(strconv.Itoa(i), i%3, image.NewGray(image.Rect(0, 0, 1, 1)))
		}
		return s
	}
	return &data.Source{Train: set(train), Validation: set(train / 2), Test: set(train / 2)}
}

func trainingNames(shares []*data.Source) []string {
	var names []string
	for _, s := range shares {
		for i := range s.Train.Len() {
			names = append(names, s.Train.Name(i))
		}
	}
	return names
}

func rule(t *testing.T, text string) Rule {
	s, err := Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestBadSplitsAreNamed(t *testing.T) {
	for _, text := range []string{"", "iid:1", "by:", "dirichlet", "dirichlet:0", "quantity:-1", "dirichlet:NaN", "dirichlet:Inf", "dirichlet:0,5"} {
		if _, err := Parse(text); err == nil || !strings.Contains(err.Error(), "ALPHA") {
			t.Errorf("%q gave %v", text, err)
		}
	}
}

func TestApplyGivesEveryImageToOneSite(t *testing.T) {
	src := blackImages(600)
	for _, s := range []Rule{rule(t, "iid"), rule(t, "dirichlet:1")} {
		shares, err := s.Apply(src, 5, 1)
		if err != nil {
			t.Fatal(err)
		}
		names := trainingNames(shares)
		if len(names) != 600 || len(slices.Compact(slices.Sorted(slices.Values(names)))) != 600 {
			t.Errorf("%s does not place each image once", s.text)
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
		again, _ := s.Apply(src, 5, 1)
		other, _ := s.Apply(src, 5, 2)
		if !slices.Equal(names, trainingNames(again)) || slices.Equal(names, trainingNames(other)) {
			t.Errorf("the seed does not decide %s", s.text)
		}
	}
}

func TestApplyRefusesToLeaveASiteEmpty(t *testing.T) {
	for s, images := range map[Rule]int{rule(t, "iid"): 7, rule(t, "dirichlet:0.001"): 600} {
		if _, err := s.Apply(blackImages(images), 8, 1); err == nil || !strings.Contains(err.Error(), "fewer sites") {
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

func TestClusteredAndQuantityShares(t *testing.T) {
	clustered, _ := rule(t, "clustered").Apply(blackImages(900), 4, 1)
	for site, want := range [][]int{{120, 20, 20}, {30, 240, 20}, {30, 20, 240}, {120, 20, 20}} {
		if got := clustered[site].Train.Counts(); !slices.Equal(got, want) {
			t.Errorf("clustered gives site %d %v, want %v", site, got, want)
		}
	}
	quantity, _ := rule(t, "quantity:2").Apply(blackImages(900), 4, 1)
	var sizes []int
	for _, share := range quantity {
		if sizes = append(sizes, share.Train.Len()); slices.Min(share.Train.Counts()) != slices.Max(share.Train.Counts()) {
			t.Errorf("quantity skews the classes: %v", share.Train.Counts())
		}
	}
	if slices.Max(sizes) < 2*slices.Min(sizes) {
		t.Errorf("quantity gives the sizes %v", sizes)
	}
}

func TestScanner(t *testing.T) {
	scanned := func(s scanner, pixels ...byte) []byte {
		s.scan(1, 1)(pixels, int(math.Sqrt(float64(len(pixels)))))
		return pixels
	}
	if got := scanned(scanner{contrast: 0.5}, 0, 255, 100, 200); !slices.Equal(got, []byte{64, 191, 114, 164}) {
		t.Errorf("half the contrast gives %v", got)
	}
	if got := scanned(scanner{contrast: 1, blur: 1}, 90, 0, 0, 0); !slices.Equal(got, []byte{40, 20, 20, 10}) {
		t.Errorf("blur gives %v", got)
	}
	noisy := func() []byte { return scanned(scanner{contrast: 1, noise: 10}, slices.Repeat([]byte{100}, 2500)...) }
	var variance float64
	for _, level := range noisy() {
		variance += math.Pow(float64(level)-100, 2) / 2500
	}
	if math.Abs(variance-100) > 10 || !slices.Equal(noisy(), noisy()) {
		t.Errorf("the noise has variance %g, or changes between readings", variance)
	}

	src := blackImages(9) // black, which only the lowest contrast lifts this far
	shares, _ := rule(t, "scanner").Apply(src, 3, 1)
	var atSite, pooled [1]float32
	lifted := slices.Index(trainingNames([]*data.Source{src}), shares[0].Train.Name(0))
	if shares[0].Train.Image(0, atSite[:]) != nil || src.Train.Image(lifted, pooled[:]) != nil || atSite != pooled || atSite[0] < 0.05 {
		t.Errorf("an image is %v at its site and %v among the pooled", atSite, pooled)
	}
}
