package data

import "testing"

func TestAFingerprintFollowsTheGroupingIntoPatientsAndNotTheirNames(t *testing.T) {
	of := func(patients ...string) [32]byte {
		set := new(Set)
		for i, patient := range patients {
			set.samples = append(set.samples, sample{frame: new(frame), label: i, patient: patient})
		}
		return set.Fingerprint()
	}
	if of("a", "a", "b") != of("y", "y", "x") || of("a", "a", "b") == of("a", "b", "b") || of("a", "a", "b") == of("a", "a", "a") {
		t.Error("a corrected id would allow a second exact sum, or a renamed one would forbid it")
	}
}
