package data

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math"
	"strings"

	"github.com/dustin/go-humanize/english"
)

// The shares of patients that each held-out side may get.
const DefaultShare, MinShare, MaxShare = 0.1, 0.01, 0.45

// part is a split. Of two, the lower has had more say in a model.
type part int

const (
	unnamed part = iota
	train
	validation
	test
)

func (p part) String() string { return [...]string{"unnamed", "training", "validation", "test"}[p] }

// lower ignores a part that is unnamed.
func lower(a, b part) part { return min(cmp.Or(a, b), cmp.Or(b, a)) }

// splitNamed returns the split that a folder or a cell names, if any.
func splitNamed(name string) part {
	switch strings.ToLower(name) {
	case "train", "training":
		return train
	case "val", "valid", "validate", "validation", "dev":
		return validation
	case "test", "testing":
		return test
	}
	return unnamed
}

// Shares are those of the patients that are held out, where the data names no such split. Zero is DefaultShare.
type Shares struct {
	Validation float64 `json:"validation"`
	Test       float64 `json:"test"`
}

func (s Shares) of(side part) float64 {
	if side == validation {
		return cmp.Or(s.Validation, DefaultShare)
	}
	return cmp.Or(s.Test, DefaultShare)
}

// A Rule splits by a hash of each patient's id, so that new images move no one. An image with no patient goes by its pixels.
type Rule struct {
	Seed uint64 `json:"seed,string"`
	Shares
	// Window is the one with which those pixels were read.
	Window string `json:"window"`
}

// HeldOut is what decides the splits, besides the data and Options.Seed.
type HeldOut struct {
	Shares
	// Record, if not nil, is what the site remembers of this study. A patient on it keeps their side.
	Record *Record
	// Earlier are the studies that made the starting model. Their patients keep their sides too.
	Earlier []Earlier
	// Stratify has patients who are on no record make up each class's shares. It needs a whole Record.
	Stratify bool
}

// unit names the patient of an image, or else its pixels.
func (s sample) unit() string {
	if s.patient == "" {
		return s.pixels()
	}
	return "patient " + s.patient
}

func (s sample) pixels() string { return "pixels " + string(s.frame.Digest[:]) }

const places = 1_000_000

// place is where the hash puts a patient on a line, whose start is for testing and whose end for validation.
// So a larger share holds out the same patients and more.
func (r Rule) place(s sample) int {
	digest := sha256.Sum256(append(binary.LittleEndian.AppendUint64(nil, r.Seed), s.unit()...))
	hash := binary.LittleEndian.Uint64(digest[:])
	// The last digit comes first, as it alone decided in the first release: 1 for testing, and 0 for validation.
	return int((hash%10+9)%10*(places/10) + hash/10%(places/10))
}

// parts honours the splits that the data names, and carves each one that it does not from the training patients.
func (r Rule) parts(samples []sample) (parts []part, named map[part]bool) {
	named = map[part]bool{}
	heldOut := map[string]part{}
	for _, s := range samples {
		if named[s.named] = true; s.named > train && s.patient != "" {
			heldOut[s.patient] = s.named
		}
	}
	parts = make([]part, len(samples))
	for i, s := range samples {
		switch place := float64(r.place(s)); {
		case s.named > train:
			parts[i] = s.named
		case s.named == unnamed && heldOut[s.patient] != unnamed:
			parts[i] = heldOut[s.patient]
		case !named[validation] && place >= places-math.Round(places*r.of(validation)):
			parts[i] = validation
		case !named[test] && place < math.Round(places*r.of(test)):
			parts[i] = test
		default:
			parts[i] = train
		}
	}
	return parts, named
}

// A split gives each image of a set its side.
type split struct {
	all   *Set
	units [][]int
	rule  Rule
	parts []part
	named map[part]bool
	// earlier is the most that an earlier study made of each unit.
	earlier []part
}

func newSplit(all *Set, o Options) split {
	s := split{all: all, units: all.Units(), rule: Rule{Seed: o.Seed, Shares: o.HeldOut.Shares}}
	s.parts, s.named = s.rule.parts(all.samples)
	s.earlier = usedBy(all, s.units, o.Window, o.HeldOut.Earlier)
	var fresh []int
	for u, unit := range s.units {
		known := lower(s.earlier[u], o.HeldOut.Record.side(all.samples, unit))
		if known == unnamed {
			fresh = append(fresh, u)
			continue
		}
		if s.named[known] { // and the data does not name this patient for it
			known = train
		}
		for _, i := range unit {
			if s.parts[i] == train || !s.named[s.parts[i]] {
				s.parts[i] = known
			}
		}
	}
	if r := o.HeldOut.Record; o.HeldOut.Stratify && r != nil && r.Whole {
		s.stratify(fresh)
	}
	return s
}

// leaveOutUsed takes out of a held-out side the images that have had more say in the model, whatever the data calls them.
func (s split) leaveOutUsed(record *Record) (left []Skipped) {
	for u, unit := range s.units {
		for _, i := range unit {
			if s.parts[i] <= train {
				continue
			}
			if used := lower(s.earlier[u], record.usedBefore(s.all.samples[i], s.parts[i])); used != unnamed && used < s.parts[i] {
				left = append(left, Skipped{s.all.Name(i), fmt.Sprintf("left out of the %v images, as it or its patient has been among this model's %v images", s.parts[i], used)})
				s.parts[i] = unnamed
			}
		}
	}
	return left
}

// shortfalls warn where what has been used leaves a side less than half its share.
func (s split) shortfalls(h HeldOut) (warnings []string) {
	if len(h.Earlier) == 0 && (h.Record == nil || len(h.Record.Used) == 0) {
		return nil
	}
	for _, side := range []part{validation, test} {
		count := 0
		for _, unit := range s.units {
			if s.parts[unit[0]] == side {
				count++
			}
		}
		if share := h.of(side); !s.named[side] && count < int(share*float64(len(s.units))/2) {
			warnings = append(warnings, fmt.Sprintf("The %v side has %s of %d, far from its share of %g. "+
				"No one who may have trained this model, or the one that it starts from, can be held out; add new patients.",
				side, english.Plural(count, "patient", ""), len(s.units), share))
		}
	}
	return warnings
}
