package main

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"consilium/model"
	"consilium/model/data"
	"consilium/xai"
)

// This file has predict and explain for a model that answers for whole cases.

// samples is the word for what a set counts.
func samples(ofCases bool) string {
	if ofCases {
		return "cases"
	}
	return "images"
}

// A decidingSlice is a slice by its number in its case, and by where it is stored.
type decidingSlice struct {
	Slice int `json:"slice"`
	place
	Class string  `json:"class"` // or finding, that it speaks for
	Share float64 `json:"share"`
}

type casePrediction struct {
	prediction
	Slices   int             `json:"slices"`
	Deciding []decidingSlice `json:"deciding_slices"`

	pool *model.Pool
}

// eachCase answers for every case, and adds what could not be used to what is skipped. It fails if there is no case at all.
func eachCase(cmd *cobra.Command, m *model.Model, in *data.Inputs, class int, use func(data.Case, casePrediction) error) error {
	spec := m.Spec()
	cases, err := in.Cases(cmd.Context())
	if err != nil {
		return err
	}
	used, review, meter := 0, data.Review{Window: spec.Window}, newMeter(cmd.ErrOrStderr(), "cases", len(cases))
	defer meter.clear()
	for _, c := range cases {
		var last data.Frame
		pool, places := m.NewPool(), map[int]place{}
		err := c.Slices(cmd.Context(), spec.DataOptions(), func(s data.Slice) {
			pool.Add(s.Number, s.Image)
			places[s.Number], last = place{cmp.Or(s.Path, c.Name), s.InFile}, s.Frame
		})
		meter.count()
		if fault, is := errors.AsType[*data.FileError](err); is {
			in.Skipped = append(in.Skipped, data.Skipped{Path: fault.Path, Reason: fault.Error()})
			continue
		} else if err != nil {
			return err
		}
		p, err := newCasePrediction(m, c.Name, pool, places, class)
		if err == nil {
			err = use(c, p)
		}
		if err != nil {
			return err
		}
		used++
		review.Add(c.Name, last)
	}
	meter.clear()
	if printFaults(cmd, in, review); used == 0 {
		return errors.New("there is no case to read; name a whole DICOM series, a NIfTI volume or a folder of patches")
	}
	return nil
}

// newCasePrediction gives the deciding slices of a class, or if that is -1, of the class or each finding that is named.
func newCasePrediction(m *model.Model, name string, pool *model.Pool, places map[int]place, class int) (p casePrediction, err error) {
	p.Slices, p.pool, p.Deciding = pool.Len(), pool, []decidingSlice{}
	answer := pool.Classify()
	named := []int{answer.Class}
	if class >= 0 {
		named[0] = class
	} else if m.Spec().Multilabel {
		named = answer.Findings
	}
	for _, class := range named {
		for _, e := range pool.Deciding(class) {
			p.Deciding = append(p.Deciding, decidingSlice{e.Slice, places[e.Slice], m.Spec().Classes[class], e.Share})
		}
	}
	p.prediction, err = newPrediction(m, place{Path: name}, answer)
	return p, err
}

// rows has one for the case's class, or for each of its findings.
func (p casePrediction) rows() (rows [][]string) {
	for _, class := range p.named() {
		row := []string{p.Path, noFinding, "-", strconv.Itoa(p.Slices), "-"}
		if class != "" {
			row[1], row[2], row[4] = class, threePlaces(float64(p.Probabilities[class])), p.decidedBy(class)
		}
		rows = append(rows, row)
	}
	return rows
}

func (p casePrediction) decidedBy(class string) string {
	var names []string
	for _, s := range p.Deciding {
		name := filepath.Base(s.String())
		if s.place == p.place {
			name = "slice " + strconv.Itoa(s.Slice)
		}
		if s.Class == class {
			names = append(names, fmt.Sprintf("%s (%.0f%%)", name, 100*s.Share))
		}
	}
	return strings.Join(names, ", ")
}

// explainCases reads each case a second time for the slices that decided it, so that none is held meanwhile.
func explainCases(cmd *cobra.Command, m *model.Model, in *data.Inputs, class int, out *overlays) (all []explanation, _ error) {
	err := eachCase(cmd, m, in, class, func(c data.Case, p casePrediction) error {
		deciding := map[int]data.Slice{}
		err := c.Slices(cmd.Context(), m.Spec().DataOptions(), func(s data.Slice) {
			if slices.ContainsFunc(p.Deciding, func(d decidingSlice) bool { return d.Slice == s.Number }) {
				deciding[s.Number] = s
			}
		})
		stem := strings.TrimSuffix(strings.TrimSuffix(filepath.Base(c.Name), ".gz"), ".nii")
		stem = cmp.Or(strings.TrimLeft(strings.ToValidUTF8(stem[:min(len(stem), maxStem-20)], ""), "."), "case")
		for _, d := range p.Deciding {
			s, found := deciding[d.Slice]
			if err != nil || !found {
				return cmp.Or(cmd.Context().Err(), fmt.Errorf("%s changed while it was read; try again", c.Name))
			}
			source := place{s.Path, s.InFile}
			if s.Path == "" { // it is cut across the files
				source = place{c.FirstFile(), -1}
			}
			if !out.follow(source, in) {
				return nil
			}
			e, err := xai.ExplainSlice(m, p.pool, d.Slice, s.Image, slices.Index(m.Spec().Classes, d.Class), out.method)
			if err != nil {
				return err
			}
			e.Caption.Title += fmt.Sprintf(", slice %d", d.Slice)
			overlay, err := out.write(fmt.Sprintf("%s-slice-%d", stem, d.Slice), findingInName(m, e.Class), e)
			if err != nil {
				return err
			}
			row := newExplanation(d.place, d.Class, overlay, e)
			row.Case, row.Slice = c.Name, d.Slice
			all = append(all, row)
		}
		return nil
	})
	return all, err
}
