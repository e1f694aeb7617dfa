package textmetrics

import (
	"fmt"
	"math/rand/v2"
)

// ConstantReport is the control that is the same for every image, at every site.
const ConstantReport = "The heart size and mediastinal contours are within normal limits. The lungs are clear. " +
	"There is no focal airspace consolidation. No pleural effusion or pneumothorax. No acute bony abnormality."

// The generators whose drafts are scored.
const (
	model = iota
	constant
	shuffled
	generators
)

// The lanes of one generator.
const (
	sharedGramsLane  = 0 // one for each order
	draftedGramsLane = sharedGramsLane + orders
	rougeLane        = draftedGramsLane + orders
	meteorLane       = rougeLane + 1
	hitsLane         = meteorLane + 1 // findings in both the draft and the reference
	claimsLane       = hitsLane + 1   // findings in the draft
	generatorLanes   = claimsLane + 1
)

// The lanes that follow the generators'. CountLane holds the number of cases.
const (
	CountLane = generators*generatorLanes + iota
	referenceWordsLane
	referenceFindingsLane
	rougeSquaresLane // of the model
	productsLane     // one for each pair of F1 parts
)

// f1Parts counts the numerator and the denominator of each generator's finding F1.
const f1Parts = 2 * generators

// Lanes is the length of a Tally, whatever the terms.
const Lanes = productsLane + f1Parts*(f1Parts+1)/2

// A Tally holds only sums over cases, so the tallies of sites add up lane by lane.
type Tally [Lanes]int64

// Add adds the cases of another tally.
func (t *Tally) Add(other Tally) {
	for i, sum := range other {
		t[i] += sum
	}
}

// A reading is what the scores need of one text.
type reading struct {
	words    []string
	findings findingSet
}

func (t *Terms) reading(text string) reading { return reading{words(text), t.read(text)} }

// Tally scores each draft, and both controls, against the reference of the same index. The seed
// decides the shuffle. A case whose reference has no words is passed over.
func (t *Terms) Tally(drafts, references []string, seed uint64) (Tally, error) {
	if len(drafts) != len(references) {
		return Tally{}, fmt.Errorf("%d drafts for %d references: give one draft for each", len(drafts), len(references))
	}
	var drafted, wanted []reading
	for i, text := range references {
		if reference := t.reading(text); len(reference.words) > 0 {
			drafted, wanted = append(drafted, t.reading(drafts[i])), append(wanted, reference)
		}
	}
	var tally Tally
	normal := t.reading(ConstantReport)
	for i, other := range derangement(len(wanted), seed) {
		tally.Add(tallyCase([generators]reading{model: drafted[i], constant: normal, shuffled: drafted[other]}, wanted[i]))
	}
	return tally, nil
}

// derangement is a random cycle, so it leaves no index in place unless there is only one.
func derangement(n int, seed uint64) []int {
	order := rand.New(rand.NewPCG(seed, 0)).Perm(n)
	next := make([]int, n)
	for i, index := range order {
		next[index] = order[(i+1)%n]
	}
	return next
}

func tallyCase(drafts [generators]reading, reference reading) (t Tally) {
	t[CountLane] = 1
	t[referenceWordsLane] = int64(len(reference.words))
	t[referenceFindingsLane] = reference.findings.size()
	var parts [f1Parts]int64
	for generator, draft := range drafts {
		lanes := t[generator*generatorLanes:]
		for i := range orders {
			lanes[sharedGramsLane+i], lanes[draftedGramsLane+i] = sharedGrams(draft.words, reference.words, i+1)
		}
		lanes[rougeLane] = rougeL(draft.words, reference.words)
		lanes[meteorLane] = int64(unit * meteor(draft.words, reference.words))
		lanes[hitsLane] = (draft.findings & reference.findings).size()
		lanes[claimsLane] = draft.findings.size()
		parts[2*generator], parts[2*generator+1] = 2*lanes[hitsLane], lanes[claimsLane]+t[referenceFindingsLane]
	}
	rouge := t[model*generatorLanes+rougeLane]
	t[rougeSquaresLane] = rouge * rouge / unit
	for i := range parts {
		for j := range i + 1 {
			t[productLane(i, j)] = parts[i] * parts[j]
		}
	}
	return t
}

func productLane(i, j int) int {
	row := max(i, j)
	return productsLane + row*(row+1)/2 + min(i, j)
}
