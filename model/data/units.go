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

// Fingerprint changes with any image, label or report of the set, and with which images share a patient.
// It does not change with the names of its files or patients, or their order.
func (s *Set) Fingerprint() [32]byte {
	return s.fingerprint(func(s sample) string { return fmt.Sprintf("%x %d%s %q", s.frame.Digest, s.label, s.marks, s.report) })
}

// PatientsTag is a Fingerprint of the images alone, whatever a study's classes.
func (s *Set) PatientsTag() [32]byte {
	return s.fingerprint(func(s sample) string { return fmt.Sprintf("%x", s.frame.Digest) })
}

func (s *Set) fingerprint(describe func(sample) string) [32]byte {
	var patients []string
	for _, unit := range s.Units() {
		var cases []string
		for _, i := range unit {
			cases = append(cases, describe(s.samples[i]))
		}
		slices.Sort(cases)
		patients = append(patients, strings.Join(cases, " "))
	}
	slices.Sort(patients)
	return sha256.Sum256([]byte(strings.Join(patients, "\n")))
}
