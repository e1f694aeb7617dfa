package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"consilium/model/census"
	"consilium/node/admin"
	"consilium/node/charter"
)

func censusCommand() *cobra.Command {
	return asking(&cobra.Command{Use: "census", Short: "Show what the sites hold together, and how this one differs"}, "", askCensus, printCensus)
}

func askCensus(site admin.Site, ctx context.Context) (*census.Report, error) {
	switch status, err := site.Status(ctx); {
	case err != nil || status.Census != nil:
		return status.Census, err
	case status.Kind != charter.Census:
		return nil, errors.New("this study is no census; name one with --study, or start one with 'consilium study propose NAME --kind census'")
	case status.Done:
		return nil, errors.New(strings.Join(status.Warnings, " "))
	}
	return nil, errors.New("the census is not summed yet; 'consilium status' says what it waits for")
}

func printCensus(w io.Writer, r *census.Report) {
	fmt.Fprintf(w, "%s hold %s images of %s patients.\n", plain(strings.Join(r.Sites, ", ")), humanize.Comma(r.Images), humanize.Comma(r.Patients))
	for _, rows := range r.Tables() {
		fmt.Fprintln(w)
		printTable(w, rows)
	}
	if r.Here != nil && len(r.Differences) == 0 {
		fmt.Fprintln(w, "\nThis site's images are like the others', as far as these figures show.")
	}
	for _, difference := range r.Differences {
		fmt.Fprintln(w, "\nAt this site:", plain(difference))
	}
	printRunWarnings(w, r.Warnings)
}
