package data

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
)

// identified is false for a block, or a file of several frames, which only guess at a patient.
func (s sample) identified() bool { return s.patient != "" && !strings.Contains(s.patient, "\n") }

// Unidentified counts the images that have no patient id.
func (s *Source) Unidentified() (count int) {
	for _, sample := range slices.Concat(s.Train.samples, s.Validation.samples, s.Test.samples) {
		if !sample.identified() {
			count++
		}
	}
	return count
}

// InUnits returns the three splits with each image a unit of its own, unless it has a patient id and those count.
// It shares the pixels, and is not to be closed.
func (s *Source) InUnits(byPatient bool) *Source {
	regroup := func(set *Set) *Set {
		copied := *set
		copied.samples = slices.Clone(set.samples)
		for i, sample := range copied.samples {
			if !byPatient || !sample.identified() {
				copied.samples[i].patient = ""
			}
		}
		return &copied
	}
	return &Source{Train: regroup(s.Train), Validation: regroup(s.Validation), Test: regroup(s.Test)}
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
