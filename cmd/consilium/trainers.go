package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"slices"

	"github.com/spf13/cobra"

	"consilium/model/data"
	"consilium/model/external"
	"consilium/model/lineage"
	"consilium/model/metrics"
	"consilium/node"
)

const runnerHelp = "for a trainer's model, the `COMMAND` that runs it, in place of a site's"

// A runner is the trainer that is to run an exported model: a command with its data, or else a site's.
type runner struct {
	command, data string
	place         node.Place
	seed          int64
}

// needsRunner reports whether a file holds a trainer's model, and refuses the flags for one if it does not.
func needsRunner(cmd *cobra.Command, weights string, flags ...string) (bool, error) {
	file, err := lineage.Read(weights)
	if err != nil || file.Architecture == external.Name {
		return file.Architecture == external.Name, nil //nolint:nilerr // whoever loads the file says what is wrong with it
	}
	if i := slices.IndexFunc(flags, cmd.Flags().Changed); i >= 0 {
		return false, usageError(fmt.Errorf("--%s is for a trainer's model, and %s is none; drop it", flags[i], weights))
	}
	return false, nil
}

// load gives the trainer the seed of the model's own split, so that one which splits by it holds out the same patients.
func (r runner) load(weights string) (m *external.Model, program external.Program, err error) {
	file, err := lineage.Read(weights)
	if err == nil {
		m, err = external.Load(weights)
	}
	if err != nil {
		return nil, program, err
	}
	if program, err = r.program(); len(file.Lineage) > 0 {
		program.Seed = int64(file.Lineage[len(file.Lineage)-1].Seed)
	}
	return m, program, err
}

func (r runner) program() (p external.Program, err error) {
	switch place := (node.Place{Dir: cmp.Or(r.place.Dir, os.Getenv(homeVariable)), Study: r.place.Study}); {
	case r.command == "" && (place.Dir == "" || r.data != ""):
		return p, usageError(errors.New(`this is a trainer's model, which only that program can run; add --trainer "COMMAND", or a site's --home DIR alone`))
	case r.command == "":
		return node.Trainer(place)
	case r.place != node.Place{}:
		return p, usageError(errors.New("--trainer and --home both name a trainer; drop one"))
	}
	p = external.Program{Site: "local", Seed: r.seed}
	if p.Command, err = external.SplitCommand(r.command); err != nil {
		return p, usageError(err)
	}
	if r.data != "" {
		if _, err := os.Stat(r.data); err != nil {
			return p, fmt.Errorf("the trainer's data cannot be found (%w); check the path", err)
		}
		p.Data, err = filepath.Abs(r.data)
	}
	return p, err
}

// A trainersEvaluation is evaluate for a trainer's model.
type trainersEvaluation struct {
	images                                          *labelled
	trainer, weights, other, threshold, predictions string
	specificity                                     float64
	asJSON                                          bool
}

func (e trainersEvaluation) run(cmd *cobra.Command) (err error) {
	l, ctx := e.images, cmd.Context()
	result := evaluation{Split: cmp.Or(l.split, testSplit), Skipped: []data.Skipped{}}
	if result.Split != testSplit && result.Split != validationSplit || l.by != "" || !reflect.ValueOf(l.arrangement).IsZero() {
		return usageError(errors.New("a trainer reads and splits its own data; give --split validation or test, and drop the flags that describe the data"))
	}
	m, program, err := runner{e.trainer, l.path, node.Place{Dir: l.home, Study: l.homeStudy}, int64(l.seed)}.load(e.weights)
	if err != nil {
		return err
	}
	if m.Multilabel {
		return e.runFindings(cmd, m, program, result)
	}
	classes := m.ClassNames()
	if len(classes) == 0 && slices.ContainsFunc([]string{"threshold", "against", "predictions"}, cmd.Flags().Changed) {
		return usageError(errors.New("this model has no classes; drop --threshold, --against and --predictions"))
	}
	if result.Decision = m.Decision(); cmd.Flags().Changed("threshold") {
		if result.Decision, err = applyThreshold(m, classes, e.threshold); err != nil {
			return usageError(err)
		}
	}
	scores, err := scoreCases(ctx, m, program, result.Split)
	if err != nil {
		return err
	}
	p := scores.Predictions(classes)
	if result.Study, err = metrics.NewStudy(ctx, p, e.specificity); err != nil {
		return err
	}
	if result.Result = scores.WithMeans(result.Result); cmd.Flags().Changed("against") {
		result.Against = &against{Weights: e.other}
		if result.Against.Comparison, err = e.compare(ctx, program, result.Split, p); err != nil {
			return err
		}
	}
	if e.predictions != "" {
		cases := trainersCases{scores, classes, result.Split}
		if err := predictionsFile(e.predictions).write(cmd.ErrOrStderr(), func(w io.Writer) error { return writePredictions(w, cases, p.Outcomes) }); err != nil {
			return err
		}
	}
	if e.asJSON {
		return printJSON(cmd.OutOrStdout(), result)
	}
	fmt.Fprintf(cmd.OutOrStdout(), "On the trainer's %s cases:\n", result.Split)
	result.print(cmd.OutOrStdout(), e.weights, classes, "")
	return nil
}

func scoreCases(ctx context.Context, m *external.Model, program external.Program, split string) (external.Evaluation, error) {
	scores, err := m.Evaluate(ctx, program, split)
	if err == nil && scores.Metrics.Count == 0 {
		err = fmt.Errorf("the trainer has no %s cases; check its data, or choose another --split", split)
	}
	return scores, err
}

// scoreOther runs the other model in the same trainer, which must give the same cases again.
func (e trainersEvaluation) scoreOther(ctx context.Context, program external.Program, split string, same func(external.Evaluation) bool) (scores external.Evaluation, _ error) {
	other, err := external.Load(e.other)
	if err != nil {
		return scores, err
	}
	if scores, err = other.Evaluate(ctx, program, split); err != nil { // as when it has other classes or findings
		return scores, fmt.Errorf("model %s: %w", e.other, err)
	}
	if !same(scores) {
		return scores, errors.New("the trainer gave other cases the second time; have it score them in one order, with no shuffling")
	}
	return scores, nil
}

func (e trainersEvaluation) compare(ctx context.Context, program external.Program, split string, p metrics.Predictions) (metrics.Comparison, error) {
	scores, err := e.scoreOther(ctx, program, split, func(other external.Evaluation) bool {
		return slices.EqualFunc(p.Outcomes, other.Outcomes, func(a, b metrics.Outcome) bool { return a.Label == b.Label })
	})
	if err != nil {
		return metrics.Comparison{}, err
	}
	return metrics.Compare(ctx, p, scores.Outcomes)
}

// trainersCases are known by their places, since only the trainer knows their files.
type trainersCases struct {
	external.Evaluation
	classes []string
	split   string
}

func (c trainersCases) Classes() []string { return c.classes }
func (c trainersCases) Name(i int) string { return fmt.Sprintf("%s[%d]", c.split, i) }
func (c trainersCases) Label(i int) int   { return c.Outcomes[i].Label }
