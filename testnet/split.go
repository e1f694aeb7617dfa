package testnet

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat/distuv"

	"consilium/model/data"
)

const (
	minAlpha = 1e-3
	maxAlpha = 1e6
)

// A split is a rule for dealing one data set out to sites. The zero value is iid.
type split struct {
	// alpha is the concentration of the Dirichlet distribution from which each class draws its
	// sites' proportions: the smaller, the more the sites differ. Zero means equal proportions.
	alpha float64
}

// A share is one site's images.
type share struct{ train, validation, test *data.Set }

func parseSplit(text string) (split, error) {
	if text == "iid" {
		return split{}, nil
	}
	kind, argument, _ := strings.Cut(text, ":")
	if kind != "dirichlet" {
		return split{}, fmt.Errorf("there is no split %q; choose iid or dirichlet:ALPHA", text)
	}
	alpha, err := strconv.ParseFloat(argument, 64)
	if err != nil || !(alpha >= minAlpha && alpha <= maxAlpha) {
		return split{}, fmt.Errorf("the split %q needs an ALPHA from %g to %.0f; write, say, dirichlet:0.5", text, minAlpha, maxAlpha)
	}
	return split{alpha: alpha}, nil
}

func (s split) String() string {
	if s.alpha == 0 {
		return "iid"
	}
	return fmt.Sprintf("dirichlet:%g", s.alpha)
}

// deal gives every image to one site. A class's proportions are the same in training, validation
// and test, as a hospital's own held-out images resemble those it trains on.
func (s split) deal(src *data.Source, sites int, seed uint64) ([]share, error) {
	if sites < 1 || sites > src.Train.Len() {
		return nil, fmt.Errorf("%d training images cannot be dealt to %d sites without leaving a site with no images; use fewer sites or more images",
			src.Train.Len(), sites)
	}
	random := rand.New(rand.NewPCG(seed, 0x73706c6974))
	var proportions [][]float64 // [class][site], or nil for iid
	if s.alpha > 0 {
		for range src.Train.Classes() {
			proportions = append(proportions, dirichlet(s.alpha, sites, random))
		}
	}
	train := dealSet(src.Train, sites, proportions, random)
	validation := dealSet(src.Validation, sites, proportions, random)
	test := dealSet(src.Test, sites, proportions, random)
	shares := make([]share, sites)
	for site := range shares {
		if train[site].Len() == 0 {
			return nil, fmt.Errorf("the split %s leaves site %d of %d with no images to train on; use fewer sites, a larger alpha or another seed",
				s, site+1, sites)
		}
		shares[site] = share{train[site], validation[site], test[site]}
	}
	return shares, nil
}

func dealSet(set *data.Set, sites int, proportions [][]float64, random *rand.Rand) []*data.Set {
	byClass := make([][]int, len(set.Classes()))
	for _, i := range random.Perm(set.Len()) {
		byClass[set.Label(i)] = append(byClass[set.Label(i)], i)
	}
	hands := make([][]int, sites)
	if proportions == nil {
		for turn, i := range slices.Concat(byClass...) {
			hands[turn%sites] = append(hands[turn%sites], i)
		}
	}
	for class, shares := range proportions {
		images := byClass[class]
		from, cumulative := 0, 0.0
		for site, proportion := range shares {
			cumulative += proportion
			to := int(math.Round(cumulative * float64(len(images))))
			hands[site] = append(hands[site], images[from:to]...)
			from = to
		}
	}
	sets := make([]*data.Set, sites)
	for site, hand := range hands {
		slices.Sort(hand)
		sets[site] = set.Subset(hand)
	}
	return sets
}

// dirichlet draws proportions that add up to 1. It works in logarithms, as for a small alpha every
// gamma draw can underflow to zero.
func dirichlet(alpha float64, count int, random *rand.Rand) []float64 {
	gamma := distuv.Gamma{Alpha: alpha + 1, Beta: 1, Src: random}
	draws := make([]float64, count)
	for i := range draws {
		// Gamma(α) is distributed as Gamma(α+1) × U^(1/α).
		draws[i] = math.Log(gamma.Rand()) - random.ExpFloat64()/alpha
	}
	total := floats.LogSumExp(draws)
	for i, draw := range draws {
		draws[i] = math.Exp(draw - total)
	}
	return draws
}
