package report

import (
	"math"
	"strings"
	"unicode"
)

// typicality rates how much of each text's wording the others share, in deviations from the mean of the texts of its kind.
func typicality(texts []string, kinds []int) []float32 {
	phrases, textsWith, meanCount := make([]map[string]bool, len(texts)), map[string]int{}, 0.0
	for i, text := range texts {
		phrases[i] = phrasesOf(text)
		for phrase := range phrases[i] {
			textsWith[phrase]++
		}
		meanCount += float64(len(phrases[i])) / float64(len(texts))
	}
	type moments struct{ count, sum, squares float64 }
	scores, byKind := make([]float64, len(texts)), map[int]moments{}
	for i, kind := range kinds {
		shared := 0
		for phrase := range phrases[i] {
			shared += textsWith[phrase] - 1
		}
		score, k := float64(shared)/max(float64(len(phrases[i])), meanCount, 1), byKind[kind] // a text gains nothing by being short
		scores[i], byKind[kind] = score, moments{k.count + 1, k.sum + score, k.squares + score*score}
	}
	ratings := make([]float32, len(texts))
	for i, kind := range kinds {
		k := byKind[kind]
		mean := k.sum / k.count
		if variance := k.squares/k.count - mean*mean; variance > 1e-9*mean*mean {
			ratings[i] = float32((scores[i] - mean) / math.Sqrt(variance))
		}
	}
	return ratings
}

// phrasesOf lists the runs of two to four words. A full stop is a word.
func phrasesOf(text string) map[string]bool {
	words := strings.FieldsFunc(strings.ReplaceAll(strings.ToLower(text), ".", " . "), func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
	phrases := map[string]bool{}
	for first := range words {
		for end := first + 2; end <= min(first+4, len(words)); end++ {
			phrases[strings.Join(words[first:end], " ")] = true
		}
	}
	return phrases
}
