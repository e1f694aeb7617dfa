package task

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"consilium/aggregate"
	"consilium/model/data"
	"consilium/model/head"
	"consilium/node/charter"
)

// Evaluating returns the kind of a study that scores one file of this kind's models, as it is.
func (k Kind) Evaluating() Kind {
	evaluating := k
	evaluating.ApplyDefaults, evaluating.Adapt = nil, nil // the file decides
	evaluating.New = func(c *charter.Charter) Task {
		e := evaluation{k.New(c), k, c}
		if delegator, ok := e.Task.(Delegator); ok {
			return trainersEvaluation{e, delegator}
		}
		return nodesEvaluation{e}
	}
	evaluating.CheckSettings = func(s *charter.Settings) error {
		checked := *s
		switch {
		case k.Describe == nil:
			return fmt.Errorf("a study cannot evaluate a %s; each site can, with 'consilium evaluate --home DIR --weights FILE'", s.Model.Name)
		case len(s.Pretrained())+len(s.InitFiles()) != 1:
			return errors.New("an evaluation scores one model file; name it with --weights, or in a new charter with --set model.init=FILE")
		case k.CheckSettings == nil:
			return nil
		case !Can[Delegator](k.New(&charter.Charter{Settings: *s})): // any network can be scored privately, though not trained so
			checked.Privacy = charter.Privacy{}
		}
		return k.CheckSettings(&checked)
	}
	return evaluating
}

// evaluation hides what else the model's own task can do, such as to finish it.
type evaluation struct {
	Task
	kind  Kind
	rules *charter.Charter
}

func (e evaluation) Purpose() string {
	return fmt.Sprintf("scores one model, unchanged: the %s in %.19s", cmp.Or(e.kind.Noun, e.rules.Model.Name), e.rules.Model.Init)
}

// Steps are those of the model's own task that test it.
func (e evaluation) Steps() (steps Steps) {
	if steps.Closing = testSums(e.Task); len(steps.Closing) == 0 {
		steps.Closing = []Step{rollCall()}
	}
	steps.Closing = append(steps.Closing, scoring("test", Evaluation{ClosingTest, true}))
	return steps
}

// rollCall sums nothing. It goes before a test that would otherwise be the first step, whose scores are taken for a round's.
func rollCall() Step {
	step := Step{Name: "roll call"}
	step.Sets, step.Lanes = []int{aggregate.OnTest}, 1
	step.Derive = func([]byte, aggregate.Scores, bool) []byte { return new(head.Findings).Encode() }
	step.Summarise = func(context.Context, Learner, Candidate, bool, func(float64)) ([]int64, int, error) {
		return []int64{0}, 0, nil
	}
	return step
}

func (evaluation) TrainLocally(context.Context, Site, Progress) (Model, error) {
	return nil, ErrNoTraining
}

func (e evaluation) open(site Site, start func(...string) (Model, error)) (Learner, error) {
	files, err := site.Pretrained()
	if err == nil {
		site.Evaluated, err = start(files...)
	}
	if err != nil {
		return nil, err
	}
	if site.Plan != nil {
		site.Plan = new(site.Plan.AllOnTest())
	}
	return e.Open(site)
}

type trainersEvaluation struct {
	evaluation
	Delegator
}

func (e trainersEvaluation) Open(site Site) (Learner, error) { return e.open(site, e.Start) }

type nodesEvaluation struct{ evaluation }

func (e nodesEvaluation) Open(site Site) (Learner, error) { return e.open(site, e.Start) }

// Start refuses a file that the charter does not describe, since the sites would prepare their images wrongly for it.
func (e nodesEvaluation) Start(files ...string) (Model, error) {
	if len(files) != 1 {
		return nil, ErrOnlyHash
	}
	described := e.rules.Settings
	classes, err := e.kind.Describe(&described, files[0])
	if err != nil {
		return nil, err
	}
	if described != e.rules.Settings || !slices.Equal(classes, e.rules.Classes) {
		return nil, errors.New("the charter's classes or settings are not those of the model that it evaluates; have it written again from that file")
	}
	return e.Load(files[0])
}

func (e nodesEvaluation) Time(ctx context.Context, site Site, sample *data.Set) (Timing, error) {
	files, err := site.Pretrained()
	if err != nil {
		return Timing{}, err
	}
	m, err := e.Start(files...)
	if err != nil {
		return Timing{}, err
	}
	all, err := Extrapolate(site.Images.Test.Len(), sample.Len(), func() error {
		_, _, err := e.Test(ctx, m, Site{Images: &data.Source{Test: sample}})
		return err
	})
	return Timing{Round: all, Uncut: all, Summary: fmt.Sprintf("scoring the images takes about %v here", all)}, err
}
