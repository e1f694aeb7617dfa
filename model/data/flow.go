package data

import "cmp"

// A Count is of images, and of the patients that they show.
type Count struct {
	Images   int `json:"images"`
	Patients int `json:"patients"`
}

func (s *Set) count() Count { return Count{s.Len(), s.Patients()} }

// A Flow counts what became of the files that were found. It names none.
type Flow struct {
	// Excluded are the files that gave no labelled image, and LeftOut the images that could not be held out.
	Excluded int   `json:"excluded"`
	Read     Count `json:"read"`
	LeftOut  int   `json:"left_out"`
	// Unidentified are the images that have no patient id.
	Unidentified int   `json:"unidentified"`
	Train        Count `json:"train"`
	Validation   Count `json:"validation"`
	Test         Count `json:"test"`
}

// Flow follows the source from its files to its splits.
func (s *Source) Flow() Flow {
	f := Flow{Read: cmp.Or(s.read, s.All.count()), Unidentified: s.Unidentified(), Train: s.Train.count(), Validation: s.Validation.count(), Test: s.Test.count()}
	f.LeftOut = f.Read.Images - f.Train.Images - f.Validation.Images - f.Test.Images
	read := map[string]bool{}
	for _, name := range s.All.names() {
		read[name] = true
	}
	for _, file := range s.Skipped {
		if !read[file.Path] {
			f.Excluded++
		}
	}
	return f
}
