package textmetrics

import (
	"math"
	"slices"

	"github.com/kljensen/snowball/english"
)

const (
	// orders is the length of BLEU's longest n-gram.
	orders = 4
	// unit stands for a score of 1 where scores are summed as integers.
	unit = 1 << 20
)

// sharedGrams counts the draft's n-grams, and those that the reference has too, each at most as often.
func sharedGrams(draft, reference []string, n int) (shared, drafted int64) {
	gramAt := func(text []string, i int) (gram [orders]string) {
		copy(gram[:n], text[i:])
		return gram
	}
	unused := make(map[[orders]string]int, len(reference))
	for i := range len(reference) - n + 1 {
		unused[gramAt(reference, i)]++
	}
	for i := range len(draft) - n + 1 {
		drafted++
		if gram := gramAt(draft, i); unused[gram] > 0 {
			unused[gram]--
			shared++
		}
	}
	return shared, drafted
}

// bleu gives BLEU-1 to 4 from the n-gram precisions and the lengths in words.
func bleu(precisions [orders]float64, draftWords, referenceWords float64) (scores [orders]float64) {
	if draftWords <= 0 {
		return scores
	}
	brevity := math.Exp(min(0, 1-referenceWords/draftWords))
	product := 1.0
	for i, precision := range precisions {
		product *= precision
		scores[i] = brevity * math.Pow(product, 1/float64(i+1))
	}
	return scores
}

// smoothedBLEU is one draft's BLEU-4. It adds one to both counts of every n-gram longer than a
// word, or a draft with no 4-gram right would score zero however near it came.
func smoothedBLEU(draft, reference []string) float64 {
	var precisions [orders]float64
	for i := range precisions {
		shared, drafted := sharedGrams(draft, reference, i+1)
		extra := int64(min(i, 1))
		precisions[i] = share(float64(shared+extra), float64(max(1, drafted)+extra))
	}
	return bleu(precisions, float64(len(draft)), float64(len(reference)))[orders-1]
}

// rougeL is the F-measure of the longest common subsequence, in units. The reference is not empty.
func rougeL(draft, reference []string) int64 {
	longest := make([]int64, len(reference)+1)
	for _, word := range draft {
		var diagonal int64
		for j, other := range reference {
			above := longest[j+1]
			if word == other {
				longest[j+1] = diagonal + 1
			} else {
				longest[j+1] = max(above, longest[j])
			}
			diagonal = above
		}
	}
	// pycocoevalcap's β is 1.2, and β² = 36/25 keeps the measure in integers.
	const precisionWeight, recallWeight = 25, 36
	return unit * (precisionWeight + recallWeight) * longest[len(reference)] /
		int64(precisionWeight*len(draft)+recallWeight*len(reference))
}

// meteor aligns equal words and then equal stems, and has nltk's parameters.
func meteor(draft, reference []string) float64 {
	const alpha, beta, gamma = 0.9, 3, 0.5
	partners := slices.Repeat([]int{unaligned}, len(draft))
	align(partners, draft, reference, func(word string) string { return word })
	align(partners, draft, reference, func(word string) string { return english.Stem(word, true) })
	var matches, chunks float64
	for i, partner := range partners {
		if partner == unaligned {
			continue
		}
		matches++
		if i == 0 || partners[i-1] == unaligned || partners[i-1] != partner-1 {
			chunks++
		}
	}
	mean := share(matches, alpha*float64(len(reference))+(1-alpha)*float64(len(draft)))
	return mean * (1 - gamma*math.Pow(share(chunks, matches), beta))
}

const unaligned = -1

// align gives each unaligned word of the draft, last first, the last free word of the reference
// that has the same form.
func align(partners []int, draft, reference []string, form func(string) string) {
	taken := make([]bool, len(reference))
	for _, j := range partners {
		if j != unaligned {
			taken[j] = true
		}
	}
	free := map[string][]int{}
	for j, word := range reference {
		if !taken[j] {
			key := form(word)
			free[key] = append(free[key], j)
		}
	}
	for i, word := range slices.Backward(draft) {
		if partners[i] != unaligned {
			continue
		}
		key := form(word)
		if last := len(free[key]) - 1; last >= 0 {
			partners[i], free[key] = free[key][last], free[key][:last]
		}
	}
}

// share is part over whole. It stays within 0 to 1 even for sums that a member made up.
func share(part, whole float64) float64 {
	if part <= 0 || whole <= 0 {
		return 0
	}
	return min(1, float64(part/whole))
}
