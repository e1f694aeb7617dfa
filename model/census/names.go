package census

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"maps"
	"regexp"
	"slices"
	"strings"

	"consilium/model/data"
)

// A folder's name may be a rare diagnosis or, where folders are misread as classes, a patient's id.
// So the sites first learn which names they have in common, from hashes too short to spell one. Only the names
// that seem shared are then confirmed, by hashes long enough to rule out chance.

const (
	buckets       = 1 << 13
	confirmations = 4
	// mostNumbered names that differ only in a number may be grades. More are patients.
	mostNumbered = 20
)

var (
	number     = regexp.MustCompile(`\p{Nd}+`)
	longNumber = regexp.MustCompile(`\p{Nd}{3}`)
)

// bucketsOf gives a name's first bucket, and those that confirm it.
func bucketsOf(class string) (first int, confirming []int) {
	hash := sha256.Sum256([]byte("consilium census bucket 1" + data.ClassKey(class)))
	bucket := func(i int) int { return int(binary.BigEndian.Uint32(hash[4*i:]) % buckets) }
	for i := range confirmations {
		confirming = append(confirming, bucket(1+i))
	}
	return bucket(0), confirming
}

func (f *Findings) seemsShared(class string) bool {
	first, _ := bucketsOf(class)
	return slices.Contains(f.Shared, first)
}

func (f *Findings) isShared(class string) bool {
	_, confirming := bucketsOf(class)
	return f.seemsShared(class) && !slices.ContainsFunc(confirming, func(bucket int) bool { return !slices.Contains(f.Confirmed, bucket) })
}

// nameable gives the patients of each of a site's classes, and zero for a name that looks like an id or does not fit the table.
func (h Holdings) nameable() []int64 {
	stem := func(class string) string { return number.ReplaceAllString(data.ClassKey(class), "0") }
	alike := map[string]int{}
	for _, class := range h.classes {
		alike[stem(class)]++
	}
	patients := h.patientsByClass()
	for i, class := range h.classes {
		if longNumber.MatchString(class) || alike[stem(class)] > mostNumbered || len(class) > longestName {
			patients[i] = 0
		}
	}
	return patients
}

// mark counts the site once in the buckets of each of its classes, and their patients as far as LeastPatients.
func (h Holdings) mark(bucketsOf func(class string) []int) []int64 {
	lanes := make([]int64, 2*buckets)
	for class, patients := range h.nameable() {
		for _, bucket := range bucketsOf(h.classes[class]) {
			if patients > 0 {
				lanes[bucket], lanes[buckets+bucket] = 1, max(lanes[buckets+bucket], min(patients, LeastPatients))
			}
		}
	}
	return lanes
}

func markFirst(_ *Findings, h Holdings) []int64 {
	return h.mark(func(class string) []int { first, _ := bucketsOf(class); return []int{first} })
}

func markConfirming(f *Findings, h Holdings) []int64 {
	return h.mark(func(class string) (confirming []int) {
		if f.seemsShared(class) {
			_, confirming = bucketsOf(class)
		}
		return confirming
	})
}

// sharedBuckets gives none if there are more than the most classes could fill: the names are then patients', or a member lies.
func sharedBuckets(sum Sum, perClass int) (shared []int) {
	for bucket := range buckets {
		if sum.Lanes[bucket] > 1 && sum.Lanes[buckets+bucket] >= LeastPatients {
			shared = append(shared, bucket)
		}
	}
	if len(shared) > perClass*maxClasses {
		return nil
	}
	return shared
}

// spellClasses names the site's shared classes. It names its other large ones too, unless they outnumber
// the shared: a site whose folders are patients has little in common with the rest.
func spellClasses(f *Findings, h Holdings) []int64 {
	var shared, own []string
	for class, patients := range h.nameable() {
		if name := h.classes[class]; patients > 0 && f.isShared(name) {
			shared = append(shared, name)
		} else if patients >= LeastPatients {
			own = append(own, name)
		}
	}
	if len(own) > len(shared) {
		own = nil
	}
	t := make(table, tableLanes)
	for _, name := range slices.Concat(shared, own) {
		t.add(name, 1)
	}
	return t
}

// readClasses gives each class its commonest spelling.
func (c Census) readClasses(f *Findings, sum Sum) {
	sites := table(slices.Clone(sum.Lanes)).peel()
	f.Classes = nil
	for _, name := range slices.SortedFunc(maps.Keys(sites), func(a, b string) int { return cmp.Or(cmp.Compare(sites[b], sites[a]), strings.Compare(a, b)) }) {
		if known := c.classes(f); len(known) < maxClasses && findClass(known, name) < 0 {
			f.Classes = append(f.Classes, name)
		}
	}
	slices.Sort(f.Classes) // so that the order tells nothing
}
