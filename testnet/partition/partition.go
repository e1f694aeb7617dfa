// Package partition divides one data set among simulated sites, patient by patient: IID, or with
// label skew, quantity skew or feature shift.
package partition

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"consilium/model/data"
)

// A partitioner gives each patient to one site, with all of their images in every split.
type partitioner struct {
	sites       int
	random      *rand.Rand
	proportions [][]float64
	values      []string       // of the column that names the sites, if one does
	assigned    map[string]int // by patient
}

// Apply gives every image to one site. A class's proportions are the same in training, validation
// and test, as a hospital's own held-out images resemble those it trains on.
// The scanner and marker rules alter src too, so that what is pooled or tested on is what the sites have.
func (r Rule) Apply(src *data.Source, sites int, seed uint64) ([]*data.Source, error) {
	if patients := src.Train.Patients(); sites < 1 || sites > patients {
		return nil, fmt.Errorf("%d training images of %d patients cannot be dealt to %d sites without leaving a site with no images; use fewer sites or more images",
			src.Train.Len(), patients, sites)
	}
	p := partitioner{sites: sites, random: rand.New(rand.NewPCG(seed, 0x73706c6974)), assigned: map[string]int{}}
	p.proportions = r.proportions(len(src.Train.Classes()), sites, p.random)
	if r.Column != "" {
		p.values = SiteValues(src.All)
	}
	var parts [3][]*data.Set
	for part, set := range []**data.Set{&src.Train, &src.Validation, &src.Test} {
		siteOf := p.assign(*set)
		if r.kind == "scanner" {
			*set = (*set).Altered(func(i int) data.Alteration { return scannerOf(siteOf[i], sites).scan(seed, uint64(3*i+part)) })
		}
		if unmarked := *set; r.kind == "marker" {
			*set = unmarked.Altered(func(i int) data.Alteration {
				if siteOf[i] == sites-1 || unmarked.Label(i) < len(unmarked.Classes())-1 {
					return nil
				}
				return mark
			})
		}
		indices := make([][]int, sites)
		for i, site := range siteOf {
			indices[site] = append(indices[site], i)
		}
		for _, own := range indices {
			parts[part] = append(parts[part], (*set).Subset(own))
		}
	}
	shares := make([]*data.Source, sites)
	for site := range shares {
		shares[site] = &data.Source{Train: parts[0][site], Validation: parts[1][site], Test: parts[2][site]}
		switch empty := parts[0][site].Len() == 0; {
		case empty && p.values != nil:
			return nil, fmt.Errorf("the split %s leaves %q with no images to train on; give it more patients, or merge it with another", r.text, p.values[site])
		case empty:
			return nil, fmt.Errorf("the split %s leaves site %d of %d with no images to train on; use fewer sites, a larger alpha or another seed", r.text, site+1, sites)
		}
	}
	return shares, nil
}

// SiteValues lists the values of the column that names the sites, in the order of the sites.
func SiteValues(set *data.Set) (values []string) {
	for i := range set.Len() {
		values = append(values, set.Site(i))
	}
	slices.Sort(values)
	return slices.Compact(values)
}

// assign returns the site of each image.
func (p *partitioner) assign(set *data.Set) []int {
	siteOf, held := make([]int, set.Len()), make([]int, p.sites)
	for class, patients := range p.shuffle(set) {
		total, before := len(slices.Concat(patients...)), 0
		for _, images := range patients {
			id := set.Patient(images[0])
			site, known := p.assigned[id]
			switch {
			case known:
			case p.values != nil:
				site, _ = slices.BinarySearch(p.values, set.Site(images[0]))
			case p.proportions == nil:
				site = slices.Index(held, slices.Min(held))
			default:
				site = siteAt(p.proportions[class], before+len(images)/2, total)
			}
			if id != "" {
				p.assigned[id] = site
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
func (p *partitioner) shuffle(set *data.Set) [][][]int {
	patients := set.Units()
	byClass := make([][][]int, len(set.Classes()))
	for _, at := range p.random.Perm(len(patients)) {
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
