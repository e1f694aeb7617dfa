package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"

	"github.com/spf13/cobra"

	"consilium/model"
	"consilium/model/data"
	"consilium/model/metrics"
	"consilium/model/report"
	"consilium/node"
)

func evaluateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "evaluate --weights FILE (--data PATH | --home DIR)",
		Short: "Score a model on labelled images",
		Long: "Score a model on labelled images: on the test split where the data names one, and otherwise\n" +
			"on every image. With --home, on the images that a site holds out for testing.\n" +
			"Classes are matched to the model's by name.",
		Example: "  consilium evaluate --weights run/model.safetensors --data pneumoniamnist.npz",
		Args:    noArguments,
	}
	weights, asJSON := weightsFlag(cmd), jsonFlag(cmd)
	path := cmd.Flags().String("data", "", dataHelp)
	var arrangement data.Arrangement
	arrangementFlags(cmd, &arrangement)
	home := cmd.Flags().String("home", "", "the `DIR` of a site, whose test images are used")
	specificity := cmd.Flags().Float64("specificity", 0.9, "give each class's sensitivity at this specificity")
	by := cmd.Flags().String("by", "", "also give the results for each value in this `COLUMN` of the manifest, such as sex")
	predictions := cmd.Flags().String("predictions", "", "write each image's probabilities to this CSV `FILE`")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if !(*specificity > 0 && *specificity <= 1) {
			return usageError(fmt.Errorf("--specificity is %g; give a share above 0 and at most 1, such as 0.95", *specificity))
		}
		if _, err := predictionsFile(*predictions).check(); err != nil {
			return err
		}
		if *path != "" && *home != "" {
			return usageError(errors.New("--data and --home both name images; drop one"))
		}
		if *path == "" && !cmd.Flags().Changed("data") && !cmd.Flags().Changed("home") {
			*home = os.Getenv(homeVariable)
		}
		if err := need(*path+*home, "no images are named; add --data PATH, or a site's --home DIR"); err != nil {
			return err
		}
		if *home != "" && !reflect.ValueOf(arrangement).IsZero() {
			return usageError(errors.New("a site's site.toml says how its data is arranged; drop the flags for that, or use --data"))
		}
		if err := arrangement.Check(); err != nil {
			return usageError(err)
		}
		m, generator, err := loadClassifier(*weights)
		if err != nil {
			return err
		}
		src, heading, err := openTestImages(cmd.Context(), *path, *home, m.Spec(), arrangement, *by)
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, src.Close()) }()
		printSkipped(cmd.ErrOrStderr(), src.Skipped)
		set, split := src.Test, "test"
		if !src.NamedTest {
			set, split = src.All, "all"
			fmt.Fprintln(cmd.ErrOrStderr(), "The data names no test split, so every image counts. Any that the model trained on will flatter it.")
		}
		study, err := m.Study(cmd.Context(), set, *specificity)
		if err == nil && generator != nil {
			var scored report.Evaluation
			scored, err = generator.Evaluate(cmd.Context(), set, report.Scoring{})
			study.Reports = scored.WithReports().Reports
		}
		if err == nil && *predictions != "" {
			err = predictionsFile(*predictions).write(cmd.ErrOrStderr(), func(w io.Writer) error { return writePredictions(w, set, study.Probabilities) })
		}
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), struct {
				metrics.Study
				Split   string         `json:"split"`
				Skipped []data.Skipped `json:"skipped"`
			}{study, split, append([]data.Skipped{}, src.Skipped...)})
		}
		if src.NamedTest {
			fmt.Fprintln(cmd.OutOrStdout(), heading)
		}
		printStudy(cmd.OutOrStdout(), study, *by)
		return nil
	}
	return cmd
}

const heldOutHeading = "On this site's held-out images:"

func openTestImages(ctx context.Context, path, home string, spec model.Spec, arrangement data.Arrangement, by string) (src *data.Source, heading string, err error) {
	if path != "" {
		o := spec.DataOptions()
		o.Arrangement, o.GroupColumn = arrangement, by
		src, err = data.Open(ctx, path, o)
		return src, fmt.Sprintf("On the test split of %s:", plain(path)), err
	}
	if src, err = node.Images(ctx, home, spec, by); err != nil {
		return nil, "", err
	}
	if src.Test.Len() == 0 {
		return nil, "", errors.Join(fmt.Errorf("the site in %s holds out no image for testing; add images, or a test folder", home), src.Close())
	}
	src.NamedTest = true // the site's own split counts as named
	return src, heldOutHeading, nil
}
