package main

import (
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"consilium/testnet"
	"consilium/testnet/sweep"
)

func sweepCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "sweep --vary KEY=V1,V2... --out DIR",
		Short: "Simulate each value of a setting over several seeds",
		Long: "Simulate each value of a setting over several seeds, and write the means and their 95% intervals\n" +
			"as CSV and plots. After an interruption, the same command carries on from the runs that finished.",
		Example: "  consilium sweep --vary exchange.density=0.01,0.1,1 --out density\n" +
			"  consilium sweep --data scans --vary sites=3,9 --vary split=iid,clustered --seeds 5 --out sites",
		Args: noArguments,
	}
	var o testnet.Options
	var s sweep.Options
	flags, asJSON := cmd.Flags(), jsonFlag(cmd)
	flags.StringArrayVar(&s.Vary, "vary", nil, "the values to try, as `KEY=V1,V2`, of a charter key, sites or split; repeat it for a grid")
	flags.IntVar(&s.Seeds, "seeds", 3, "how many seeds to run, counting up from --seed")
	flags.StringVar(&s.Out, "out", "", "keep the results, the tables and the plots in `DIR`")
	flags.BoolVar(&s.Force, "force", false, "discard the sweep that --out holds, and start afresh")
	flags.StringSliceVar(&o.Compare, "compare", nil, "also train `NAMES` from pooled, alone and dense, separated by commas")
	readPartition := partitionFlags(cmd, &o, 5)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := need(s.Out, "no folder is named; add --out DIR"); err != nil {
			return err
		}
		if name, _ := flags.GetString("preset"); flags.Changed("preset") && s.Vary == nil {
			preset, err := testnet.FindPreset(name)
			if err != nil {
				return usageError(err)
			}
			if preset.Vary != "" {
				s.Vary = []string{preset.Vary}
			}
		}
		s.Fixed, _ = flags.GetStringArray("set")
		for _, key := range []string{"rounds", "sites", "split"} {
			if flags.Changed(key) {
				s.Fixed = append(s.Fixed, key)
			}
		}
		if err := s.Check(); err != nil {
			return usageError(err)
		}
		base := o
		s.Resolve = func(point []sweep.Choice) (testnet.Options, error) {
			o = base
			var varied []string
			for _, choice := range point {
				if choice.Key != "sites" && choice.Key != "split" {
					varied = append(varied, choice.String())
				} else if err := flags.Set(choice.Key, choice.Value); err != nil {
					return o, usageError(fmt.Errorf("%s cannot be %q; give it a whole number", choice.Key, choice.Value))
				}
			}
			err := readPartition(varied...)
			return o, err
		}
		return runSweep(cmd, s, *asJSON)
	}
	return cmd
}

func runSweep(cmd *cobra.Command, s sweep.Options, asJSON bool) error {
	progress := newProgress(cmd.ErrOrStderr())
	s.Watcher = progress.watcher()
	s.Starting = func(text string) {
		progress.line("%s", plain(text))
		progress.run = ""
	}
	summary, err := sweep.Run(cmd.Context(), s)
	progress.clear()
	switch {
	case summary == nil:
	case !asJSON:
		printSweep(cmd.OutOrStdout(), summary, s.Out)
	case err == nil:
		return printJSON(cmd.OutOrStdout(), summary)
	default:
		_ = printJSON(cmd.OutOrStdout(), summary) // the failed runs matter more
	}
	return err
}

func printSweep(w io.Writer, summary *sweep.Summary, out string) {
	metrics := summary.Leading()
	rows := [][]string{slices.Concat(summary.Vary, []string{"model", "runs"}, metrics)}
	for _, point := range summary.Points {
		for _, model := range summary.Models() {
			row := append(summary.Values(point), model, strconv.Itoa(len(point.Seeds)))
			for _, metric := range metrics {
				row = append(row, estimateText(point.Scores[model][metric], metric))
			}
			rows = append(rows, row)
		}
	}
	fmt.Fprintln(w)
	printTable(w, rows)
	fmt.Fprintf(w, "\nEach figure is a mean over seeds, ± the half-width of its 95%% interval if there are two or more.\n"+
		"%s holds summary.csv, runs.csv and plots.\n", plain(out))
}

func estimateText(e sweep.Estimate, metric string) string {
	switch {
	case e.N == 0:
		return "-"
	case metric == "update_bytes":
		return humanize.Bytes(uint64(e.Mean))
	case e.Interval == nil:
		return threePlaces(e.Mean)
	}
	return threePlaces(e.Mean) + " ± " + threePlaces(e.Interval[1]-e.Mean)
}
