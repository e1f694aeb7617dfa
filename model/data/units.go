package data

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
)

// Unidentified counts the images that have no patient id. A block or a file of several frames only guesses at a patient.
func (s *Source) Unidentified() (count int) {
	for _, sample := range slices.Concat(s.Train.samples, s.Validation.samples, s.Test.samples) {
		if sample.patient == "" || strings.Contains(sample.patient, "\n") {
			count++
		}
	}
	return count
}

// ByImage returns the three splits with each image a unit of its own. It shares the pixels, and is not to be closed.
func (s *Source) ByImage() *Source {
	apart := func(set *Set) *Set {
		copied := *set
		copied.samples = slices.Clone(set.samples)
		for i := range copied.samples {
			copied.samples[i].patient = ""
		}
		return &copied
	}
	return &Source{Train: apart(s.Train), Validation: apart(s.Validation), Test: apart(s.Test)}
}

// Fingerprint changes with any image, label or report of the set, and not with the names or the order of its files.
func (s *Set) Fingerprint() [32]byte {
	var cases []string
	for _, sample := range s.samples {
		cases = append(cases, fmt.Sprintf("%x %d %q", sample.frame.Digest, sample.label, sample.report))
	}
	slices.Sort(cases)
	return sha256.Sum256([]byte(strings.Join(cases, "\n")))
}
