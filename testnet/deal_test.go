package testnet

import (
	"fmt"
	"image"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"consilium/model/data"
)

func dealt(t *testing.T, o Options) *simulation {
	t.Helper()
	o.Settings = Defaults()
	o.Settings.Model.Size = 28
	s, err := prepare(t.Context(), o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.source.Close() })
	return s
}

// places says at which site and on which side each image is, and fails if a patient has two places.
// It takes the patient from the image's top folder, and not from the code under test.
func places(t *testing.T, s *simulation) map[string]string {
	t.Helper()
	ofImage, ofPatient := map[string]string{}, map[string]string{}
	for site, share := range s.shares {
		for side, set := range []*data.Set{share.Train, share.Validation, share.Test} {
			for i := range set.Len() {
				patient, _, _ := strings.Cut(set.Name(i), "/")
				place := fmt.Sprintf("site %d side %d", site, side)
				if earlier, seen := ofPatient[patient]; seen && earlier != place {
					t.Fatalf("under %s, patient %s is at %s and at %s", s.Split, patient, earlier, place)
				}
				ofImage[set.Name(i)], ofPatient[patient] = place+" class "+set.Classes()[set.Label(i)], place
			}
		}
	}
	return ofImage
}

// manifest has 60 patients, from 3 hospitals, with 1 to 5 images of both classes each.
func manifest(t *testing.T) string {
	dir, rows := t.TempDir(), "path,label,patient,hospital\n"
	for patient := range 60 {
		if err := os.Mkdir(filepath.Join(dir, fmt.Sprint(patient)), 0o700); err != nil {
			t.Fatal(err)
		}
		for n := range 1 + patient%5 {
			name := fmt.Sprintf("%d/%d.png", patient, n)
			picture := &image.Gray{Pix: []byte{byte(patient), byte(200 + n)}, Stride: 2, Rect: image.Rect(0, 0, 2, 1)}
			if err := writePNG(filepath.Join(dir, name), picture); err != nil {
				t.Fatal(err)
			}
			rows += fmt.Sprintf("%s,%d,%d,%s\n", name, (patient+n)%2, patient, []string{"North", "east", "south"}[patient%3])
		}
	}
	path := filepath.Join(dir, "labels.csv")
	if err := os.WriteFile(path, []byte(rows), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestEverySplitKeepsAPatientInOnePlace(t *testing.T) {
	path := manifest(t)
	for _, split := range []string{"iid", "dirichlet:5", "clustered", "quantity:5", "scanner", "by:Hospital"} {
		if got := len(places(t, dealt(t, Options{Data: path, Sites: 3, Split: split}))); got != 180 {
			t.Errorf("%s deals %d of the 180 images", split, got)
		}
	}
	s := dealt(t, Options{Data: path, Split: "by:hospital"})
	if got := places(t, s); !slices.Equal(s.siteValues, []string{"east", "north", "south"}) ||
		!strings.HasPrefix(got["3/0.png"], "site 1") || !strings.HasPrefix(got["4/2.png"], "site 0") {
		t.Errorf("the sites are %v, and the deal is %v", s.siteValues, got)
	}
}

func TestRealPatientsHaveOnePlace(t *testing.T) {
	const root = "../../shared/data/breast-histology"
	if _, err := os.Stat(root); err != nil {
		t.Skip("the real images are not on this machine")
	}
	arrangement := data.Arrangement{Layout: "patient/class", ClassMap: []string{"0=benign", "1=malignant"}}
	folders := places(t, dealt(t, Options{Data: root, Arrangement: arrangement, Sites: 5, Split: "iid"}))
	listed := places(t, dealt(t, Options{Data: root + "/labels.csv", Sites: 5, Split: "iid"}))
	if len(folders) < 5200 || len(folders) != len(listed) {
		t.Fatalf("the folders give %d images and the manifest %d", len(folders), len(listed))
	}
	for name, place := range folders {
		if listed[name] != place {
			t.Fatalf("%s is at %s by its folders and at %s by the manifest", name, place, listed[name])
		}
	}
}

func TestClusteredAndQuantityShares(t *testing.T) {
	clustered, _ := rule(t, "clustered").deal(sourceToDeal(900), 4, 1)
	for site, want := range [][]int{{120, 20, 20}, {30, 240, 20}, {30, 20, 240}, {120, 20, 20}} {
		if got := clustered[site].Train.Counts(); !slices.Equal(got, want) {
			t.Errorf("clustered gives site %d %v, want %v", site, got, want)
		}
	}
	quantity, _ := rule(t, "quantity:2").deal(sourceToDeal(900), 4, 1)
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

	src := sourceToDeal(9) // black, which only the lowest contrast lifts this far
	shares, _ := rule(t, "scanner").deal(src, 3, 1)
	var atSite, pooled [1]float32
	lifted := slices.Index(dealtNames([]*data.Source{src}), shares[0].Train.Name(0))
	if shares[0].Train.Image(0, atSite[:]) != nil || src.Train.Image(lifted, pooled[:]) != nil || atSite != pooled || atSite[0] < 0.05 {
		t.Errorf("an image is %v at its site and %v among the pooled", atSite, pooled)
	}
}
