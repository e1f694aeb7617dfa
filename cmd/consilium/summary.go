package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"consilium/node/admin"
)

func summaryCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "summary --out FILE",
		Short: "Write this site's report, the model card, as one HTML file",
		Args:  noArguments,
	}
	home, asJSON := placeFlags(cmd), jsonFlag(cmd)
	out := cmd.Flags().String("out", "", "the HTML `FILE` to write")
	tables := cmd.Flags().String("csv", "", "also write its tables as CSV files, in `DIR`")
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
			if !*images {
				report = report.ForSharing()
			}
			if err := report.Write(w); err != nil || *tables == "" {
				return err
			}
			return writeTables(*tables, report)
		})
	}
	return cmd
}

// writeTables puts a report's tables in a folder. Each replaces only an earlier one of its kind, since the folder may be the user's own.
func writeTables(dir string, report admin.Report) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return fmt.Errorf("%w; give --csv a folder that you may write to", err)
	}
	for _, t := range report.Tables() {
		heading := strings.Join(t.Rows[0][:2], ",")
		file := outFile{filepath.Join(dir, t.Name+".csv"), 0o666, startsWith(heading), "only a report's table is replaced, so choose another --csv"}
		if err := file.write(io.Discard, t.WriteCSV); err != nil {
			return err
		}
	}
	return nil
}
