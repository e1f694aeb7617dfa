package data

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
