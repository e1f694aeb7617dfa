package data

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
	"testing"
)

// cohort has two images for each patient, of whom one in eight has the rare class. The pixels go by the number alone.
func cohort(id string, patients int) (records []record) {
	for n := range patients {
		for i := range 2 {
			pixels := sha256.Sum256(fmt.Append(nil, n, i))
			t := tags{name: fmt.Sprint(n), class: map[bool]string{true: "rare", false: "common"}[n%8 == 0], patient: fmt.Sprint(id, n)}
			records = append(records, record{t, &frame{Digest: digest(pixels[:]), traits: new(traits)}})
		}
	}
	return records
}

func splitOf(records []record, seed uint64, h HeldOut) *Source {
	return must(newSource(records, Options{Size: 8, Seed: seed, HeldOut: h}))
}

func newRecord() *Record { return &Record{Secret: []byte("secret"), Whole: true} }

func shareAName(a, b *Set) bool {
	return slices.ContainsFunc(a.names(), func(name string) bool { return slices.Contains(b.names(), name) })
}

func TestTheDefaultSharesSplitAsTheFirstReleaseDid(t *testing.T) {
	src := splitOf(cohort("p", 500), 7, HeldOut{})
	for bucket, set := range []*Set{src.Validation, src.Test, src.Train} {
		for i := range set.Len() {
			hash := sha256.Sum256(append(binary.LittleEndian.AppendUint64(nil, 7), "patient "+set.Patient(i)...))
			if got := min(2, binary.LittleEndian.Uint64(hash[:])%10); got != uint64(bucket) {
				t.Fatalf("%s has moved", set.Patient(i))
			}
		}
	}
	larger := splitOf(cohort("p", 500), 7, HeldOut{Shares: Shares{Validation: 0.15, Test: 0.3}})
	if v, n := larger.Validation.Patients(), larger.Test.Patients(); v < 55 || v > 95 || n < 120 || n > 180 || shareAName(larger.Train, src.Test) {
		t.Errorf("of 500 patients, %d validate and %d test", v, n)
	}
}

func TestARecordStratifiesAndMovesNoOne(t *testing.T) {
	for seed := range uint64(30) {
		h, before := HeldOut{Record: newRecord(), Stratify: true}, &Source{}
		for _, patients := range []int{5, 40, 160} {
			src, byRule := splitOf(cohort("p", patients), seed, h), splitOf(cohort("p", patients), seed, HeldOut{})
			for _, set := range []*Set{src.Validation, src.Test} {
				if counts := set.Counts(); set.Len() == 0 && byRule.Train.Patients() > 2 || patients == 160 && (counts[0] < 2*14 || counts[1] < 2*2) {
					t.Errorf("seed %d holds out the images %v of %d patients", seed, counts, patients)
				}
			}
			if shareAName(src.Train, byRule.Test) || shareAName(src.Train, byRule.Validation) {
				t.Errorf("seed %d trains on a patient whom its rule holds out", seed)
			}
			for i, old := range []*Set{before.Train, before.Validation, before.Test} {
				now := []*Set{src.Train, src.Validation, src.Test}[i].names()
				if old != nil && slices.ContainsFunc(old.names(), func(name string) bool { return !slices.Contains(now, name) }) {
					t.Errorf("seed %d moves a patient when there are %d", seed, patients)
				}
			}
			h.Record.Place(src)
			before = src
		}
	}
}

func TestNoOneWhoMadeTheStartingModelIsTestedOn(t *testing.T) {
	kept := newRecord()
	first := splitOf(cohort("p", 100), 0, HeldOut{Record: kept, Stratify: true})
	kept.Use(first)
	named := cohort("p", 140)
	for i := range named {
		named[i].part = []part{train, validation, test}[i/2%3]
	}
	anonymous := cohort("p", 140)
	for i := range anonymous {
		anonymous[i].patient = ""
	}
	for name, c := range map[string]struct {
		records []record
		record  *Record
	}{
		"new patients": {cohort("p", 140), kept}, "other ids": {cohort("q", 140), kept}, "no ids": {anonymous, kept},
		"named splits": {named, kept}, "no record": {cohort("p", 140), nil},
	} {
		for seed := range uint64(20) {
			later := splitOf(c.records, seed, HeldOut{Shares: Shares{Test: 0.3}, Record: newRecord(), Stratify: true, Earlier: []Earlier{{Record: c.record}}})
			if later.Test.Len() == 0 || shareAName(later.Test, first.Train) || shareAName(later.Test, first.Validation) || shareAName(later.Validation, first.Train) {
				t.Fatalf("with %s, seed %d tests on %v", name, seed, later.Test.names())
			}
		}
	}
	unseen := splitOf(cohort("q", 140), 3, HeldOut{}).Unseen([]Earlier{{Record: kept}})
	equal(t, "patients that are unseen", []int{unseen.All.Patients()}, []int{first.Test.Patients() + 40})
}

func TestAStudysOwnTrainingPatientsStayOutOfItsTest(t *testing.T) {
	h := HeldOut{Record: newRecord()}
	first := splitOf(cohort("p", 100), 0, h)
	h.Record.Use(first)
	equal(t, "the test under new ids", splitOf(cohort("q", 100), 0, h).Test.names(), first.Test.names())
	moved := cohort("p", 100)
	for i := range moved[:100] {
		moved[i].part = test
	}
	if src := splitOf(moved, 0, h); shareAName(src.Test, first.Train) || len(src.Skipped) < 60 {
		t.Errorf("it tests on %v", src.Test.names())
	}
}

func TestAMistakeThatWasNeverUsedIsForgotten(t *testing.T) {
	h, anonymous := HeldOut{Record: newRecord()}, cohort("p", 100)
	for i := range anonymous {
		anonymous[i].patient = ""
	}
	h.Record.Place(splitOf(anonymous, 0, h))
	equal(t, "the test", splitOf(cohort("p", 100), 0, h).Test.names(), splitOf(cohort("p", 100), 0, HeldOut{}).Test.names())
}

func TestASiteThatOnlyValidatedCanTrainLater(t *testing.T) {
	external, plain := newRecord(), splitOf(cohort("p", 100), 0, HeldOut{})
	external.Use(splitOf(cohort("p", 100), 0, HeldOut{}).AsTest())
	equal(t, "the training images", splitOf(cohort("p", 100), 0, HeldOut{Earlier: []Earlier{{Record: external}}}).Train.names(), plain.Train.names())
}
