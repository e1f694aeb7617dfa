package main

import (
	"errors"
	"path/filepath"

	"github.com/spf13/cobra"

	"consilium/model"
	"consilium/model/data"
	"consilium/model/external"
	"consilium/model/head"
)

// A predictor is a model as predict's writers see it.
type predictor interface {
	Spec() model.Spec
	Decision() *head.Decision
	Thresholds() []float64
}

// predictAll gives use an answer for each of the inputs that can be read.
type predictAll func(in *data.Inputs, use func(casePrediction) error) error

// predictorFlags adds the flags that name a trainer, and returns what loads a model of either kind.
func predictorFlags(cmd *cobra.Command) func(weights string) (predictor, predictAll, error) {
	r, flags := new(runner), cmd.Flags()
	flags.StringVar(&r.command, "trainer", "", runnerHelp)
	flags.StringVar(&r.data, "trainer-data", "", "the `PATH` that --trainer gets as site.data, if it needs one to start")
	flags.StringVar(&r.place.Dir, "home", "", "for a trainer's model, the `DIR` of a site whose trainer runs it")
	flags.StringVar(&r.place.Study, "study", "", "with --home, "+studyHelp)
	return func(weights string) (predictor, predictAll, error) {
		delegated, err := needsRunner(cmd, weights, "trainer", "trainer-data", "home", "study")
		if err != nil {
			return nil, nil, err
		}
		if delegated {
			t := trainersPredictor{cmd: cmd}
			t.Model, t.program, err = r.load(weights)
			return t, t.predict, err
		}
		m, err := loadWeights(weights)
		return m, func(in *data.Inputs, use func(casePrediction) error) error { return predict(cmd, m, in, use) }, err
	}
}

type trainersPredictor struct {
	*external.Model
	program external.Program
	cmd     *cobra.Command
}

func (t trainersPredictor) Spec() model.Spec {
	return model.Spec{Classes: t.ClassNames(), Multilabel: t.Multilabel}
}

func (t trainersPredictor) predict(in *data.Inputs, use func(casePrediction) error) (err error) {
	absolute := make([]string, len(in.Files)) // as a site's trainer runs in another folder
	for i, file := range in.Files {
		if absolute[i], err = filepath.Abs(file); err != nil {
			return err
		}
	}
	answers, err := t.Predict(t.cmd.Context(), t.program, absolute)
	if err != nil {
		return err
	}
	classes, thresholds, used := t.ClassNames(), []float64(nil), 0
	if t.Multilabel {
		thresholds = t.Thresholds()
	}
	for i, answer := range answers {
		if answer.Problem != "" {
			in.Skipped = append(in.Skipped, data.Skipped{Path: in.Files[i], Reason: answer.Problem})
			continue
		}
		p := prediction{place: place{Path: in.Files[i]}, Class: classes[answer.Predicted], Probabilities: map[string]float32{}, ListedAs: in.ListedAs(in.Files[i])}
		if t.Multilabel {
			p.Class, p.Findings = "", []string{}
		}
		for class, name := range classes {
			if p.Probabilities[name] = float32(answer.Scores[class]); t.Multilabel && answer.Scores[class] > thresholds[class] {
				p.Findings = append(p.Findings, name)
			}
		}
		if err := use(casePrediction{prediction: p}); err != nil {
			return err
		}
		used++
	}
	if printFaults(t.cmd, in, data.Review{}); used == 0 {
		return errors.New("there is no image that the trainer can read; name such files, or folders that hold some")
	}
	return nil
}
