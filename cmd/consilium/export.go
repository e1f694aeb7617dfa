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
			"Every site gets the same bytes for the same round.",
		Example: "  consilium export --round best --out model.safetensors",
		Args:    noArguments,
	}
	home, asJSON := homeFlag(cmd), jsonFlag(cmd)
	round := cmd.Flags().String("round", "last", "the `ROUND`: last, best (on validation) or a number")
	out := cmd.Flags().String("out", "", "the model `FILE` to write")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if _, err := strconv.Atoi(*round); err != nil && *round != "best" && *round != "last" {
			return usageError(fmt.Errorf("there is no round %q; give --round best, last or a number", *round))
		}
		return download(cmd, *home, modelFile(*out), *asJSON, "", func(site admin.Site, ctx context.Context, w io.Writer) error {
			return site.Export(ctx, *round, true, w)
		})
	}
	return cmd
}

func summaryCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "summary --out FILE",
		Short: "Write this site's report, the model card, as one HTML file",
		Args:  noArguments,
	}
	home, asJSON := homeFlag(cmd), jsonFlag(cmd)
	out := cmd.Flags().String("out", "", "the HTML `FILE` to write")
	images := cmd.Flags().Bool("images", false, "add patients' images with their heat maps and file names, and this site's own notices and trainer's errors")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		file, remark := outFile{*out, 0o666, startsWith(admin.ReportStart), "only a report is replaced, so choose another --out"}, ""
		if *images {
			file.permissions, remark = 0o600, "It holds patients' images: keep it at this site.\n"
		}
		return download(cmd, *home, file, *asJSON, remark, func(site admin.Site, ctx context.Context, w io.Writer) error {
			report, err := admin.Gather(ctx, site, *images)
			if err != nil {
				return err
			}
			if !*images { // notices are this site's exact scores, and a trainer may print patients' names
				report.Status.Notices, report.Status.Trainer = nil, nil
			}
			return report.Write(w)
		})
	}
	return cmd
}

func backupCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "backup --out FILE",
		Short: "Copy all of the site but its images to one file",
		Long:  "Copy all of the site but its images to one file, secret keys included. The node may be running.",
		Args:  noArguments,
	}
	home, asJSON := homeFlag(cmd), jsonFlag(cmd)
	out := cmd.Flags().String("out", "", "the `FILE` to write, which only you can read")
	force := cmd.Flags().Bool("force", false, "replace the file, once the new backup is whole")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return download(cmd, *home, backupFile(*out, *force), *asJSON, "It holds this site's secret keys, unencrypted: keep it safe.\n", admin.Site.Backup)
	}
	return cmd
}

// download writes what a site gives to the file that --out names.
func download(cmd *cobra.Command, home string, file outFile, asJSON bool, remark string, get func(admin.Site, context.Context, io.Writer) error) error {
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

func restoreCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Make a home from a backup",
		Long: "Make a home from a backup, once that has passed an audit. The home must have no store.\n" +
			"Never run the old home and the restored one at once: they are the same member.",
		Args: arguments("FILE"),
	}
	home, asJSON := homeFlag(cmd), jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := node.Restore(cmd.Context(), *home, args[0]); err != nil {
			return err
		}
		status, err := withSite(cmd.Context(), *home, admin.Site.Status)
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), status)
		}
		fmt.Fprintf(cmd.OutOrStdout(), "Restored %s at round %d of %d. 'consilium doctor' checks that it finds its images,\n"+
			"and 'consilium run' catches up with the others.\n", plain(status.Name), status.Round, status.Rounds)
		return nil
	}
	return cmd
}
