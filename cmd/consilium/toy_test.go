package main

import (
	"context"
	"encoding/json"
	"io"
	"math"
	"os"
	"time"

	"consilium/aggregate"
	"consilium/model"
	"consilium/model/data"
	"consilium/model/metrics"
	"consilium/node/charter"
	"consilium/node/task"
	"consilium/node/task/keys"
	"consilium/node/task/score"
	"consilium/node/task/tasks"
)

// mainWithToy is the program with one more task, which no other file knows. testdata/toy.txtar runs it.
func mainWithToy() {
	tasks.List = append(tasks.List, toyKind)
	main()
}

var toyKind = task.Kind{
	Models: []model.Info{{Name: "toy", Description: "guesses how bright an image is, unseen", MinSize: 28, MaxSize: 1024}},
	New:    func(rules *charter.Charter) task.Task { return toy{rules} },
	Shares: []string{keys.Images},
}

// toy learns one number, the mean brightness of the images. It scores no classes and has no heat maps.
type toy struct{ rules *charter.Charter }

func (t toy) Schema() score.Schema {
	return score.Schema{Objective: closeness{}, Statistics: []score.Statistic{{
		Len: 2, CasesLane: 1,
		Consistent: func(lanes []int64, _ int) bool { return lanes[0] >= 0 && lanes[1] >= 0 },
		AddTo: func(m *metrics.Metrics, lanes []int64) {
			m.Count, m.Means = int(lanes[1]), map[string]float64{closeness{}.Name(): meanCloseness(lanes)}
		},
	}}}
}

func (toy) Steps() task.Steps { return task.TrainAndTest() }

func (toy) Tensors() ([]model.Tensor, error) { return new(guess).Tensors(), nil }

func (toy) Start(...string) (task.Model, error) { return new(guess), nil }

func (toy) Load(path string) (task.Model, error) {
	g := new(guess)
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return g, json.Unmarshal(text, g)
}

func (toy) Open(site task.Site) (task.Learner, error) { return toyLearner{site.Images}, nil }

func (t toy) TrainLocally(ctx context.Context, site task.Site, progress task.Progress) (task.Model, error) {
	g := new(guess)
	return g, task.RunRounds(ctx, t.rules, closeness{}, toyLearner{site.Images}, g, progress)
}

func (t toy) Test(ctx context.Context, m task.Model, site task.Site) (metrics.Result, metrics.Tally, error) {
	e, err := toyLearner{site.Images}.Score(ctx, task.Candidate{Weights: m.State()}, task.ClosingTest)
	return metrics.NewResult(t.Schema().Metrics(&e)), e.Tally, err
}

func (toy) Time(_ context.Context, site task.Site, sample *data.Set) (task.Timing, error) {
	round, err := task.Extrapolate(site.Images.Train.Len(), sample.Len(), func() error { _, err := brightnesses(sample); return err })
	return task.Timing{Round: round, Summary: "a round takes about " + round.String()}, err
}

// closeness is one less the guess's error. Its lanes are its sum in millionths, and the images.
type closeness struct{}

func (closeness) Name() string { return "closeness" }

func (closeness) Estimate(e *score.Evaluation) aggregate.Estimate {
	if len(e.Extra) < 2 || e.Extra[1] == 0 {
		return aggregate.Estimate{}
	}
	mean := meanCloseness(e.Extra)
	return aggregate.Estimate{Known: true, Value: mean, Variance: score.ShareVariance(mean, float64(e.Extra[1]))}
}

func meanCloseness(lanes []int64) float64 { return float64(lanes[0]) / float64(1e6*max(1, lanes[1])) }

type guess struct {
	Brightness float32 `json:"brightness"`
}

func (*guess) Tensors() []model.Tensor          { return []model.Tensor{{Name: "brightness", Len: 1}} }
func (*guess) Parameters() int                  { return 1 }
func (g *guess) State() []float32               { return []float32{g.Brightness} }
func (g *guess) SetState(state []float32) error { g.Brightness = state[0]; return nil }
func (g *guess) Save(w io.Writer) error         { return json.NewEncoder(w).Encode(g) }

type toyLearner struct{ images *data.Source }

func (l toyLearner) TrainCount() int { return l.images.Train.Len() }

func (toyLearner) Reseed(uint64) {}

// Train goes half of the way to the site's own mean.
func (l toyLearner) Train(_ context.Context, work aggregate.Work, _ time.Time, _ func(float64)) (task.Trained, error) {
	all, err := brightnesses(l.images.Train)
	var off float64
	for _, brightness := range all {
		off += (brightness - float64(work.Weights[0])) / float64(len(all))
	}
	return task.Trained{Weights: []float32{work.Weights[0] + float32(off/2)}, Loss: new(math.Abs(off))}, err
}

func (l toyLearner) Score(_ context.Context, c task.Candidate, phase task.Phase) (score.Evaluation, error) {
	set := l.images.Validation
	if phase == task.ClosingTest {
		set = l.images.Test
	}
	all, err := brightnesses(set)
	e := score.Evaluation{Extra: []int64{0, int64(len(all))}}
	for _, brightness := range all {
		e.Extra[0] += int64(1e6 * (1 - math.Abs(brightness-float64(c.Weights[0]))))
	}
	return e, err
}

func brightnesses(set *data.Set) ([]float64, error) {
	all, pixels := make([]float64, set.Len()), make([]float32, set.Size()*set.Size()*set.Channels())
	for i := range all {
		if err := set.Image(i, pixels); err != nil {
			return nil, err
		}
		for _, pixel := range pixels {
			all[i] += float64(pixel) / float64(len(pixels))
		}
	}
	return all, nil
}
