package query

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"image"
	"image/png"
	"io"
	"slices"

	"github.com/disintegration/imaging"

	"consilium/aggregate"
	"consilium/model/metrics"
	"consilium/node/admin"
	"consilium/node/charter"
	"consilium/node/internal/home"
	"consilium/node/task"
	"consilium/node/task/score"
	"consilium/node/task/tasks"
	"consilium/xai"
)

// The sides in pixels at which pictures are shown.
const probeSide, uploadSide = 112, 768

// ModelCard describes the model for a report or the dashboard.
func (q *Reader) ModelCard(ctx context.Context) (card admin.ModelCard, err error) {
	h, err := q.Recent(ctx)
	if err != nil {
		return card, err
	}
	rules, err := q.site.Rules(h.head)
	if err != nil {
		return card, err
	}
	card = admin.ModelCard{Classes: append([]string{}, rules.Classes...), Settings: map[string]string{}, BestRound: h.best(), ROC: []metrics.Curve{}, Attendance: h.attendance()}
	if limited, ok := tasks.For(rules).(task.Limited); ok {
		card.Limits = limited.Limits()
	}
	for _, m := range rules.Members {
		card.Members = append(card.Members, m.Name)
	}
	for _, key := range tasks.Used(rules.Settled()) {
		card.Settings[key.Key] = key.Value
	}
	if _, test := h.at(h.chosen()).exported(); test != nil {
		card.ROC = tasks.For(rules).Schema().ROC(test)
	}
	card.FailedChecks, card.Explains = []string{}, explains(rules) == nil
	if h.chosen() > 0 && !h.observes() {
		card.FailedChecks = append(card.FailedChecks, h.faults(h.chosen(), rules)...)
	}
	card.Provenance, err = q.provenance(h)
	return card, err
}

// Evidence gives each probe image with its maps, for the checkpoints that the site keeps and has scored.
func (q *Reader) Evidence(ctx context.Context) ([]admin.Probed, error) {
	h, err := ReadHistory(ctx, q.site)
	if err != nil {
		return nil, err
	}
	stored, err := q.site.Store.Checkpoints()
	all := []admin.Probed{}
	add := func(number int, undone bool, e *score.Local) {
		for i := 0; e != nil && i < len(e.Probe); i++ {
			p := e.Probe[i]
			small, err := png.Decode(bytes.NewReader(p.Picture))
			if err != nil || !p.Map.Sound() || max(p.Label, p.Map.Class) >= len(h.founding.Classes) || p.Label < 0 {
				continue
			}
			picture := imaging.Resize(small, probeSide, probeSide, imaging.Linear)
			at := slices.IndexFunc(all, func(other admin.Probed) bool { return other.Name == p.Name })
			if at < 0 {
				at, all = len(all), append(all, admin.Probed{Name: p.Name, Label: cmp.Or(p.Findings, h.founding.Classes[p.Label]), Picture: score.EncodePNG(picture)})
			}
			shown := describeMap(p.Map, picture, h.founding.Classes)
			shown.Round, shown.Undone, shown.Draft = number, undone, p.Draft
			all[at].Maps = append(all[at].Maps, shown)
		}
	}
	for number := 1; number <= h.count(); number++ {
		for _, u := range h.undone {
			if u.number == number && slices.Contains(stored, u.state) {
				add(number, true, q.home.LocalEvaluationOf(u.state))
			}
		}
		if number < h.count() {
			if _, held := h.held(number, stored); held {
				add(number, false, q.home.LocalEvaluationOf(h.at(number).restored, h.at(number).state))
			}
		}
	}
	return all, err
}

func describeMap(m xai.Map, under image.Image, classes []string) admin.HeatMap {
	return admin.HeatMap{
		Class: classes[m.Class], Probability: m.Probability, Faithfulness: m.Faithfulness, Blank: m.Blank(), Overlay: score.EncodePNG(m.Over(under)),
	}
}

// explains says why a study takes no image to map, if so.
func explains(rules *charter.Charter) error {
	switch t := tasks.For(rules); {
	case task.Can[task.Delegator](t):
		return home.ErrTrainersOwn
	case task.Spec(rules).OfCases():
		return errors.New("this model answers for a whole case, and not for one image; give the case to 'consilium explain'")
	case !task.Can[task.Explainer](t):
		return fmt.Errorf("%s has no heat maps", rules.Model.Name)
	}
	return nil
}

// Explain maps the first frame of an image file with the finished model, and until there is one with the newest.
func (q *Reader) Explain(ctx context.Context, file io.Reader) (shown admin.HeatMap, err error) {
	h, err := q.Recent(ctx)
	if err != nil {
		return shown, err
	}
	rules, err := q.site.Rules(h.head)
	if err != nil {
		return shown, err
	}
	if err := explains(rules); err != nil {
		return shown, err
	}
	explainer := tasks.For(rules).(task.Explainer)
	picture, err := q.home.ReadUpload(file, task.Spec(rules).DataOptions())
	if err != nil {
		return shown, err
	}
	round, err := h.find("last")
	if err != nil {
		return shown, err
	}
	if h.head.Stage == aggregate.Done {
		round = h.chosen()
	}
	m, err := q.model(h, round)
	if err != nil {
		return shown, err
	}
	var draft string
	if drafter, ok := explainer.(task.Drafter); ok {
		if draft, err = drafter.Draft(ctx, m, picture); err != nil {
			return shown, err
		}
	}
	classifier, err := explainer.Classifier(m)
	if err != nil {
		return shown, err
	}
	e, err := xai.Explain(classifier, picture, -1, rules.Explain.Method)
	if err != nil {
		return shown, err
	}
	bounds := picture.Bounds()
	scale := float64(min(max(bounds.Dx(), bounds.Dy(), 2*probeSide), uploadSide)) / float64(max(bounds.Dx(), bounds.Dy()))
	shown = describeMap(e.Map, imaging.Resize(picture, max(1, int(scale*float64(bounds.Dx()))), max(1, int(scale*float64(bounds.Dy()))), imaging.Linear), h.founding.Classes)
	shown.Round, shown.Draft, shown.Unfamiliar = round, draft, e.Unfamiliar != nil && *e.Unfamiliar
	return shown, nil
}
