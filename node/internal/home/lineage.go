package home

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/dustin/go-humanize/english"

	"consilium/model/data"
	"consilium/model/lineage"
	"consilium/node/task"
)

// releasedProtocol is that of the charters whose exports name no study.
const releasedProtocol = 1

func (h *Home) study() lineage.Study { return task.StudyOf(h.Founding) }

// Lineage is the studies that made the starting model, and then the home's own.
func (h *Home) Lineage() (lineage.Lineage, error) {
	m, err := h.readMemory()
	if err != nil {
		return nil, err
	}
	return h.lineageIn(m)
}

func (h *Home) lineageIn(m memory) (lineage.Lineage, error) {
	own := h.study()
	if study := m[own.ID]; study != nil && study.Lineage != nil {
		return study.Lineage, nil
	}
	if h.Founding.Protocol == releasedProtocol { // whose split went by its own seed, whatever it started from
		return lineage.Lineage{own}, nil
	}
	files, err := h.pretrainedFiles()
	if err != nil {
		return nil, err
	}
	ancestors, _, err := h.LineageOf(files...)
	return ancestors.Then(own), err
}

// LineageOf lists the studies that made some files, and reports whether any of Consilium's leaves that unknown.
// Such a file is taken for the first study's, if that is as old and has the same architecture. Nothing can
// show that it is not: a state's hash covers more than the weights, and 'train' leaves no record.
func (h *Home) LineageOf(paths ...string) (studies lineage.Lineage, unknown bool, err error) {
	for _, path := range paths {
		file, err := lineage.Read(path)
		if err != nil {
			return nil, false, err
		}
		if studies = studies.With(file.Lineage...); file.Lineage != nil || file.Architecture == "" {
			continue
		}
		if first := h.Joined; first.Protocol == releasedProtocol && first.Model.Name == file.Architecture {
			studies = studies.With(task.StudyOf(first))
		} else {
			unknown = true
		}
	}
	return studies, unknown, nil
}

// SaveModel writes one of the study's models. Those of a released charter keep their bytes, and so name no study.
func (h *Home) SaveModel(w io.Writer, m task.Model) error {
	if h.Founding.Protocol == releasedProtocol {
		return m.Save(w)
	}
	studies, err := h.Lineage()
	if err != nil {
		return err
	}
	return studies.Save(w, m.Save)
}

// split has the options split as the study does, and reports whether that is settled. Until the site has the starting model, it is not.
func (h *Home) split(o *data.Options) (settled bool, err error) {
	m, err := h.readMemory()
	if err != nil {
		return false, err
	}
	studies, err := h.lineageIn(m)
	if settled = err == nil; errors.Is(err, ErrNoStart) {
		studies, err = lineage.Lineage{h.study()}, nil
	}
	if err == nil {
		studies.Split(o, m.record)
		o.HeldOut.Stratify = !h.Founding.Private() // where one patient's presence must move no other
	}
	return settled, err
}

// notePlaces keeps each patient on the side that they were first given, and warns of a starting model whose patients are unknown.
func (h *Home) notePlaces(images *data.Source) {
	// A home that cannot be written can still be read, and RememberUse does this again.
	_ = h.rememberStudy(func(study *remembered) bool { return study.Record.Place(images) })
	for _, hash := range h.Founding.Pretrained() {
		if _, unknown, _ := h.LineageOf(h.weightsPath(hash)); unknown { // a file that has been lost says nothing
			images.Warnings = append(images.Warnings, task.NamesNoStudy)
			return
		}
	}
}

// KeepApart takes out of the held-out images those that other studies have used for the models in some files.
// Where the site has no record of such a study, its rule decides, since the hospital may have had another home.
func (h *Home) KeepApart(images *data.Source, paths ...string) (notes []string, err error) {
	own, err := h.Lineage()
	if err != nil && !errors.Is(err, ErrNoStart) {
		return nil, err
	}
	studies, unknown, err := h.LineageOf(paths...)
	if err != nil {
		return nil, err
	}
	if unknown {
		notes = append(notes, task.NamesNoStudy)
	}
	m, err := h.readMemory()
	others := slices.DeleteFunc(studies, func(s lineage.Study) bool { return own.Has(s.ID) })
	return append(notes, images.KeepApart(others.Earlier(m.record))...), err
}

// Unseen is the images whose patients neither trained nor validated some models, in any study of this home.
func (h *Home) Unseen(images *data.Source, paths ...string) (*data.Source, error) {
	studies, unknown, err := h.LineageOf(paths...)
	if err != nil {
		return nil, err
	}
	m, err := h.readMemory()
	if err != nil {
		return nil, err
	}
	ours := slices.DeleteFunc(slices.Clone(studies), func(s lineage.Study) bool { return m[s.ID] == nil && s.ID != task.StudyOf(h.Joined).ID })
	unseen := images.Unseen(ours.Earlier(m.record))
	if left := images.All.Patients() - unseen.All.Patients(); left > 0 {
		unseen.Warnings = append(unseen.Warnings, fmt.Sprintf("Left out for having trained or validated this model: %s.", english.Plural(left, "patient", "")))
	}
	if unknown || len(ours) < len(studies) {
		unseen.Warnings = append(unseen.Warnings, "The model comes from a study that this home has no record of. If any of these patients trained it, they will flatter it.")
	}
	return unseen, nil
}
