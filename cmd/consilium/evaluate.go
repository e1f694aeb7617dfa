package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"consilium/model"
	"consilium/model/data"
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
	path := cmd.Flags().String("data", "", "the `PATH` of a folder of class folders, or of a MedMNIST .npz")
	home := cmd.Flags().String("home", "", "the `DIR` of a site, whose test images are used")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *path != "" && *home != "" {
			return usageError(errors.New("--data and --home both name images; drop one"))
		}
		if *path == "" && !cmd.Flags().Changed("data") && !cmd.Flags().Changed("home") {
			*home = os.Getenv(homeVariable)
		}
		if err := need(*path+*home, "no images are named; add --data PATH, or a site's --home DIR"); err != nil {
			return err
		}
		m, err := loadWeights(*weights)
		if err != nil {
			return err
		}
		src, heading, err := openTestImages(cmd.Context(), *path, *home, m.Spec())
		if err != nil {
			return err
		}
		printSkipped(cmd.ErrOrStderr(), src.Skipped)
		set, split := src.Test, "test"
		if !src.NamedTest {
			set, split = src.All, "all"
			fmt.Fprintln(cmd.ErrOrStderr(), "The data names no test split, so every image counts. Any that the model trained on will flatter it.")
		}
		metrics, _, err := m.Evaluate(cmd.Context(), set)
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), struct {
				model.Metrics
				Split   string         `json:"split"`
				Skipped []data.Skipped `json:"skipped"`
			}{metrics, split, append([]data.Skipped{}, src.Skipped...)})
		}
		if src.NamedTest {
			fmt.Fprintln(cmd.OutOrStdout(), heading)
		}
		printMetrics(cmd.OutOrStdout(), metrics)
		return nil
	}
	return cmd
}

const heldOutHeading = "On this site's held-out images:"

func openTestImages(ctx context.Context, path, home string, spec model.Spec) (src *data.Source, heading string, err error) {
	if path != "" {
		src, err = data.Open(ctx, path, data.Options{Size: spec.Size, Channels: spec.Channels, Classes: spec.Classes})
		return src, fmt.Sprintf("On the test split of %s:", plain(path)), err
	}
	images, err := node.Images(ctx, home, spec)
	if err != nil {
		return nil, "", err
	}
	if images.Test.Len() == 0 {
		return nil, "", fmt.Errorf("the site in %s holds out no image for testing; add images, or a test folder", home)
	}
	return &data.Source{Test: images.Test, NamedTest: true, Skipped: images.Skipped}, heldOutHeading, nil
}
