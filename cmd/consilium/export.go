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
		Long: "Write the federation's model as a safetensors file, which predict, explain and evaluate read.\n" +
			"Every site gets the same bytes for the same round. A model that is unscored, has raised an alert,\n" +
			"or is no better than always naming the commonest class is written only with --force.",
		Example: "  consilium export --out model.safetensors",
		Args:    noArguments,
	}
	home, asJSON := placeFlags(cmd), jsonFlag(cmd)
	round := cmd.Flags().String("round", "best", "the `ROUND`: best (on validation), last or a number")
	force := cmd.Flags().Bool("force", false, "write a model that failed its checks")
	out := cmd.Flags().String("out", "", "the model `FILE` to write")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if _, err := strconv.Atoi(*round); err != nil && *round != "best" && *round != "last" {
			return usageError(fmt.Errorf("there is no round %q; give --round best, last or a number", *round))
		}
		return download(cmd, *home, modelFile(*out), *asJSON, "", func(site admin.Site, ctx context.Context, w io.Writer) error {
			if err := site.Export(ctx, *round, *force, w); err != nil {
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
		hash := sha256.New()
		err := file.write(cmd.ErrOrStderr(), func(w io.Writer) error { return get(site, ctx, io.MultiWriter(w, hash)) })
		return fmt.Sprintf("%x", hash.Sum(nil)), err
	})
	if err != nil {
		return err
	}
	if asJSON {
		return printJSON(cmd.OutOrStdout(), map[string]string{"out": file.path, "sha256": digest})
	}
	fmt.Fprintf(cmd.OutOrStdout(), "Wrote %s, with SHA-256 %s.\n%s", plain(file.path), digest, remark)
	return nil
}
