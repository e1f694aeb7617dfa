package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"consilium/model"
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
	home, asJSON := homeFlag(cmd), jsonFlag(cmd)
	out := cmd.Flags().String("out", "", "the model `FILE` to write")
	weights := cmd.Flags().String("weights", "", "the model `FILE` to start from (default: the one that export writes)")
	force := cmd.Flags().Bool("force", false, "start from the federation's model even if it failed its checks")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := need(*out, "no file is named for the model; add --out FILE"); err != nil {
			return err
		}
		var result model.Personalisation
		file, notes := modelFile(*out), cmd.ErrOrStderr()
		file.permissions = 0o600
		err := file.write(notes, func(w io.Writer) error {
			m, err := startingModel(cmd.Context(), *weights, *home, *force)
			if err != nil {
				return err
			}
			bar := newProgress(notes)
			result, err = node.Personalise(cmd.Context(), *home, m, func(images admin.Images) { printFindings(notes, images) },
				func(done float64) { bar.advance("reading the images", done) })
			if bar.clear(); err != nil {
				return err
			}
			return m.Save(w)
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

// startingModel is the file's, and with none the one that the site exports.
func startingModel(ctx context.Context, path, home string, force bool) (*model.Model, error) {
	if path != "" {
		return model.Load(path)
	}
	file, err := os.CreateTemp("", "consilium-*.safetensors")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.Remove(file.Name()) }() // it holds only what every site has
	_, err = withSite(ctx, home, func(site admin.Site, ctx context.Context) (any, error) {
		return nil, site.Export(ctx, "best", force, file)
	})
	if err = errors.Join(err, file.Close()); err != nil {
		return nil, err
	}
	m, err := model.Load(file.Name())
	if err != nil { // without the scratch file's name, which would only confuse
		return nil, fmt.Errorf("the federation's model cannot be personalised: %w", errors.Unwrap(err))
	}
	return m, nil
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
