// Package census is the task that trains nothing, and counts what the sites hold.
package census

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"

	"consilium/aggregate"
	"consilium/model"
	"consilium/model/census"
	"consilium/model/data"
	"consilium/model/metrics"
	"consilium/model/privacy"
	"consilium/node/charter"
	"consilium/node/task"
	"consilium/node/task/keys"
	"consilium/node/task/score"
)

// Kind is the task of study.kind=census, whatever model.name is.
var Kind = task.Kind{
	Models: []model.Info{{Name: charter.Census}}, New: func(c *charter.Charter) task.Task { return surveyor{census.Census{Given: c.Classes}} },
	Shares: []string{keys.Images, keys.Labels}, WhyNot: "a census; leave it out", CheckSettings: checkSettings,
}

func checkSettings(s *charter.Settings) error {
	if s.Private() {
		return errors.New("a census cannot be differentially private, as one patient can decide whether a class is named; leave out the privacy keys, " +
			"or skip the census where every sum must be charged")
	}
	return nil
}

var errNoModel = errors.New("a census has no model; 'consilium census' shows what it found")

type surveyor struct{ census.Census }

var _ interface {
	task.Surveyor
	task.ImageReader
} = surveyor{}

func (surveyor) Purpose() string { return "takes a census of the sites' images" }

func (surveyor) Schema() score.Schema { return score.Schema{Objective: score.MacroF1(nil)} }

func (s surveyor) Steps() (steps task.Steps) {
	for _, step := range s.Census.Steps() {
		steps.Closing = append(steps.Closing, summing(step))
	}
	steps.Closing[len(steps.Closing)-1].KeepsOwn = true
	return steps
}

func summing(c census.Step) task.Step {
	step := task.Step{Name: c.Name}
	step.Sets, step.Lanes = []int{aggregate.OnTraining}, c.Lanes // which every site of a cohort holds
	step.Derive = func(encoded []byte, sum aggregate.Scores, _ bool) []byte {
		findings := census.Decode(encoded)
		c.Derive(findings, census.Sum{Lanes: sum.Sums, Sites: sum.Sites, Exact: !sum.Noised})
		return findings.Encode()
	}
	step.Summarise = func(ctx context.Context, l task.Learner, of task.Candidate, exact bool, progress func(float64)) ([]int64, int, error) {
		holdings, err := l.(*counter).survey(ctx, progress)
		if err != nil {
			return nil, 0, err
		}
		var secret *rand.Rand
		if !exact {
			secret = privacy.Random()
		}
		return c.Summarise(census.Decode(of.Findings), holdings, secret), 1, nil
	}
	return step
}

func (s surveyor) Findings(encoded []byte, own []int64) *census.Report {
	return s.Report(census.Decode(encoded), own)
}

func (surveyor) Open(site task.Site) (task.Learner, error) {
	return &counter{images: site.Images.Test}, nil
}

func (surveyor) Time(ctx context.Context, site task.Site, sample *data.Set) (task.Timing, error) {
	all, err := task.Extrapolate(site.Images.Test.Len(), sample.Len(), func() error { _, err := census.Survey(ctx, sample, nil); return err })
	return task.Timing{Round: all, Uncut: all, Summary: fmt.Sprintf("looking at the images takes about %v here", all)}, err
}

func (surveyor) Tensors() ([]model.Tensor, error) { return nil, nil }

func (surveyor) Start(...string) (task.Model, error) { return noModel{}, nil }

func (surveyor) Load(string) (task.Model, error) { return nil, errNoModel }

func (surveyor) TrainLocally(context.Context, task.Site, task.Progress) (task.Model, error) {
	return nil, errNoModel
}

func (surveyor) Test(context.Context, task.Model, task.Site) (metrics.Result, metrics.Tally, error) {
	return metrics.Result{}, metrics.Tally{}, errNoModel
}

// noModel is the empty state that a census's records name.
type noModel struct{}

func (noModel) Tensors() []model.Tensor  { return nil }
func (noModel) Parameters() int          { return 0 }
func (noModel) State() []float32         { return nil }
func (noModel) SetState([]float32) error { return nil }
func (noModel) Save(io.Writer) error     { return errNoModel }

// A counter is a site's learner.
type counter struct {
	task.Untrained
	images   *data.Set
	holdings *census.Holdings
}

func (*counter) Score(context.Context, task.Candidate, task.Phase) (score.Evaluation, error) {
	return score.Evaluation{}, errNoModel
}

func (c *counter) survey(ctx context.Context, progress func(float64)) (census.Holdings, error) {
	if c.holdings != nil {
		return *c.holdings, nil
	}
	holdings, err := census.Survey(ctx, c.images, progress)
	if err == nil {
		c.holdings = &holdings
	}
	return holdings, err
}
