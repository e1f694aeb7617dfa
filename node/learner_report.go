package node

import (
	"cmp"
	"context"
	"fmt"
	"image"
	"time"

	"consilium/aggregate"
	"consilium/model"
	"consilium/model/data"
	"consilium/model/report"
	"consilium/node/charter"
	"consilium/xai"
)

// writer trains the model that drafts reports.
type writer struct {
	model   *report.Model
	trainer *report.Trainer
	data    *data.Source
	rules   *charter.Charter
	seed    uint64
	// stale says that the site's own folder of features may hold those of images that have been withdrawn.
	stale bool
}

func (h *home) newWriter(rules *charter.Charter, images *data.Source) (*writer, error) {
	start, err := h.startingModel()
	if err != nil {
		return nil, err
	}
	m, training := start.(*report.Model), rules.WritersTraining(h.self.Name)
	return &writer{m, report.NewTrainer(m, images.Train, training), images, rules, training.Seed, h.settings.Features == ""}, nil
}

func (w *writer) trainCount() int { return w.data.Train.Len() }

func (w *writer) reseed() { w.trainer.Reseed(secretSeed()) }

func (w *writer) correct(drift []float32) { w.trainer.Correct(drift) }

func (w *writer) optimiser() *model.Optimiser { return w.trainer.Optimiser() }

func (w *writer) inherit(old learner) {
	if old, ok := old.(*writer); ok {
		w.trainer.Inherit(old.trainer)
	}
}

func (w *writer) train(ctx context.Context, work aggregate.Work, deadline time.Time, progress func(float64)) (localModel, error) {
	if err := w.model.SetState(work.Weights); err != nil {
		return localModel{}, err
	}
	if w.stale {
		if err := w.model.Prune(ctx, w.data.All); err != nil {
			return localModel{}, err
		}
		w.stale = false
	}
	w.trainer.Cuts, w.trainer.Pace.Deadline = work.Cuts, deadline
	loss, err := w.trainer.Round(ctx, work.Round+1, progress)
	return localModel{w.model.State(), &loss, w.trainer.Pace.Done() < 1}, err
}

func (w *writer) score(ctx context.Context, weights []float32, of occasion) (e evaluation, err error) {
	if err := w.model.SetState(weights); err != nil {
		return e, err
	}
	set := w.data.Validation
	if of == closingTest {
		set = w.data.Test
	}
	scored, err := w.model.Evaluate(ctx, set, w.rules.Scoring(of != closingTest))
	if err != nil {
		return e, err
	}
	e.tally, e.extra, e.own = scored.Tally, scored.Wording[:], &evidence{Format: evidenceFormat, Validation: scored.Metrics}
	if set.Len() == 0 || of == comparison || of == closingTest {
		return e, nil
	}
	classifier, err := w.model.Classifier()
	if err != nil {
		return e, err
	}
	var maps []xai.Map
	if e.explained, maps, err = xai.Probe(ctx, classifier, set, w.rules.Explain.Probe, w.seed, w.rules.Explain.Method); err != nil {
		return e, err
	}
	if e.own, err = newEvidence(set, scored.Metrics, e.explained, maps); err != nil {
		return e, err
	}
	for i, p := range e.own.Probe {
		var picture image.Image
		if picture, err = set.Picture(p.Map.Image); err != nil {
			return e, err
		}
		draft, err := w.model.DraftPicture(ctx, picture, report.Search{Beams: w.rules.Report.Beams})
		if err != nil {
			return e, err
		}
		e.own.Probe[i].Draft = draft.String()
	}
	return e, nil
}

// featuresPath is where the site keeps its images' features.
func (h *home) featuresPath() string {
	return Settings{Data: cmp.Or(h.settings.Features, featuresDir)}.dataPath(h.dir)
}

// warnOfReports adds what training will leave out, if the site has the vocabulary to tell yet.
func (h *home) warnOfReports(images *data.Source) {
	if !h.founding.Drafts() {
		return
	}
	if start, err := h.startingModel(); err == nil {
		images.Warnings = append(images.Warnings, start.(*report.Model).Warnings(images.Train)...)
	}
}

// timeWriting is a doctor's estimate of a round, and of the encoding before the first.
func (h *home) timeWriting(ctx context.Context, rules *charter.Charter, images *data.Source, sample *data.Set) Check {
	w, err := h.newWriter(rules, &data.Source{Train: sample})
	if err != nil {
		return finding("speed warning", "it cannot be measured until this site has the charter's weights", nil)
	}
	w.model.Cache = ""
	encoding, err := timeScaled(images.All.Len(), sample.Len(), func() error { return w.model.Encode(ctx, sample, nil) })
	if err != nil {
		return finding("speed", "", err)
	}
	round, err := timeScaled(images.Train.Len(), sample.Len(), func() error { _, err := w.trainer.Round(ctx, 1, nil); return err })
	if err != nil {
		return finding("speed", "", err)
	}
	return judgeSpeed(rules, fmt.Sprintf("a round takes about %v here, and encoding the images, once, about %v", round, encoding), round+encoding, encoding)
}
