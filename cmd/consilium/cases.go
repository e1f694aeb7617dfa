package main

import (
	"cmp"
	"errors"
	"fmt"
	"image"
	"io"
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

// eachCase answers for every case in the files, and returns skipped with what could not be used. It fails if there is no case at all.
func eachCase(cmd *cobra.Command, m *model.Model, files []string, skipped []data.Skipped, class int, use func(data.Case, casePrediction) error) ([]data.Skipped, error) {
	spec := m.Spec()
	cases, others, err := data.FindCases(cmd.Context(), files)
	if err != nil {
		return nil, err
	}
	skipped = append(append([]data.Skipped{}, skipped...), others...)
	used, review := 0, data.Review{Window: spec.Window}
	for _, c := range cases {
		var last data.Frame
		pool, places := m.NewPool(), map[int]place{}
		err := c.Slices(cmd.Context(), spec.DataOptions(), func(s data.Slice) {
			pool.Add(s.Number, s.Image)
			places[s.Number], last = place{cmp.Or(s.Path, c.Name), s.InFile}, s.Frame
		})
		if fault, is := errors.AsType[*data.FileError](err); is {
			skipped = append(skipped, data.Skipped{Path: fault.Path, Reason: fault.Error()})
			continue
		} else if err != nil {
			return nil, err
		}
		p, err := newCasePrediction(m, c.Name, pool, places, class)
		if err == nil {
			err = use(c, p)
		}
		if err != nil {
			return nil, err
		}
		used++
		review.Add(c.Name, last)
	}
	printSkipped(cmd.ErrOrStderr(), skipped)
	printWarnings(cmd.ErrOrStderr(), review.Warnings())
	if used == 0 {
		return nil, errors.New("there is no case to read; name a whole DICOM series, a NIfTI volume or a folder of patches")
	}
	return skipped, nil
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

func predictCases(cmd *cobra.Command, m *model.Model, files []string, skipped []data.Skipped, asJSON bool) error {
	var predictions []casePrediction
	skipped, err := eachCase(cmd, m, files, skipped, -1, func(_ data.Case, p casePrediction) error {
		p.pool = nil // or every case's would stay in memory
		predictions = append(predictions, p)
		return nil
	})
	if err != nil {
		return err
	}
	if asJSON {
		return printJSON(cmd.OutOrStdout(), map[string]any{"predictions": predictions, "skipped": skipped})
	}
	printCases(cmd.OutOrStdout(), predictions)
	printDecision(cmd.OutOrStdout(), m.Decision(), m.Spec().Classes)
	return nil
}

// printCases has a row for each case's class, or for each of its findings.
func printCases(w io.Writer, predictions []casePrediction) {
	rows := [][]string{{"case", "class", "probability", "slices", "decided by"}}
	var unfamiliar []*bool
	for _, p := range predictions {
		named := p.Findings
		if len(named) == 0 {
			named = []string{p.Class}
		}
		for _, class := range named {
			row := []string{p.Path, noFinding, "-", strconv.Itoa(p.Slices), "-"}
			if class != "" {
				row[1], row[2], row[4] = class, threePlaces(float64(p.Probabilities[class])), p.decidedBy(class)
			}
			rows, unfamiliar = append(rows, row), append(unfamiliar, p.Unfamiliar)
		}
	}
	printMarked(w, rows, unfamiliar)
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
func explainCases(cmd *cobra.Command, m *model.Model, files []string, skipped []data.Skipped, class int, method, out string) (all []explanation, _ []data.Skipped, _ error) {
	skipped, err := eachCase(cmd, m, files, skipped, class, func(c data.Case, p casePrediction) error {
		images := map[int]image.Image{}
		err := c.Slices(cmd.Context(), m.Spec().DataOptions(), func(s data.Slice) {
			if slices.ContainsFunc(p.Deciding, func(d decidingSlice) bool { return d.Slice == s.Number }) {
				images[s.Number] = s.Image
			}
		})
		stem := strings.TrimSuffix(strings.TrimSuffix(filepath.Base(c.Name), ".gz"), ".nii")
		stem = cmp.Or(strings.TrimLeft(strings.ToValidUTF8(stem[:min(len(stem), maxStem-20)], ""), "."), "case")
		for _, d := range p.Deciding {
			if err != nil || images[d.Slice] == nil {
				return cmp.Or(cmd.Context().Err(), fmt.Errorf("%s changed while it was read; try again", c.Name))
			}
			e, err := xai.ExplainSlice(m, p.pool, d.Slice, images[d.Slice], slices.Index(m.Spec().Classes, d.Class), method)
			if err != nil {
				return err
			}
			overlay, err := writeOverlay(out, fmt.Sprintf("%s-slice-%d.png", stem, d.Slice), findingInName(m, e.Class)+method, e.Overlay())
			if err != nil {
				return err
			}
			row := newExplanation(d.place, d.Class, overlay, e)
			row.Case, row.Slice = c.Name, d.Slice
			all = append(all, row)
		}
		return nil
	})
	return all, skipped, err
}
