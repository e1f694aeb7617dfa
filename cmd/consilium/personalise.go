package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"consilium/model"
	"consilium/model/lineage"
	"consilium/model/metrics"
	"consilium/node"
	"consilium/node/admin"
)

func personaliseCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "personalise --out FILE",
		Short: "Fit the model's last layer and calibration to this site's images",
		Long: "Fit the last layer, the calibration and the decision rule of the federation's model to this site's images.\n" +
			"The result is kept only if this site's validation images agree. Otherwise FILE holds the model unchanged.\n" +
			"Nothing leaves the machine.",
		Example: "  consilium personalise --out ours.safetensors",
		Args:    noArguments,
	}
	home, asJSON := placeFlags(cmd), jsonFlag(cmd)
	out := cmd.Flags().String("out", "", "the model `FILE` to write")
	weights := cmd.Flags().String("weights", "", "the model `FILE` to start from (default: the one that export writes)")
	force := cmd.Flags().Bool("force", false, "start from the federation's model even if it failed its checks")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := cmp.Or(need(*out, "no file is named for the model; add --out FILE"), refuseONNX(*out)); err != nil {
			return err
		}
		var result model.Personalisation
		file, notes := modelFile(*out), cmd.ErrOrStderr()
		file.permissions = 0o600
		err := file.write(notes, func(w io.Writer) error {
			from := *weights
			if from == "" {
				scratch, err := os.CreateTemp("", "consilium-*.safetensors")
				if err != nil {
					return err
				}
				defer func() { _ = os.Remove(scratch.Name()) }() // it holds only what every site has
				if from, err = scratch.Name(), exportTo(cmd.Context(), scratch, *home, *force); err != nil {
					return err
				}
			}
			m, err := model.Load(from)
			if err != nil && *weights == "" { // without the scratch file's name, which would only confuse
				return fmt.Errorf("the federation's model cannot be personalised: %w", errors.Unwrap(err))
			} else if err != nil {
				return err
			}
			bar := newProgress(notes)
			var studies lineage.Lineage
			result, studies, err = node.Personalise(cmd.Context(), *home, m, from, func(images admin.Images) { printFindings(notes, images) },
				func(done float64) { bar.advance("reading the images", done) })
			if bar.clear(); err != nil {
				return err
			}
			return studies.Save(w, m.Save)
		})
		if err != nil {
			return err
		}
		if printWarnings(notes, result.Warnings); *asJSON {
			return printJSON(cmd.OutOrStdout(), struct {
				Out string `json:"out"`
				model.Personalisation
			}{*out, result})
		}
		printPersonalisation(cmd.OutOrStdout(), plain(*out), result)
		return nil
	}
	return cmd
}

// exportTo writes the model that the site exports by default, and closes the file.
func exportTo(ctx context.Context, file *os.File, home node.Place, force bool) error {
	_, err := withSite(ctx, home, func(site admin.Site, ctx context.Context) (any, error) {
		return nil, site.Export(ctx, "best", force, file)
	})
	return errors.Join(err, file.Close())
}

func printPersonalisation(w io.Writer, out string, p model.Personalisation) {
	switch {
	case !p.Kept:
		fmt.Fprintf(w, "Wrote %s, which is the model unchanged: %s.\n", out, p.Reason)
	case p.Refitted:
		fmt.Fprintf(w, "Wrote %s, personalised: its last layer is fitted to this site's images, and %s.\n", out, p.Reason)
	default:
		fmt.Fprintf(w, "Wrote %s, personalised: it is calibrated to this site's images, and %s.\n", out, p.Reason)
	}
	if p.After != nil {
		row := func(name string, m metrics.Metrics) []string {
			return []string{name, threePlaces(m.Loss), threePlaces(m.Accuracy), threePlaces(m.MacroF1)}
		}
		fmt.Fprintf(w, "\nOn this site's %d validation images:\n", p.Before.Count)
		printTable(w, [][]string{{"model", "loss", "accuracy", "macro-F1"}, row("as it was", p.Before), row("personalised, cross-validated", *p.After)})
	}
	if p.Kept {
		fmt.Fprintln(w, "\nIt is made from this site's patients with no privacy noise, so keep it here. 'consilium evaluate --against' compares it on the test images.")
	}
}
