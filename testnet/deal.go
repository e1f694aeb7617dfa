package testnet

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"consilium/model/data"
)

// A dealer gives each patient to one site, with all of their images in every split.
type dealer struct {
	sites       int
	random      *rand.Rand
	proportions [][]float64
	values      []string       // of the column that names the sites, if one does
	seats       map[string]int // by patient
}

// deal gives every image to one site. A class's proportions are the same in training, validation
// and test, as a hospital's own held-out images resemble those it trains on.
// The scanner and marker splits alter src too, so that what is pooled or tested on is what the sites have.
func (s split) deal(src *data.Source, sites int, seed uint64) ([]*data.Source, error) {
	if patients := src.Train.Patients(); sites < 1 || sites > patients {
		return nil, fmt.Errorf("%d training images of %d patients cannot be dealt to %d sites without leaving a site with no images; use fewer sites or more images",
			src.Train.Len(), patients, sites)
	}
	d := dealer{sites: sites, random: rand.New(rand.NewPCG(seed, 0x73706c6974)), seats: map[string]int{}}
	d.proportions = s.proportions(len(src.Train.Classes()), sites, d.random)
	if s.column != "" {
		d.values = siteValues(src.All)
	}
	var dealt [3][]*data.Set
	for part, set := range []**data.Set{&src.Train, &src.Validation, &src.Test} {
		siteOf := d.seat(*set)
		if s.kind == "scanner" {
			*set = (*set).Altered(func(i int) data.Alteration { return scannerOf(siteOf[i], sites).scan(seed, uint64(3*i+part)) })
		}
		if unmarked := *set; s.kind == "marker" {
			*set = unmarked.Altered(func(i int) data.Alteration {
				if siteOf[i] == sites-1 || unmarked.Label(i) < len(unmarked.Classes())-1 {
					return nil
				}
				return mark
			})
		}
		hands := make([][]int, sites)
		for i, site := range siteOf {
			hands[site] = append(hands[site], i)
		}
		for _, hand := range hands {
			dealt[part] = append(dealt[part], (*set).Subset(hand))
		}
	}
	shares := make([]*data.Source, sites)
	for site := range shares {
		shares[site] = &data.Source{Train: dealt[0][site], Validation: dealt[1][site], Test: dealt[2][site]}
		switch empty := dealt[0][site].Len() == 0; {
		case empty && d.values != nil:
			return nil, fmt.Errorf("the split %s leaves %q with no images to train on; give it more patients, or merge it with another", s.text, d.values[site])
		case empty:
			return nil, fmt.Errorf("the split %s leaves site %d of %d with no images to train on; use fewer sites, a larger alpha or another seed", s.text, site+1, sites)
		}
	}
	return shares, nil
}

func siteValues(set *data.Set) (values []string) {
	for i := range set.Len() {
		values = append(values, set.Site(i))
	}
	slices.Sort(values)
	return slices.Compact(values)
}

// seat returns the site of each image.
func (d *dealer) seat(set *data.Set) []int {
	siteOf, held := make([]int, set.Len()), make([]int, d.sites)
	for class, patients := range d.shuffle(set) {
		total, before := len(slices.Concat(patients...)), 0
		for _, images := range patients {
			id := set.Patient(images[0])
			site, seated := d.seats[id]
			switch {
			case seated:
			case d.values != nil:
				site, _ = slices.BinarySearch(d.values, set.Site(images[0]))
			case d.proportions == nil:
				site = slices.Index(held, slices.Min(held))
			default:
				site = siteAt(d.proportions[class], before+len(images)/2, total)
			}
			if id != "" {
				d.seats[id] = site
			}
			for _, i := range images {
				siteOf[i] = site
			}
			held[site], before = held[site]+len(images), before+len(images)
		}
	}
	return siteOf
}

// shuffle lists each patient's images, under the patient's commonest class. An image with no patient stands alone.
func (d *dealer) shuffle(set *data.Set) [][][]int {
	patients := set.Units()
	byClass := make([][][]int, len(set.Classes()))
	for _, at := range d.random.Perm(len(patients)) {
		counts := set.Subset(patients[at]).Counts()
		class := slices.Index(counts, slices.Max(counts))
		byClass[class] = append(byClass[class], patients[at])
	}
	return byClass
}

// siteAt cuts a row of total images in the given proportions, and says whose part holds the one at place.
func siteAt(proportions []float64, place, total int) int {
	cumulative := 0.0
	for site, proportion := range proportions {
		if cumulative += proportion; place < int(math.Round(cumulative*float64(total))) {
			return site
		}
	}
	return len(proportions) - 1
}
