package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"consilium/model"
	"consilium/model/data"
)

func evaluateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "evaluate --weights FILE --data PATH",
		Short: "Score a model on labelled images",
		Long: "Score a model on labelled images: on the test split where the data names one, and otherwise\n" +
			"on every image. Classes are matched to the model's by name.",
		Example: "  consilium evaluate --weights run/model.safetensors --data pneumoniamnist.npz",
		Args:    noArguments,
	}
	weights, asJSON := weightsFlag(cmd), jsonFlag(cmd)
	path := cmd.Flags().String("data", "", "the `PATH` of a folder of class folders, or of a MedMNIST .npz")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *path == "" {
			return usageError(errors.New("no images are named; add --data PATH"))
		}
		m, err := loadWeights(*weights)
		if err != nil {
			return err
		}
		spec := m.Spec()
		src, err := data.Open(cmd.Context(), *path, data.Options{Size: spec.Size, Channels: spec.Channels, Classes: spec.Classes})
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
			fmt.Fprintf(cmd.OutOrStdout(), "On the test split of %s:\n", plain(*path))
		}
		printMetrics(cmd.OutOrStdout(), metrics)
		return nil
	}
	return cmd
}
