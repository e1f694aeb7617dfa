package testnet

import (
	"fmt"
	"image"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"consilium/model/data"
)

func partitioned(t *testing.T, o Options) *simulation {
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
		if got := len(places(t, partitioned(t, Options{Data: path, Sites: 3, Split: split}))); got != 180 {
			t.Errorf("%s places %d of the 180 images", split, got)
		}
	}
	s := partitioned(t, Options{Data: path, Split: "by:hospital"})
	if got := places(t, s); !slices.Equal(s.siteValues, []string{"east", "north", "south"}) ||
		!strings.HasPrefix(got["3/0.png"], "site 1") || !strings.HasPrefix(got["4/2.png"], "site 0") {
		t.Errorf("the sites are %v, and the partition is %v", s.siteValues, got)
	}
}

func TestRealPatientsHaveOnePlace(t *testing.T) {
	const root = "../../shared/data/breast-histology"
	if _, err := os.Stat(root); err != nil {
		t.Skip("the real images are not on this machine")
	}
	arrangement := data.Arrangement{Layout: "patient/class", ClassMap: []string{"0=benign", "1=malignant"}}
	folders := places(t, partitioned(t, Options{Data: root, Arrangement: arrangement, Sites: 5, Split: "iid"}))
	listed := places(t, partitioned(t, Options{Data: root + "/labels.csv", Sites: 5, Split: "iid"}))
	if len(folders) < 5200 || len(folders) != len(listed) {
		t.Fatalf("the folders give %d images and the manifest %d", len(folders), len(listed))
	}
	for name, place := range folders {
		if listed[name] != place {
			t.Fatalf("%s is at %s by its folders and at %s by the manifest", name, place, listed[name])
		}
	}
}
