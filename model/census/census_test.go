package census

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"consilium/model/data"
)

// holding has so many patients of each class, with one image each.
func holding(patients map[string]int) Holdings {
	h := Holdings{classes: slices.Sorted(maps.Keys(patients))}
	for class, name := range h.classes {
		for range patients[name] {
			h.patients = append(h.patients, []picture{{classes: []int{class}, identified: true}})
		}
	}
	return h
}

// take runs a census. It returns each site's report, and all that the records would keep.
func take(c Census, secret *rand.Rand, sites ...Holdings) (reports []*Report, kept string) {
	f, own := new(Findings), make([][]int64, len(sites))
	for _, step := range c.Steps() {
		sum := make([]int64, step.Lanes)
		for i, h := range sites {
			own[i] = step.Summarise(f, h, secret)
			for lane, value := range own[i] {
				sum[lane] += value
			}
		}
		step.Derive(f, Sum{Lanes: sum, Exact: secret == nil})
		f, kept = Decode(f.Encode()), kept+string(f.Encode())
	}
	for _, lanes := range own {
		reports = append(reports, c.Report(f, lanes))
	}
	return reports, kept
}

func imagesByClass(r *Report) string {
	images := map[string]any{}
	for name, count := range r.Classes {
		if images[name] = nil; count.Images != nil {
			images[name] = *count.Images
		}
	}
	return fmt.Sprint(images)
}

func TestClassesComeOutOfTheSum(t *testing.T) {
	reports, _ := take(Census{}, nil,
		holding(map[string]int{"normal": 30, "No finding": 4, "肺炎": 20}),
		holding(map[string]int{"normal": 20, "no_finding": 4, "covid": 15}),
		holding(map[string]int{"Normal": 3, "no_finding": 4, "肺炎": 1}))
	if got := imagesByClass(reports[0]); got != "map[covid:15 no_finding:12 normal:53 肺炎:21]" || reports[0].Images != 101 || reports[2].Here.Patients != 8 {
		t.Errorf("the census is %s, of %+v", got, reports[0])
	}
}

func TestRareClassesAndPatientsIDsStayAtTheirSite(t *testing.T) {
	common, numbered := map[string]int{"benign": 40, "malignant": 40}, map[string]int{}
	for i := range 30 {
		numbered[fmt.Sprint("P", i)] = 12
	}
	reports, kept := take(Census{Given: []string{"sarcoma", "absent"}}, nil,
		holding(map[string]int{"benign": 40, "malignant": 40, "sarcoma": 2, "Erdheim-Chester": 3, "MRN 0048213": 25}),
		holding(map[string]int{"Smith_John": 30, "Meier_Anna": 12}), holding(numbered), holding(numbered), holding(common))
	for _, secret := range []string{"Erdheim", "0048213", "Smith", "Meier", "P17"} {
		if strings.Contains(kept, secret) {
			t.Errorf("the records spell %q", secret)
		}
	}
	r := reports[1]
	const unnamed = 3 + 25 + 42 + 2*360
	if got := imagesByClass(r); got != "map[absent:0 benign:80 malignant:80 sarcoma:<nil>]" || *r.OtherClasses.Images != unnamed || r.Images != 160+unnamed {
		t.Errorf("the census is %s, of %d images", got, r.Images)
	}
	if !strings.Contains(strings.Join(r.Differences, " "), "42 of this site's images are of classes that the census does not name") {
		t.Errorf("the site with folders of patients is told %q", r.Differences)
	}
}

func TestNamesWhoseShortHashesCollideAreNotSpelled(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	people := func() Holdings {
		folders := map[string]int{}
		for range 400 {
			name := []byte("Smith_aaaaaa")
			for i := range name[6:] {
				name[6+i] += byte(random.IntN(26))
			}
			folders[string(name)] = 6
		}
		return holding(folders)
	}
	common := holding(map[string]int{"benign": 40, "malignant": 40})
	if _, kept := take(Census{}, nil, people(), people(), common, common); strings.Contains(kept, "Smith") || !strings.Contains(kept, "benign") {
		t.Errorf("the records have %q", kept)
	}
	if shared := sharedBuckets(Sum{Lanes: slices.Repeat([]int64{LeastPatients}, 2*buckets)}, 1); shared != nil {
		t.Errorf("a member that marks every bucket makes %d shared", len(shared))
	}
}

func TestAClassThatTheScreenMissedIsNotCounted(t *testing.T) {
	c, f := Census{Given: []string{"benign", "sarcoma"}}, new(Findings)
	findRare(f, Sum{Lanes: []int64{30, 0}})
	if with, without := c.count(f, holding(map[string]int{"benign": 9, "sarcoma": 1})), c.count(f, holding(map[string]int{"benign": 9})); !slices.Equal(with, without) {
		t.Error("its one patient shows")
	}
}

