package main

import (
	"cmp"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"consilium/model/metrics"
	"consilium/node"
	"consilium/node/admin"
)

func trainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "train --out FILE",
		Short: "Train the charter's model on this site's images alone",
		Long: "Train the charter's model, for the charter's rounds, on this site's images alone: a pilot, and\n" +
			"a baseline for the federation's model. Nothing leaves the machine.",
		Args: noArguments,
	}
	home, asJSON := placeFlags(cmd), jsonFlag(cmd)
	out := cmd.Flags().String("out", "", "the model `FILE` to write")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := cmp.Or(need(*out, "no file is named for the model; add --out FILE"), refuseONNX(*out)); err != nil {
			return err
		}
		var test *metrics.Metrics
		err := modelFile(*out).write(cmd.ErrOrStderr(), func(w io.Writer) (err error) {
			test, err = node.TrainLocally(cmd.Context(), *home, w,
				func(images admin.Images) { printFindings(cmd.ErrOrStderr(), images) },
				func(round, rounds int, loss float64) {
					line := fmt.Sprintf("round %d/%d", round, rounds)
					if loss > 0 { // private training gives none
						line += fmt.Sprintf("  loss %.3f", loss)
					}
					fmt.Fprintln(cmd.ErrOrStderr(), line)
				})
			return err
		})
		if err != nil {
			return err
		}
		w := cmd.OutOrStdout()
		if *asJSON {
			return printJSON(w, map[string]any{"out": *out, "test": test})
		}
		fmt.Fprintf(w, "Wrote %s, trained on this site's images alone.\n", plain(*out))
		if test != nil {
			fmt.Fprintln(w, "\n"+heldOutHeading)
			printMetrics(w, *test)
		}
		return nil
	}
	return cmd
}
