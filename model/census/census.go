// Package census finds what a consortium holds from five secure sums: its classes, how many patients and images
// each has, and what the images look like. No sum says which site holds what.
//
// Each Step has a half that a site runs on its own holdings, and a half that everyone runs on the sum.
// The second uses only integers, and takes any sum, since a member may lie.
package census

import (
	"math/rand/v2"
	"slices"

	"github.com/fxamacker/cbor/v2"

	"consilium/model/data"
)

const (
	// LeastPatients is the fewest of a class that is named or counted.
	LeastPatients = 10
	maxClasses    = 256
	// otherClass stands for all the classes that are not named.
	otherClass = maxClasses
	// A sum that may not be exact leaves out one patient in so many.
	leftOutOneIn = 5
)

// Findings are what the steps have derived so far. Their encoding is a stored format.
type Findings struct {
	// Shared and Confirmed list the buckets of the classes that several sites hold.
	Confirmed []int `cbor:"8,keyasint,omitempty"`
	Shared    []int `cbor:"1,keyasint,omitempty"`
	// Classes are the names that came out of the sum, besides the charter's.
	Classes []string `cbor:"2,keyasint,omitempty"`
	// Rare lists the classes that have some patients, but too few. Their images are in no count.
	Rare []int `cbor:"3,keyasint,omitempty"`
	// Common lists those with enough. Only they are counted, since a sample or an absence can hide a rare one from the screen.
	Common []int `cbor:"9,keyasint,omitempty"`
	// Screened says that Rare and Common are known.
	Screened bool `cbor:"4,keyasint,omitempty"`
	// Tally is the last sum, Sites are those behind it, and Sampled says that it is not exact.
	Tally   []int64  `cbor:"5,keyasint,omitempty"`
	Sites   []string `cbor:"6,keyasint,omitempty"`
	Sampled bool     `cbor:"7,keyasint,omitempty"`
}

var encoding, _ = cbor.CoreDetEncOptions().EncMode() // the options are constant and valid

// Encode gives the findings' one encoding.
func (f *Findings) Encode() []byte {
	encoded, _ := encoding.Marshal(f) // a fixed type cannot fail
	return encoded
}

// Decode reverses Encode. No bytes are no findings yet.
func Decode(encoded []byte) *Findings {
	f := new(Findings)
	_ = cbor.Unmarshal(encoded, f) // a quorum has attested what a step encoded
	return f
}

// A Census is the steps under one charter.
type Census struct {
	// Given are the charter's classes, which are counted whether or not a sum would name them.
	Given []string
}

// A Step is one sum.
type Step struct {
	Name  string
	Lanes int

	summarise func(f *Findings, h Holdings) []int64
	derive    func(f *Findings, sum Sum)
}

// A Sum is a step's lanes, added up over some sites.
type Sum struct {
	Lanes []int64
	Sites []string
	Exact bool
}

// Steps lists the sums, in order. A site keeps its own part of the last, for Report.
func (c Census) Steps() []Step {
	return []Step{
		{"shared classes", 2 * buckets, markFirst, func(f *Findings, sum Sum) { f.Shared = sharedBuckets(sum, 1) }},
		{"confirmed classes", 2 * buckets, markConfirming, func(f *Findings, sum Sum) { f.Confirmed = sharedBuckets(sum, confirmations) }},
		{"class names", tableLanes, spellClasses, c.readClasses},
		{"rare classes", maxClasses + 1, c.countUpToLeast, findRare},
		{"census", len(new(tally).lanes()), c.count, func(f *Findings, sum Sum) { f.Tally, f.Sites, f.Sampled = sum.Lanes, sum.Sites, !sum.Exact }},
	}
}

// Summarise is a site's part of the sum. With a source of secrets it is of a sample of the patients, and so cancels against no other.
func (s Step) Summarise(f *Findings, h Holdings, secret *rand.Rand) []int64 {
	if secret != nil {
		h.patients = slices.DeleteFunc(slices.Clone(h.patients), func([]picture) bool { return secret.IntN(leftOutOneIn) == 0 })
	}
	return s.summarise(f, h)
}

// Derive adds to the findings what the sites' sum says.
func (s Step) Derive(f *Findings, sum Sum) { s.derive(f, sum) }

// classes lists all that the census counts by name.
func (c Census) classes(f *Findings) []string { return slices.Concat(c.Given, f.Classes) }

// places gives the place of each of a site's classes among the census's.
func (c Census) places(f *Findings, h Holdings) []int {
	named, places := c.classes(f), make([]int, len(h.classes))
	for i, class := range h.classes {
		if places[i] = findClass(named, class); places[i] < 0 {
			places[i] = otherClass
		}
	}
	return places
}

func findClass(classes []string, name string) int {
	if exact := slices.Index(classes, name); exact >= 0 {
		return exact
	}
	key := data.ClassKey(name)
	return slices.IndexFunc(classes, func(class string) bool { return data.ClassKey(class) == key })
}

// countUpToLeast tells no more than whether each class has enough patients.
func (c Census) countUpToLeast(f *Findings, h Holdings) []int64 {
	lanes := h.patientsBy(c.places(f, h), maxClasses+1)
	for i := range lanes {
		lanes[i] = min(lanes[i], LeastPatients)
	}
	return lanes
}

func findRare(f *Findings, sum Sum) {
	f.Rare, f.Common, f.Screened = nil, nil, true
	for class, patients := range sum.Lanes {
		if patients >= LeastPatients {
			f.Common = append(f.Common, class)
		} else if patients > 0 {
			f.Rare = append(f.Rare, class)
		}
	}
}
