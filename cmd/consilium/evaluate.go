package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"consilium/model"
	"consilium/model/data"
	"consilium/model/head"
	"consilium/model/metrics"
	"consilium/model/report"
)

type evaluation struct {
	metrics.Study
	Decision *head.Decision `json:"decision"`
	Against  *against       `json:"against,omitempty"`
	Split    string         `json:"split"`
	Skipped  []data.Skipped `json:"skipped"`
}

type against struct {
	Weights string `json:"weights"`
	metrics.Comparison
}

func evaluateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "evaluate --weights FILE (--data PATH | --home DIR)",
		Short: "Score a model on labelled images",
		Long: "Score a model on labelled images: on the test split where the data names one, and otherwise\n" +
			"on every image. With --home, on the images that a site holds out for testing.\n" +
			"Classes are matched to the model's by name.",
		Example: "  consilium evaluate --weights run/model.safetensors --data pneumoniamnist.npz\n" +
			"  consilium evaluate --weights model.safetensors --against local.safetensors --home site",
		Args: noArguments,
	}
	weights, asJSON, images := weightsFlag(cmd), jsonFlag(cmd), labelledFlags(cmd)
	specificity := cmd.Flags().Float64("specificity", 0.9, "give each class's sensitivity at this specificity")
	threshold := cmd.Flags().String("threshold", "", "name a class above the probability `P`, in place of the model's decision rule; P:CLASS says which")
	otherPath := cmd.Flags().String("against", "", "compare with the model in this `FILE`, on the same patients")
	predictions := cmd.Flags().String("predictions", "", "write each image's probabilities to this CSV `FILE`")
	trainer := cmd.Flags().String("trainer", "", runnerHelp)
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if !(*specificity > 0 && *specificity <= 1) {
			return usageError(fmt.Errorf("--specificity is %g; give a share above 0 and at most 1, such as 0.95", *specificity))
		}
		if _, err := predictionsFile(*predictions).check(); err != nil {
			return err
		}
		delegated, err := needsRunner(cmd, *weights, "trainer")
		if delegated {
			return trainersEvaluation{images, *trainer, *weights, *otherPath, *threshold, *predictions, *specificity, *asJSON}.run(cmd)
		}
		if err := cmp.Or(err, images.check(cmd)); err != nil {
			return err
		}
		m, generator, err := loadClassifier(*weights)
		if err != nil {
			return err
		}
		result := evaluation{Decision: m.Decision()}
		if cmd.Flags().Changed("threshold") {
			if result.Decision, err = setThreshold(m, *threshold); err != nil {
				return usageError(err)
			}
		}
		var other *model.Model
		if images.models = []string{*weights}; cmd.Flags().Changed("against") {
			images.models = append(images.models, *otherPath)
			if other, err = loadOther(*otherPath, m.Spec()); err != nil {
				return err
			}
		}
		src, err := images.open(cmd.Context(), m.Spec())
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, src.Close()) }()
		printSkipped(cmd.ErrOrStderr(), src.Skipped)
		printWarnings(cmd.ErrOrStderr(), src.LabelWarnings)
		set, err := images.choose(cmd.ErrOrStderr(), src)
		if err != nil {
			return err
		}
		result.Split, result.Skipped = images.split, append([]data.Skipped{}, src.Skipped...)
		if m.Spec().Multilabel {
			return findingsEvaluation{result, images, m, other, *specificity, *predictions, *asJSON}.run(cmd, set)
		}
		study, err := m.Study(cmd.Context(), set, *specificity)
		if err == nil && generator != nil {
			var scored report.Evaluation
			scored, err = generator.Evaluate(cmd.Context(), set, report.Scoring{})
			study.Reports = scored.WithReports().Reports
		}
		if err == nil && other != nil {
			result.Against = &against{Weights: *otherPath}
			if result.Against.Comparison, err = images.compare(cmd.Context(), study, set, other); err != nil {
				err = fmt.Errorf("model %s: %w", *otherPath, err)
			}
		}
		if err == nil && *predictions != "" {
			err = predictionsFile(*predictions).write(cmd.ErrOrStderr(), func(w io.Writer) error { return writePredictions(w, set, study.Outcomes) })
		}
		if err != nil {
			return err
		}
		w := cmd.OutOrStdout()
		if result.Study = study; *asJSON {
			return printJSON(w, result)
		}
		fmt.Fprint(w, images.heading())
		result.print(w, *weights, set.Classes(), images.by)
		return nil
	}
	return cmd
}

func (e evaluation) print(w io.Writer, weights string, classes []string, by string) {
	printStudy(w, e.Study, by)
	printDecision(w, e.Decision, classes)
	if e.Against != nil {
		fmt.Fprintln(w, "\nBoth models, on the same resamples of the same patients:")
		printAgainst(w, e.Metrics, e.Against.Comparison, weights, e.Against.Weights)
	}
}

func setThreshold(m *model.Model, text string) (*head.Decision, error) {
	if m.Spec().Multilabel {
		return nil, setFindingThreshold(m, m.Spec().Classes, text)
	}
	return applyThreshold(m, m.Spec().Classes, text)
}

// parseThreshold reads P or P:NAME. example is a name for its error.
func parseThreshold(text, example string) (p float64, name string, named bool, err error) {
	number, name, named := strings.Cut(text, ":")
	if p, _ = strconv.ParseFloat(number, 64); !(p > 0 && p < 1) { // what is no number is out of range
		err = fmt.Errorf("--threshold is %q; give a probability above 0 and below 1, such as 0.3 or 0.3:%s", text, example)
	}
	return p, name, named, err
}

type decider interface {
	Decision() *head.Decision
	SetDecision(*head.Decision)
}

// applyThreshold reads P or P:CLASS. The class defaults to that of the model's own threshold, and otherwise to the last.
func applyThreshold(m decider, classes []string, text string) (*head.Decision, error) {
	d := head.Decision{Rule: "threshold", Priors: slices.Repeat([]float64{1 / float64(len(classes))}, len(classes)), Class: len(classes) - 1}
	if own := m.Decision(); own != nil {
		if d.Priors = own.Priors; own.Threshold > 0 {
			d.Class = own.Class
		}
	}
	p, class, named, err := parseThreshold(text, classes[d.Class])
	if err != nil {
		return nil, err
	}
	if d.Threshold = p; named {
		if d.Class = slices.Index(classes, class); d.Class < 0 {
			return nil, fmt.Errorf("the model has no class %q; choose one of %s", class, strings.Join(classes, ", "))
		}
	}
	// A threshold from at_specificity is the probability of an image that must not be named.
	above := d
	above.Threshold = math.Nextafter(d.Threshold, 1)
	m.SetDecision(&above)
	return &d, nil
}

func loadOther(path string, like model.Spec) (*model.Model, error) {
	if err := need(path, "--against names no model; give it a file"); err != nil {
		return nil, err
	}
	other, err := loadWeights(path)
	if err != nil {
		return nil, err
	}
	if other.Spec().Multilabel != like.Multilabel {
		return nil, fmt.Errorf("model %s: one of the two names a class, and the other several findings; choose a model of the same task", path)
	}
	if err := other.Spec().CheckClasses(like.Classes); err != nil {
		return nil, fmt.Errorf("model %s: %w", path, err)
	}
	return other, nil
}
