package data

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"image"
	"math"
	"slices"
	"strings"
)

// This file makes a Source of cases. Each is one sample of a Set, so no split and no partition can part it.

// The choices of Options.Unit. Empty means ImageUnit.
const (
	ImageUnit = "image"
	CaseUnit  = "case"
)

var errNIfTI = errors.New("a NIfTI volume, which is read only as a case; that takes --set data.unit=case, or a model that was trained with it")

func isNamedAsNIfTI(name string) bool {
	return hasExtension(name, ".nii") || hasExtension(name, ".gz") && hasExtension(name[:len(name)-len(".gz")], ".nii")
}

// gatherCases replaces the files by an original for each case. A file that belongs to none stays, and says why.
func (l *listing) gatherCases(ctx context.Context, o Options) error {
	if slices.ContainsFunc(l.originals, func(o original) bool { return o.classes != nil }) {
		return errors.New("is an archive of single images, and has no cases; leave out data.unit, or name folders or a manifest")
	}
	members, err := readMembers(ctx, l.originals)
	if err != nil {
		return err
	}
	l.originals = nil
	for _, c := range groupCases(members, o.CaseColumn != "") {
		if err := c.checkTags(o.CaseColumn != ""); err != nil {
			return err
		}
		if o.Private && c.suspect != "" { // another patient's series in the folder would clear it
			return fmt.Errorf("has a damaged file of no known series, %s, and under privacy its case is not guessed; export it again, or leave it out with --exclude", c.suspect)
		}
		whole := c.scans[0][0].original
		whole.name, whole.of = c.Name, &c
		whole.frames = func(yield func(Frame, error) bool) {
			err := c.decode(ctx, o, func(s Slice) error {
				if !yield(s.Frame, nil) {
					return errStopped
				}
				return nil
			})
			if err != nil && !errors.Is(err, errStopped) {
				yield(Frame{}, err)
			}
		}
		l.originals = append(l.originals, whole)
	}
	for _, m := range members {
		if errors.Is(m.err, errBeside) {
			l.strays = append(l.strays, Skipped{m.path, m.err.Error()})
		} else if m.err != nil {
			m.frames = failing(m.err)
			l.originals = append(l.originals, m.original)
		}
	}
	return nil
}

// checkTags refuses a case whose files disagree. It reads on from the data's name.
func (c Case) checkTags(named bool) error {
	first := c.scans[0][0]
	for _, m := range c.members() {
		var under string
		switch {
		case key(m.class) != key(first.class):
			under = fmt.Sprintf("labels, %.40q and %.40q", first.class, m.class)
		case m.patient != first.patient:
			under = "patients"
		case m.part != first.part:
			under = "splits"
		case m.site != first.site:
			under = "sites or groups"
		case named && m.bag != first.bag:
			under = "case ids"
		default:
			continue
		}
		return fmt.Errorf("has one case under two %s: %s and %s belong together, by their series UID, folder or case id; "+
			"give them the same, or leave one out with --exclude", under, first.name, m.name)
	}
	return nil
}

// stamped changes with any file of the case.
func (c *Case) stamped() *entry {
	if c.fault != nil {
		return &entry{err: c.fault}
	}
	var whole stamp
	names := sha256.New()
	for _, m := range c.members() {
		e := m.stamped()
		if e.err != nil {
			return &entry{err: blame(m.path, e.err)}
		}
		fmt.Fprintf(names, "%q %d %d\n", m.name, e.Stamp.Size, e.Stamp.Modified)
		whole.Sample = crc32.Update(whole.Sample, crc32.IEEETable, binary.LittleEndian.AppendUint32(nil, e.Stamp.Sample))
	}
	whole.Name = fmt.Sprintf("case\n%x", names.Sum(nil))
	return &entry{Stamp: whole}
}

// inOrder sorts frames that were decoded with these numbers, which run from 1.
func inOrder(frames []frame, numbers []int) []frame {
	sorted := make([]frame, len(frames))
	for i, number := range numbers {
		sorted[number-1] = frames[i]
	}
	return sorted
}

