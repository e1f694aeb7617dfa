package testnet

import (
	"context"
	"encoding/csv"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/unicode/norm"

	"consilium/model"
	"consilium/model/data"
	"consilium/model/privacy"
	"consilium/node"
	"consilium/node/charter"
	"consilium/node/task/tasks"
)

// OpenData reads the options' data. Unless the task is chosen, or the model has only one, it sets that from the labels.
func (o *Options) OpenData(ctx context.Context, reading data.Options) (*data.Source, error) {
	open := data.Open
	if !o.TaskChosen && slices.ContainsFunc(tasks.Used(&o.Settings), func(key charter.Setting) bool { return key.Key == "task" }) {
		open = data.OpenEither
	}
	for _, name := range o.Classes {
		name = norm.NFC.String(strings.TrimSpace(name))
		if name == "" || len(o.Classes) < 2 || slices.Contains(reading.Classes, name) {
			return nil, fmt.Errorf("--classes: %w", charter.ErrClasses)
		}
		reading.Classes = append(reading.Classes, name)
	}
	source, err := open(ctx, o.Data, reading)
	if err == nil && source.All.Multilabel() {
		o.Settings.Task = charter.Multilabel
	}
	return source, err
}

// writeFindingShares is writeShares with a manifest that has a column for each finding.
func (s *simulation) writeFindingShares(ctx context.Context, dir string) (node.Settings, error) {
	images, header := node.Settings{Data: dataDir + "/" + manifestFile}, []string{"path", "patient", "split"}
	images.Images.LabelColumn = s.classes
	byPatient := s.source.All.Patients() < s.source.All.Len() || s.Settings.Privacy.Unit == privacy.Patient
	for i, share := range s.shares {
		rows := [][]string{slices.Concat(header, s.classes)}
		for at, set := range []*data.Set{share.Train, share.Validation, share.Test} {
			part := []string{"train", "val", "test"}[at]
			if err := writeSet(ctx, filepath.Join(dir, siteName(i), dataDir, part), set, false); err != nil {
				return images, fmt.Errorf("writing the images of %s: %w; check that the disk has room", siteName(i), err)
			}
			for j := range set.Len() {
				row := []string{filepath.ToSlash(filepath.Join(part, sharePath(set, j, false))), "", part}
				if byPatient {
					row[1] = sharePatient(set, j)
				}
				for _, mark := range set.Marks(j) {
					row = append(row, strconv.Itoa(int(mark)))
				}
				rows = append(rows, row)
			}
		}
		if err := create(filepath.Join(dir, siteName(i), images.Data), func(w io.Writer) error { return csv.NewWriter(w).WriteAll(rows) }); err != nil {
			return images, err
		}
	}
	return images, nil
}

// drawFindings is drawHeatmaps with each finding's own map, on the first few test images that have it.
func (s *simulation) drawFindings(ctx context.Context, dir string, m *model.Model) error {
	const mostMaps = 64
	set, written := s.source.Test, make([]int, len(s.classes))
	for i := range set.Len() {
		for _, finding := range set.Labels(i) {
			if written[finding]++; written[finding] > max(1, min(heatmapsPerClass, mostMaps/len(written))) {
				continue
			}
			picture, e, err := s.explainTest(ctx, m, i, finding)
			if err != nil {
				return err
			}
			called := -1
			if e.Probability > m.Thresholds()[finding] {
				called = finding
			}
			if err := s.writeHeatmap(dir, i, finding, called, picture, e.Figure()); err != nil {
				return err
			}
		}
	}
	return nil
}
