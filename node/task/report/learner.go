package report

import (
	"context"
	"time"

	"consilium/aggregate"
	"consilium/model"
	"consilium/model/data"
	"consilium/model/head"
	"consilium/model/privacy"
	"consilium/model/report"
	"consilium/model/report/textmetrics"
	"consilium/node/task"
	"consilium/node/task/score"
)

type learner struct {
	task    generator
	model   *report.Model
	trainer *report.Trainer
	images  *data.Source
	plan    *privacy.Plan
	seed    uint64
	cases   map[*data.Set]head.Cases
	// stale says that the cache may hold the features of images that have been withdrawn.
	stale bool
}

var _ interface {
	task.Corrector
	task.Heir
	task.HeadLearner
} = (*learner)(nil)

func (g generator) newLearner(site task.Site) (*learner, error) {
	files, err := site.Pretrained()
	if err != nil {
		return nil, err
	}
	m, err := g.start(files)
	if err != nil {
		return nil, err
	}
	m.Cache = site.Cache
	r, t := g.rules.Report, report.DefaultTraining()
	t.Training, t.Lambda, t.RewardFrom = task.Training(g.rules, site.Name, site.Plan), r.Lambda, r.RewardFrom
	t.Reward = textmetrics.Weights{BLEU: r.BLEU, RougeL: r.RougeL, FindingF1: r.FindingF1, Hallucination: r.Hallucination}
	return &learner{g, m, report.NewTrainer(m, site.Images.Train, t), site.Images, site.Plan, t.Seed, map[*data.Set]head.Cases{}, site.OwnsCache}, nil
}

func (l *learner) TrainCount() int { return l.images.Train.Len() }

func (l *learner) Reseed(secret uint64) { l.trainer.Reseed(secret) }

func (l *learner) Correct(drift []float32) { l.trainer.Correct(drift) }

func (l *learner) Optimiser() *model.Optimiser { return l.trainer.Optimiser() }

func (l *learner) Inherit(old task.Learner) {
	if old, ok := old.(*learner); ok {
		l.trainer.Inherit(old.trainer)
	}
}

func (l *learner) Train(ctx context.Context, work aggregate.Work, deadline time.Time, progress func(float64)) (task.Trained, error) {
	if err := l.model.SetState(work.Weights); err != nil {
		return task.Trained{}, err
	}
	if l.stale {
		if err := l.model.Prune(ctx, l.images.All); err != nil {
			return task.Trained{}, err
		}
		l.stale = false
	}
	l.trainer.Cuts, l.trainer.Pace.Deadline = work.Cuts, deadline
	loss, err := l.trainer.Round(ctx, work.Round+1, progress)
	return task.Trained{Weights: l.model.State(), Loss: &loss, Cut: l.trainer.Pace.Done() < 1}, err
}

func (l *learner) Score(ctx context.Context, c task.Candidate, phase task.Phase) (e score.Evaluation, err error) {
	if err := l.become(c); err != nil {
		return e, err
	}
	set := l.images.Validation
	if phase == task.ClosingTest {
		set = l.images.Test
	}
	scoring := l.task.scoring(phase)
	if l.plan != nil {
		scoring.Most = -1
	}
	scored, err := l.model.Evaluate(ctx, set, scoring)
	if err != nil {
		return e, err
	}
	e.Tally, e.Extra, e.Local = scored.Tally, scored.Text[:], &score.Local{Validation: scored.Metrics}
	if phase.Probes() && set.Len() > 0 {
		err = l.probe(ctx, &e, set)
	}
	if l.plan == nil || err != nil {
		return e, err
	}
	noised, err := l.scorePrivately(ctx, set, scored.Predictions.Outcomes, phase)
	noised.Local = e.Local
	return noised, err
}

// probe gives each probed image a draft beside its heat map.
func (l *learner) probe(ctx context.Context, e *score.Evaluation, set *data.Set) error {
	classifier, err := l.model.Classifier()
	if err != nil {
		return err
	}
	explain := l.task.rules.Explain
	if err := e.Probe(ctx, classifier, set, explain.Probe, l.seed, explain.Method); err != nil {
		return err
	}
	for i, p := range e.Local.Probe {
		picture, err := set.Picture(p.Map.Image)
		if err == nil {
			e.Local.Probe[i].Draft, err = l.task.Draft(ctx, l.model, picture)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
