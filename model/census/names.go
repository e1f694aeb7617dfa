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
// So the sites first learn which names they have in common, from hashes too short to spell one.

const (
	buckets = 1 << 13
	// mostNumbered names that differ only in a number may be grades. More are patients.
	mostNumbered = 20
)

var (
	number     = regexp.MustCompile(`\p{Nd}+`)
	longNumber = regexp.MustCompile(`\p{Nd}{3}`)
)

func bucketOf(class string) int {
	hash := sha256.Sum256([]byte("consilium census bucket 1" + data.ClassKey(class)))
	return int(binary.BigEndian.Uint32(hash[:]) % buckets)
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

// markBuckets counts the site once in the bucket of each of its classes, and their patients as far as LeastPatients.
func markBuckets(_ *Findings, h Holdings) []int64 {
	lanes := make([]int64, 2*buckets)
	for class, patients := range h.nameable() {
		if bucket := bucketOf(h.classes[class]); patients > 0 {
			lanes[bucket], lanes[buckets+bucket] = 1, max(lanes[buckets+bucket], min(patients, LeastPatients))
		}
	}
	return lanes
}

func findShared(f *Findings, sum Sum) {
	f.Shared = nil
	for bucket := range buckets {
		if sum.Lanes[bucket] > 1 && sum.Lanes[buckets+bucket] >= LeastPatients {
			f.Shared = append(f.Shared, bucket)
		}
	}
}

// spellClasses names the site's shared classes. It names its other large ones too, unless they outnumber
// the shared: a site whose folders are patients has little in common with the rest.
func spellClasses(f *Findings, h Holdings) []int64 {
	var shared, own []string
	for class, patients := range h.nameable() {
		if name := h.classes[class]; patients > 0 && slices.Contains(f.Shared, bucketOf(name)) {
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
