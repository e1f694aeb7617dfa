package main

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"strconv"

	"github.com/spf13/cobra"

	"consilium/node"
	"consilium/node/admin"
)

func exportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "export --out FILE",
		Short: "Write the federation's model to a file",
		Long: "Write the federation's model. A .safetensors file is for predict, explain and evaluate, and an .onnx file for other programs.\n" +
			"Every site gets the same bytes for the same round. A model that is unscored, has raised an alert,\n" +
			"or is no better than always naming the commonest class is written only with --force.",
		Example: "  consilium export --out model.safetensors\n  consilium export --weights run/model.safetensors --out model.onnx",
		Args:    noArguments,
	}
	home, asJSON := placeFlags(cmd), jsonFlag(cmd)
	round := cmd.Flags().String("round", "best", "the `ROUND`: best (on validation), last or a number")
	force := cmd.Flags().Bool("force", false, "write a model that failed its checks")
	out := cmd.Flags().String("out", "", "the model `FILE` to write: .safetensors or .onnx")
	weights := cmd.Flags().String("weights", "", "turn this model `FILE` into ONNX, in place of a site's model")
	for _, flag := range []string{"home", "study", "round", "force"} {
		cmd.MarkFlagsMutuallyExclusive("weights", flag)
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if _, err := strconv.Atoi(*round); err != nil && *round != "best" && *round != "last" {
			return usageError(fmt.Errorf("there is no round %q; give --round best, last or a number", *round))
		}
		file, err := exportFile(*out)
		if err != nil {
			return err
		}
		if *weights != "" {
			return exportWeights(cmd, *weights, file, *asJSON)
		}
		return download(cmd, *home, file, *asJSON, "", func(site admin.Site, ctx context.Context, w io.Writer) error {
			if err := inFormatOf(file, w, func(w io.Writer) error { return site.Export(ctx, *round, *force, w) }); err != nil {
				return err
			}
			status, err := site.Status(ctx)
			if *round == "best" && !*asJSON && err == nil {
				fmt.Fprintf(cmd.OutOrStdout(), "This is the model of round %d, of %d finished.\n", status.ChosenRound, status.Round)
			}
			printWarnings(cmd.ErrOrStderr(), status.Warnings)
			return err
		})
	}
	return cmd
}

// download writes what a site gives to the file that --out names.
func download(cmd *cobra.Command, home node.Place, file outFile, asJSON bool, remark string, get func(admin.Site, context.Context, io.Writer) error) error {
	if err := need(file.path, "no file is named; add --out FILE"); err != nil {
		return err
	}
	digest, err := withSite(cmd.Context(), home, func(site admin.Site, ctx context.Context) (string, error) {
		return writeHashed(cmd, file, func(w io.Writer) error { return get(site, ctx, w) })
	})
	if err != nil {
		return err
	}
	return printWritten(cmd, file, digest, asJSON, remark)
}

func writeHashed(cmd *cobra.Command, file outFile, fill func(io.Writer) error) (digest string, _ error) {
	hash := sha256.New()
	err := file.write(cmd.ErrOrStderr(), func(w io.Writer) error { return fill(io.MultiWriter(w, hash)) })
	return fmt.Sprintf("%x", hash.Sum(nil)), err
}

func printWritten(cmd *cobra.Command, file outFile, digest string, asJSON bool, remark string) error {
	if asJSON {
		return printJSON(cmd.OutOrStdout(), map[string]string{"out": file.path, "sha256": digest})
	}
	fmt.Fprintf(cmd.OutOrStdout(), "Wrote %s, with SHA-256 %s.\n%s", plain(file.path), digest, remark)
	return nil
}
