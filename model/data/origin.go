package data

import "slices"

// An Origin is what an image was like in its file.
type Origin struct {
	Width, Height int
	// Modality is DICOM's code, with X-ray for both CR and DX. It is empty where the file gives none.
	Modality string
}

// Origin describes image i before it was resized. One that was added in memory has the set's size.
func (s *Set) Origin(i int) Origin {
	f := s.samples[i].frame
	if f.traits == nil {
		return Origin{Width: s.size, Height: s.size}
	}
	return Origin{int(f.Width), int(f.Height), traits{Modality: f.traits.Modality, Hounsfield: true}.kind()}
}

// ClassKey is the same for all spellings that are read as one class.
func ClassKey(name string) string { return classKey(name) }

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

// Join returns the images of some parts of one set, in their order.
func Join(first *Set, others ...*Set) *Set {
	joined := *first
	for _, other := range others {
		joined.samples = slices.Concat(joined.samples, other.samples)
	}
	return &joined
}

// AsTest returns the source with all its images for testing, and none for training or validation. Closing either closes both.
func (s *Source) AsTest() *Source {
	tested := *s
	tested.Train, tested.Validation, tested.Test = s.All.Subset(nil), s.All.Subset(nil), s.All
	ofSides := survey{Source: s}.smallClasses()
	tested.Warnings = slices.DeleteFunc(slices.Clone(s.Warnings), func(warning string) bool { return warning == ofSides })
	return &tested
}
