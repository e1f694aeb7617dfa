package main

import (
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"consilium/model/external"
	"consilium/node/charter"
	"consilium/node/task/tasks"
	"consilium/testnet"
	"consilium/testnet/partition"
)

const trainerHelp = "the `COMMAND` that trains an external model, or 'python -m consilium.torch' to run a built-in one on a GPU; it is split at spaces, with quotes heeded, and no shell reads it"

func simulateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "simulate",
		Short: "Train one model across several sites on this machine",
		Long: "Train one model across several sites on this machine. Each site is a whole node, with its own\n" +
			"libp2p host on 127.0.0.1, its own store and its own share of the images.",
		Example: "  consilium simulate --out run\n" +
			"  consilium simulate --data pneumoniamnist.npz --split dirichlet:1 --compare pooled,alone,dense",
		Args: noArguments,
	}
	var o testnet.Options
	flags, asJSON := cmd.Flags(), jsonFlag(cmd)
	flags.StringSliceVar(&o.Compare, "compare", nil, "also train `NAMES` from pooled, alone and dense, separated by commas")
	flags.StringVar(&o.Out, "out", "", "keep the model, the results, heat maps and each site's home in `DIR`")
	flags.BoolVar(&o.Force, "force", false, "replace the run that --out holds")
	readPartition := partitionFlags(cmd, &o, 5)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := readPartition(); err != nil {
			return err
		}
		progress := newProgress(cmd.ErrOrStderr())
		o.Watcher = progress.watcher()
		result, err := testnet.Simulate(cmd.Context(), o)
		progress.clear()
		if errors.Is(err, external.ErrOwnModel) {
			return usageError(err)
		} else if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), result)
		}
		printSummary(cmd.OutOrStdout(), result, o.Out)
		return nil
	}
	return cmd
}

// partitionFlags adds the flags that deal one data set out to sites, and returns what completes and checks o.
// That takes the settings which a sweep varies.
func partitionFlags(cmd *cobra.Command, o *testnet.Options, sites int) func(varied ...string) error {
	flags := cmd.Flags()
	flags.StringVar(&o.Data, "data", "", dataHelp+" (default: synthetic lung phantoms)")
	arrangementFlags(cmd, &o.Arrangement)
	classesFlag(cmd, &o.Classes)
	flags.StringVar(&o.Trainer, "trainer", "", trainerHelp)
	flags.IntVar(&o.TrainerAt, "trainer-at", 0, "give only the first `N` sites the --trainer of a built-in model (default: all)")
	flags.StringVar(&o.Cache, "cache", "", "keep a frozen encoder's features of the images in `DIR`, for later runs")
	flags.IntVar(&o.Sites, "sites", sites, "the number of sites")
	flags.IntVar(&o.ValidateAt, "validate-at", 0, "keep the last `N` sites out of training, and test the model on all their images")
	flags.StringVar(&o.Split, "split", "iid", "how patients are dealt to sites: "+partition.Rules)
	settings := presetFlag(cmd, o, settingsFlags(cmd, testnet.Defaults()))
	return func(varied ...string) (err error) {
		if o.Settings, err = settings(varied...); err != nil {
			return err
		}
		if o.TaskChosen = choseTask(cmd, varied...); flags.Changed("data") && o.Data == "" {
			return usageError(errors.New("--data is empty; name the images, or drop it to use synthetic ones"))
		}
		if strings.HasPrefix(o.Split, "by:") && !flags.Changed("sites") {
			o.Sites = 0
		}
		return usageError(o.Check())
	}
}

// settingsFlags adds --set and its two short forms, and returns what applies them after the first assignments.
func settingsFlags(cmd *cobra.Command, settings charter.Settings) func(first ...string) (charter.Settings, error) {
	cmd.Flags().Int("rounds", settings.Rounds, "the number of rounds")
	cmd.Flags().Int64("seed", settings.Seed, "seeds the initial weights, the splits and the training")
	assignments := cmd.Flags().StringArray("set", nil, "set a charter key, as `KEY=VALUE`; may be repeated")
	return func(first ...string) (charter.Settings, error) {
		settings, assignments := settings, slices.Concat(first, *assignments)
		for _, key := range []string{"rounds", "seed"} {
			if flag := cmd.Flags().Lookup(key); flag.Changed {
				assignments = append(assignments, key+"="+flag.Value.String())
			}
		}
		chosen, err := tasks.Configure(&settings, assignments...)
		if err != nil {
			return settings, usageError(err)
		}
		err = tasks.Adapt(&settings, chosen)
		return settings, err
	}
}
