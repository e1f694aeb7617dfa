package partition

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat/distuv"
)

const (
	minAlpha = 1e-3
	maxAlpha = 1e6
	// clusterShare is how much of a class goes to the sites that specialise in it.
	clusterShare = 0.8
)

// Rules says what Parse accepts.
const Rules = "iid, dirichlet:ALPHA, clustered, quantity:ALPHA, scanner, marker or by:COLUMN"

// A Rule says how to partition a data set.
type Rule struct {
	text, kind string
	// alpha is the concentration of a Dirichlet distribution: the smaller, the more the sites differ.
	alpha float64
	// Column is the manifest column that names each image's site, under by:COLUMN.
	Column string
}

// Parse reads a rule as --split gives it.
func Parse(text string) (Rule, error) {
	kind, argument, _ := strings.Cut(text, ":")
	r := Rule{text: text, kind: kind}
	switch {
	case text == "iid" || text == "clustered" || text == "scanner" || text == "marker":
	case kind == "by" && strings.TrimSpace(argument) != "":
		r.Column = argument
	case kind == "dirichlet" || kind == "quantity":
		var err error
		if r.alpha, err = strconv.ParseFloat(argument, 64); err != nil || !(r.alpha >= minAlpha && r.alpha <= maxAlpha) {
			return r, fmt.Errorf("the split %q needs an ALPHA from %g to %.0f; write, say, %s:0.5", text, minAlpha, maxAlpha, kind)
		}
	default:
		return r, fmt.Errorf("there is no split %q; choose %s", text, Rules)
	}
	return r, nil
}

// IID reports whether every site draws from the same distribution.
func (r Rule) IID() bool { return r.kind == "iid" }

// proportions gives each site's share of each class, as [class][site], or nil where all are equal.
func (r Rule) proportions(classes, sites int, random *rand.Rand) (all [][]float64) {
	switch r.kind {
	case "quantity":
		return slices.Repeat([][]float64{dirichlet(r.alpha, sites, random)}, classes)
	case "dirichlet":
		for range classes {
			all = append(all, dirichlet(r.alpha, sites, random))
		}
	case "clustered":
		for class := range classes {
			all = append(all, cluster(class, min(classes, sites), sites))
		}
	}
	return all
}

// cluster puts classes and sites in groups by turns, and gives a class mostly to the sites of its group.
func cluster(class, groups, sites int) []float64 {
	group := class % groups
	inside := (sites - group + groups - 1) / groups
	shares := make([]float64, sites)
	for site := range shares {
		if shares[site] = (1 - clusterShare) / float64(sites-inside); site%groups == group {
			shares[site] = clusterShare / float64(inside)
		}
	}
	return shares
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
