package testnet

import (
	"context"
	"errors"
	"fmt"
	"image"
	"os"
	"path/filepath"
	"regexp"

	"consilium/model"
	"consilium/node/task"
	"consilium/node/task/score"
	"consilium/testnet/phantom"
	"consilium/xai"
)

const heatmapsPerClass = 4

// Nodules says how well the heat maps point at what the phantoms are known to hold.
type Nodules struct {
	Count int `json:"count"` // held-out phantoms with a nodule
	Found int `json:"found"` // those whose map peaks within one map cell of its centre, or of scans, whose top slice holds it
}

func (s *simulation) findNodules(ctx context.Context, explainer task.Explainer, trained task.Model) (*Nodules, error) {
	m, err := explainer.Classifier(trained)
	if err != nil {
		return nil, err
	}
	if s.source.Test.OfCases() {
		return s.findNoduleSlices(ctx, m)
	}
	nodules := new(Nodules)
	for i := range s.source.Test.Len() {
		if s.source.Test.Label(i) == phantom.Normal {
			continue
		}
		p := phantom.Draw(uint64(s.Settings.Seed), i)
		e, err := xai.Explain(m, p.Image, -1, s.Settings.Explain.Method)
		if err := errors.Join(err, ctx.Err()); err != nil {
			return nil, err
		}
		cell, miss := phantom.Side/e.Width, e.Peak.Sub(p.Nodule)
		if nodules.Count++; !e.Blank() && miss.X*miss.X+miss.Y*miss.Y <= cell*cell {
			nodules.Found++
		}
	}
	return nodules, nil
}

var unsafeInName = regexp.MustCompile(`[^\pL\pN]+`)

// drawHeatmaps writes the first few test images of each class under images/,
// and each with the model's heat map over it.
func (s *simulation) drawHeatmaps(ctx context.Context, dir string, m *model.Model) error {
	if err := os.MkdirAll(filepath.Join(dir, "images"), 0o700); err != nil {
		return err
	}
	set := s.source.Test
	if set.Multilabel() {
		return s.drawFindings(ctx, dir, m)
	}
	written := make([]int, len(set.Classes()))
	for i := range set.Len() {
		label := set.Label(i)
		if written[label]++; written[label] > heatmapsPerClass {
			continue
		}
		picture, e, err := s.explainTest(ctx, m, i, -1)
		if err != nil {
			return err
		}
		if err := s.writeHeatmap(dir, i, label, e.Class, picture, e.Figure()); err != nil {
			return err
		}
	}
	return nil
}

// writeHeatmap takes a negative class for a finding that was not named.
func (s *simulation) writeHeatmap(dir string, index, label, called int, picture, overlay image.Image) error {
	class := func(label int) string {
		return fmt.Sprintf("%.20s", unsafeInName.ReplaceAllString(s.classes[label], "_"))
	}
	name, verdict := fmt.Sprintf("%04d-%s", index, class(label)), "-missed"
	if called >= 0 {
		verdict = "-called-" + class(called)
	}
	return errors.Join(writePNG(filepath.Join(dir, "images", name+".png"), picture), writePNG(filepath.Join(dir, name+verdict+".png"), overlay))
}

func (s *simulation) explainTest(ctx context.Context, m *model.Model, i, class int) (picture image.Image, e xai.Explanation, err error) {
	if s.source.Test.OfCases() {
		return s.explainTestCase(ctx, m, i, class)
	}
	if picture, err = s.testPicture(i); err == nil {
		e, err = xai.Explain(m, picture, class, s.Settings.Explain.Method)
	}
	return picture, e, err
}

// testPicture is a phantom as it was drawn, or a user's image as the model sees it.
func (s *simulation) testPicture(i int) (image.Image, error) {
	if s.Data == "" && s.Split != "scanner" && s.Split != "marker" {
		return phantom.Draw(uint64(s.Settings.Seed), i).Image, nil
	}
	return s.source.Test.Picture(i)
}

func writePNG(path string, picture image.Image) error {
	return os.WriteFile(path, score.EncodePNG(picture), 0o600)
}
