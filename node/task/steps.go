package task

import (
	"context"
	"math/rand/v2"

	"consilium/aggregate"
	"consilium/model/head"
)

// Steps are the secure sums of a run: its training rounds, if it has any, and those that close it.
type Steps struct {
	Trains  bool
	Closing []Step
}

// A Step is one closing sum. It has Evaluations, or else Summarise and Derive.
type Step struct {
	aggregate.ClosingStep
	Name        string
	Evaluations []Evaluation
	// ShowsTest says that its exact sum holds the chosen model's test scores, though it has no Evaluations.
	ShowsTest bool
	// KeepsOwn says that a site keeps its own lanes, to compare with the sum.
	KeepsOwn bool
	// Summarise gives a site's lanes, and the cases behind them. Unless it may be exact, it must cancel against no other answer.
	Summarise func(ctx context.Context, l Learner, c Candidate, exact bool, progress func(done float64)) (lanes []int64, cases int, err error)
}

// An Evaluation is of the last round's model, or of the chosen one as the steps so far have finished it.
type Evaluation struct {
	Phase  Phase
	Chosen bool
}

// A Candidate is a checkpoint, and what the closing steps have found of it.
type Candidate struct {
	State    aggregate.Hash
	Weights  []float32
	Findings []byte
	// Sample, if not nil, draws the patients whose results stand in for all where a sum may not be exact. It is secret, and repeats.
	Sample func() *rand.Rand
}

// The places of the evaluations in a first step that tests, and in a later one.
const (
	LastOnValidation, LastOnTest, BestOnTest             = 0, 1, 2
	FinishedOnTest, FinishedOnValidation, UnchosenOnTest = 0, 1, 2
)

func scoring(name string, evaluations ...Evaluation) Step {
	step := Step{Name: name, Evaluations: evaluations}
	for _, e := range evaluations {
		step.Sets = append(step.Sets, e.Phase.Set())
	}
	return step
}

// TrainAndTest is the steps of a task that fits nothing after its rounds.
func TrainAndTest() Steps {
	return Steps{true, []Step{scoring("test", Evaluation{ClosingValidation, false}, Evaluation{ClosingTest, false}, Evaluation{ClosingTest, true})}}
}

// Finish is the steps of a classifier: those of package head on the checkpoint that validation chose, and then
// the test. Its learner must be a HeadLearner.
func Finish(s head.Settings) Steps { return finish(s, s.Trained) }

// TrainAndFit is Finish for a task whose rounds train something other than the head that is fitted.
func TrainAndFit(s head.Settings) Steps { return finish(s, true) }

func finish(s head.Settings, trains bool) Steps {
	steps, validation := Steps{Trains: trains}, ClosingValidation
	if trains {
		steps.Closing, validation = []Step{scoring("validation", Evaluation{ClosingValidation, false})}, Comparison
	}
	for _, step := range s.Steps() {
		steps.Closing = append(steps.Closing, fitting(step))
	}
	evaluations := []Evaluation{{ClosingTest, true}, {validation, true}, {ClosingTest, false}}
	if s.Privacy != nil { // the budget pays for one, and the last model is the chosen one
		evaluations = evaluations[:1]
	}
	steps.Closing = append(steps.Closing, scoring("test", evaluations...))
	return steps
}

func fitting(h head.Step) Step {
	step := Step{Name: h.Name}
	if step.Sets, step.Lanes = []int{aggregate.OnTraining}, h.Lanes; h.Validation {
		step.Sets[0] = aggregate.OnValidation
	}
	step.Derive = func(encoded []byte, sum aggregate.Scores, whole bool) []byte {
		findings, _ := head.Decode(encoded) // an earlier step encoded them
		h.Derive(findings, head.Sum{Lanes: sum.Sums, Exact: !sum.Noised, Whole: whole})
		return findings.Encode()
	}
	step.Summarise = func(ctx context.Context, l Learner, c Candidate, exact bool, progress func(float64)) ([]int64, int, error) {
		findings, err := head.Decode(c.Findings)
		if err != nil {
			return nil, 0, err
		}
		cases, err := l.(HeadLearner).Cases(ctx, c, h.Validation, progress)
		if err != nil {
			return nil, 0, err
		}
		lanes, images := h.Summarise(findings, cases, exact)
		return lanes, images, nil
	}
	return step
}

// A HeadLearner is a learner whose task has the steps of Finish.
type HeadLearner interface {
	// Cases is what a checkpoint makes of the site's training or validation cases. progress may be nil.
	Cases(ctx context.Context, c Candidate, validation bool, progress func(done float64)) (head.Cases, error)
}

// A Finisher is a task whose closing steps are those of Finish.
type Finisher interface {
	Finishing() head.Settings
	// Finish gives a checkpoint's model what the steps found of it.
	Finish(m Model, findings *head.Findings)
}

// FinishLocally takes the closing steps that fit, on one learner's cases alone.
func FinishLocally(ctx context.Context, t Task, l Learner, m Model, progress Progress) error {
	c := Candidate{Weights: m.State()}
	for _, step := range t.Steps().Closing {
		if step.Summarise == nil || step.SumsTest() {
			continue
		}
		lanes, _, err := step.Summarise(ctx, l, c, true, func(done float64) {
			if progress.Training != nil && !t.Steps().Trains {
				progress.Training(1, done)
			}
		})
		if err != nil {
			return err
		}
		c.Findings = step.Derive(c.Findings, aggregate.Scores{Sums: lanes}, true)
	}
	findings, err := head.Decode(c.Findings)
	if finisher, ok := t.(Finisher); ok {
		finisher.Finish(m, findings)
	}
	return err
}