// asCases gives each case's entry one frame, which holds the others.
func (l *listing) asCases(entries []*entry) (cases []*entry, err error) {
	total := 0
	for i, e := range entries {
		whole := *e
		if fault, is := errors.AsType[*FileError](e.err); is {
			l.originals[i].path = fault.Path
		} else if e.err == nil {
			whole.Frames = []frame{caseFrame(e.Frames)}
		}
		if cases, total = append(cases, &whole), total+len(e.Frames); total > maxImages {
			return nil, errTooManyImages
		}
	}
	return cases, nil
}

// caseFrame is the middle slice, with a digest of them all. It is blank if they all are.
func caseFrame(frames []frame) frame {
	shown := slices.DeleteFunc(slices.Clone(frames), func(f frame) bool { return f.Blank })
	if len(shown) == 0 {
		return frames[0]
	}
	whole, digests := shown[len(shown)/2], make([]string, len(shown))
	for i, f := range shown {
		digests[i], whole.Chroma = string(f.Digest[:]), max(whole.Chroma, f.Chroma)
	}
	slices.Sort(digests) // the order of patches is that of their names
	sum := sha256.Sum256([]byte(strings.Join(digests, "")))
	whole.Digest, whole.slices = digest(sum[:]), frames
	return whole
}

// AddCase is Add for the slices of one case.
func (s *Set) AddCase(name string, label int, images []image.Image) {
	frames := make([]frame, len(images))
	for i, img := range images {
		frames[i].held = resize(img, s.size, s.channels)
	}
	s.samples = append(s.samples, sample{name: name, label: label, frame: new(caseFrame(frames))})
}

// OfCases reports whether each sample is a case. Image and Picture then give its middle slice.
func (s *Set) OfCases() bool { return len(s.samples) > 0 && s.samples[0].frame.slices != nil }

// Case returns the slices of sample i, which for an image is that image.
func (s *Set) Case(i int) *Set { return s.Subset([]int{i}).Slices() }

// Slices returns the slices of all cases, in order and without the blank ones. A set of images is its own slices.
func (s *Set) Slices() *Set {
	if !s.OfCases() {
		return s
	}
	all := *s
	all.samples = nil
	for _, whole := range s.samples {
		for i := range whole.frame.slices {
			slice := whole
			if slice.name, slice.frame = fmt.Sprintf("%s[%d]", whole.name, i+1), &whole.frame.slices[i]; !slice.frame.Blank {
				all.samples = append(all.samples, slice)
			}
		}
	}
	return &all
}

// caseWarnings are those that only cases can have.
func caseWarnings(all *Set) (warnings []string) {
	if !all.OfCases() {
		return nil
	}
	lengths := make([]int, all.Len())
	for i, whole := range all.samples {
		lengths[i] = len(whole.frame.slices)
	}
	if slices.Max(lengths) == 1 {
		return []string{"Every case has one image. Put each case's pictures in a folder of their own, or name a manifest's column of case ids with --case-column."}
	}
	for class, name := range all.classes {
		var own, others []int
		for i, length := range lengths {
			if slices.Contains(all.Labels(i), class) {
				own = append(own, length)
			} else {
				others = append(others, length)
			}
		}
		if share, z := longer(own, others); share >= 0.8 && z > 3.3 {
			warnings = append(warnings, fmt.Sprintf("The number of slices gives a class away: a case of %s has more than another %.0f%% of the time. "+
				"A model can learn the protocol instead of the finding; scan and export all classes alike.", name, 100*share))
		}
	}
	return warnings
}

// longer is the Mann–Whitney test: how often a value of a is above one of b, and by how many deviations that beats chance.
func longer(a, b []int) (share, z float64) {
	slices.Sort(b)
	m, n := float64(len(a)), float64(len(b))
	for _, value := range a {
		below, _ := slices.BinarySearch(b, value)
		notAbove, _ := slices.BinarySearch(b, value+1)
		share += float64(below+notAbove) / 2 / m / n
	}
	return share, (share - 0.5) / math.Sqrt((m+n+1)/(12*m*n))
}
