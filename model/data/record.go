package data

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math/bits"
	"slices"
)

// A Record is what a site remembers of its patients in one study. It holds keyed hashes of ids and of pixels,
// so it names no one, and knows a patient again under another path, file name or id.
type Record struct {
	// Secret keys the hashes.
	Secret []byte `cbor:"-"`
	// Whole says that the study has used no one here who is not on the record. Otherwise its Rule speaks for the rest.
	Whole bool `cbor:"1,keyasint,omitempty"`
	// Placed has the sides that each patient was given, and Used those on which a patient or an image was put to work.
	Placed map[uint64]sideSet `cbor:"2,keyasint,omitempty"`
	Used   map[uint64]sideSet `cbor:"3,keyasint,omitempty"`
}

// sideSet has a bit for each part.
type sideSet uint8

func (s sideSet) lowest() part { return part(bits.TrailingZeros8(uint8(s)) % 8) }

func (r *Record) mark(name string) uint64 {
	mac := hmac.New(sha256.New, r.Secret)
	mac.Write([]byte(name))
	return binary.LittleEndian.Uint64(mac.Sum(nil))
}

// Place notes the side of each patient, and reports whether any is new.
func (r *Record) Place(s *Source) bool {
	return r.note(&r.Placed, s, sample.unit)
}

// Use notes that the study has worked on the source, and reports whether any of that is new.
func (r *Record) Use(s *Source) bool {
	placed, images := r.Place(s), r.note(&r.Used, s, sample.pixels)
	patients := r.note(&r.Used, s, func(s sample) string {
		if s.identified() {
			return s.unit()
		}
		return s.pixels()
	})
	return placed || images || patients
}

func (r *Record) note(marks *map[uint64]sideSet, s *Source, name func(sample) string) (changed bool) {
	if *marks == nil {
		*marks = map[uint64]sideSet{}
	}
	for side, set := range map[part]*Set{train: s.Train, validation: s.Validation, test: s.Test} {
		for _, sample := range set.samples {
			if mark := r.mark(name(sample)); (*marks)[mark]&(1<<side) == 0 {
				(*marks)[mark], changed = (*marks)[mark]|1<<side, true
			}
		}
	}
	return changed
}

// MayShare reports whether two studies may have a patient in common. One with no record, as a trainer's, may.
func (r *Record) MayShare(other *Record) bool {
	if r == nil || other == nil || len(r.Placed) == 0 || len(other.Placed) == 0 {
		return true
	}
	meet := func(a, b map[uint64]sideSet) bool {
		for mark := range a {
			if b[mark] != 0 {
				return true
			}
		}
		return false
	}
	return meet(r.Placed, other.Placed) || meet(r.Used, other.Used)
}

// side is where the study has a patient, if anywhere. A known id settles it, since a copy of another's image moves no one.
func (r *Record) side(samples []sample, unit []int) part {
	if r == nil {
		return unnamed
	}
	placed := r.Placed[r.mark(samples[unit[0]].unit())].lowest()
	if placed != unnamed && samples[unit[0]].identified() {
		return placed
	}
	return lower(placed, r.used(samples, unit))
}

// used is the most that the study has made of a patient, or of any of their images.
func (r *Record) used(samples []sample, unit []int) part {
	if r == nil || len(r.Used) == 0 {
		return unnamed
	}
	sides := r.Used[r.mark(samples[unit[0]].unit())]
	for _, i := range unit {
		sides |= r.Used[r.mark(samples[i].pixels())]
	}
	return sides.lowest()
}

func (r *Record) onlyTested() bool {
	if r == nil {
		return false
	}
	for _, sides := range r.Used {
		if sides.lowest() != test {
			return false
		}
	}
	return true
}

// usedBefore is used for an image that is new to a side. One that the data itself has had there all along stays.
func (r *Record) usedBefore(s sample, side part) part {
	if r == nil || r.Used[r.mark(s.pixels())]&(1<<side) != 0 {
		return unnamed
	}
	return r.used([]sample{s}, []int{0})
}

// Earlier is a study that made a model. Its Record is nil where the site has none.
type Earlier struct {
	Rule
	Record *Record
}

// usedBy is the most that any of the studies has made, or may have made, of each unit.
func usedBy(all *Set, units [][]int, window string, studies []Earlier) []part {
	used := make([]part, len(units))
	for _, e := range studies {
		byRule, _ := e.parts(all.samples)
		otherWindow := cmp.Or(e.Window, DefaultWindow) != cmp.Or(window, DefaultWindow)
		onlyTested := e.Record.onlyTested()
		for u, unit := range units {
			side := e.Record.used(all.samples, unit)
			if side == test && onlyTested { // as an external site, whose patients are free to train later
				continue
			}
			if side == unnamed && (e.Record == nil || !e.Record.Whole) {
				for _, i := range unit {
					side = lower(side, byRule[i])
				}
			}
			// Another window gives a deep image other pixels, and nothing else would know it.
			if s := all.samples[unit[0]]; otherWindow && !s.identified() && s.named <= train && s.frame.traits != nil && s.frame.traits.Bits > 8 {
				side = train
			}
			used[u] = lower(used[u], side)
		}
	}
	return used
}

// Unseen returns the source without what the studies have used: in Test and All no patient who trained or validated,
// and in Validation none who trained. It shares the pixels, and is not to be closed.
func (s *Source) Unseen(studies []Earlier) *Source {
	units, used := s.All.Units(), map[*frame]part{}
	for u, side := range usedBy(s.All, units, s.window, studies) {
		for _, i := range units[u] {
			used[s.All.samples[i].frame] = side
		}
	}
	fitFor := func(side part, set *Set) *Set {
		kept := *set
		kept.samples = slices.DeleteFunc(slices.Clone(set.samples), func(s sample) bool { return lower(used[s.frame], side) < side })
		return &kept
	}
	unseen := *s
	unseen.Validation, unseen.Test, unseen.All = fitFor(validation, s.Validation), fitFor(test, s.Test), fitFor(test, s.All)
	unseen.Warnings, unseen.cache = slices.Clone(s.Warnings), nil
	return &unseen
}

// KeepApart makes Validation and Test those of Unseen, and says how many patients that has cost.
func (s *Source) KeepApart(studies []Earlier) (notes []string) {
	if len(studies) == 0 {
		return nil
	}
	unseen := s.Unseen(studies)
	validating, testing := s.Validation.Patients()-unseen.Validation.Patients(), s.Test.Patients()-unseen.Test.Patients()
	if s.Validation, s.Test = unseen.Validation, unseen.Test; validating+testing == 0 {
		return nil
	}
	return []string{fmt.Sprintf("Left out, as another study may have used them for this model: %d of the validation patients and %d of the test patients.", validating, testing)}
}

// TrainedNoOne reports whether the record shows that its study has trained on no patient here.
func (r *Record) TrainedNoOne() bool {
	if r == nil || !r.Whole && len(r.Used) == 0 {
		return false
	}
	for _, sides := range r.Used {
		if sides.lowest() == train {
			return false
		}
	}
	return true
}