func TestASumThatMayNotBeExactIsOfASample(t *testing.T) {
	site := holding(map[string]int{"a": 500, "b": 500})
	reports, _ := take(Census{}, rand.New(rand.NewPCG(1, 2)), site, site, site)
	if r := reports[0]; !r.Approximate || imagesByClass(r) == "map[a:1500 b:1500]" || r.Images < 2850 || r.Images > 3150 || r.Here == nil {
		t.Errorf("the census is %+v", r)
	}
}

func TestATableListsAsManyNamesAsThereMayBeClasses(t *testing.T) {
	for seed := range 20 {
		names, want := make(table, tableLanes), map[string]int64{}
		for i := range maxClasses {
			name := fmt.Sprintf("%d %d %s", seed, i, strings.Repeat("é", i%40))
			want[name] = int64(1 + i%64)
			names.add(name, want[name])
		}
		if got := names.peel(); !maps.Equal(got, want) {
			t.Errorf("seed %d gives %d names", seed, len(got))
		}
	}
}

func FuzzAnySumCanBeRead(f *testing.F) {
	f.Add(uint64(1), uint8(0))
	f.Add(uint64(2), uint8(62))
	f.Fuzz(func(t *testing.T, seed uint64, shift uint8) {
		random, findings := rand.New(rand.NewPCG(seed, 0)), new(Findings)
		for _, step := range (Census{}).Steps() {
			sum := make([]int64, step.Lanes)
			for i := range sum {
				sum[i] = int64(random.Uint64()) >> (shift % 64)
			}
			step.Derive(findings, Sum{Lanes: sum})
		}
		if r := (Census{}).Report(Decode(findings.Encode()), findings.Tally); r == nil || len(r.Classes) > 0 {
			t.Errorf("noise reads as %+v", r)
		}
	})
}

// histology deals the breast patches to four sites by patient. change may alter or replace a site's set.
func histology(t *testing.T, set *data.Set, seed uint64, change func(site int, own *data.Set) *data.Set) []*Report {
	shares, units := make([][]int, 4), set.Units()
	for i, at := range rand.New(rand.NewPCG(seed, 0)).Perm(len(units)) {
		shares[i%4] = append(shares[i%4], units[at]...)
	}
	var sites []Holdings
	for site, share := range shares {
		h, err := Survey(t.Context(), change(site, set.Subset(share)), nil)
		if err != nil {
			t.Fatal(err)
		}
		sites = append(sites, h)
	}
	reports, _ := take(Census{}, nil, sites...)
	return reports
}

// thinned keeps about so large a share of the last class.
func thinned(set *data.Set, share float64) *data.Set {
	counts, random := set.Counts(), rand.New(rand.NewPCG(0, 0))
	odds := share / (1 - share) * float64(counts[0]) / float64(counts[1])
	var kept []int
	for i := range set.Len() {
		if random.Float64() < []float64{1 / odds, odds}[set.Label(i)] {
			kept = append(kept, i)
		}
	}
	return set.Subset(kept)
}

// pale moves each level a quarter of the way to white.
func pale(pixels []byte, _ int) {
	for i, level := range pixels {
		pixels[i] += (255 - level) / 4
	}
}

func TestASiteIsToldOfItsPrevalenceAndItsStain(t *testing.T) {
	const path, seeds = "../../../shared/data/breast-histology", 3
	if _, err := os.Stat(path); err != nil {
		t.Skip("the real images in ../shared/data are absent")
	}
	source, err := data.Open(t.Context(), path, data.Options{Size: 16, Channels: 3, Arrangement: data.Arrangement{Layout: "patient/class"}})
	if err != nil {
		t.Fatal(err)
	}
	defer source.Close() //nolint:errcheck // only read
	told := func(r *Report, of string) bool { return strings.Contains(strings.Join(r.Differences, " "), of) }
	falseAlarms := 0
	for seed := range uint64(seeds) {
		for _, r := range histology(t, source.All, seed, func(_ int, own *data.Set) *data.Set { return own }) {
			falseAlarms += min(1, len(r.Differences))
		}
		skewed := histology(t, source.All, seed, func(site int, own *data.Set) *data.Set { return thinned(own, []float64{0.06, 0.2, 0.35, 0.54}[site]) })
		if !told(skewed[0], "The class") || !told(skewed[3], "The class") {
			t.Errorf("seed %d: the sites at 6%% and 54%% are told %q and %q", seed, skewed[0].Differences, skewed[3].Differences)
		}
		for site, r := range histology(t, source.All, seed, func(site int, own *data.Set) *data.Set {
			return own.Altered(func(int) data.Alteration { return map[int]data.Alteration{2: pale}[site] })
		}) {
			if site == 2 && !told(r, "look unlike") {
				t.Errorf("seed %d: the site with the paled stain is told %q", seed, r.Differences)
			} else if site != 2 && told(r, "look unlike") {
				t.Logf("seed %d: a site beside the paled one is told %q", seed, r.Differences)
			}
		}
	}
	if t.Logf("%d of %d alike sites are told of a difference", falseAlarms, 4*seeds); falseAlarms > 1 {
		t.Error("that is too many")
	}
}
