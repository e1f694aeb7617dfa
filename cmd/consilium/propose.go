package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"reflect"

	"github.com/spf13/cobra"

	"consilium/aggregate"
	"consilium/model/data"
	"consilium/node"
	"consilium/node/admin"
	"consilium/node/charter"
	"consilium/node/task"
	"consilium/node/task/tasks"
)

func studyCommand() *cobra.Command {
	start := motionCommand(aggregate.Begin, "End the running study where it stands, and begin one that all have accepted", []string{"NAME"}, func(r *admin.Request, args []string) error {
		r.Name = args[0]
		return nil
	})
	start.Use = "start NAME"
	return parent("study", "Propose the consortium's next study, or answer a proposal", proposeCommand(), studyListCommand(), studyShowCommand(), acceptCommand(), declineCommand(), studyWaitCommand(), start)
}

// partFlags adds what a site brings to a study. Whatever is not given stays as in site.toml.
func partFlags(cmd *cobra.Command) func() (node.Part, error) {
	var given node.Settings
	flags := cmd.Flags()
	flags.StringVar(&given.Data, "data", "", dataHelp+" (default: those in site.toml)")
	arrangementFlags(cmd, &given.Images)
	roleFlags(cmd, &given)
	trainer := flags.String("trainer", "", trainerHelp)
	none := flags.Bool("no-data", false, "only relay and vote in this study")
	cmd.MarkFlagsMutuallyExclusive("no-data", "data")
	cmd.MarkFlagsMutuallyExclusive("no-data", "trainer")
	return func() (part node.Part, err error) {
		if part.PublishSiteResults = given.PublishSiteResults; flags.Changed("role") {
			part.Role = &given.Role
		}
		if !reflect.DeepEqual(given.Images, data.Arrangement{}) {
			part.Images = &given.Images
		}
		if flags.Changed("trainer") {
			part.Trainer, err = node.NewTrainer(*trainer)
		}
		if err := errors.Join(err, given.Images.Check()); err != nil {
			return part, usageError(err)
		}
		switch {
		case *none:
			part.Data = new("")
		case flags.Changed("data"):
			if err := need(given.Data, "--data is empty; name the images, or give --no-data"); err != nil {
				return part, err
			}
			given.Data, err = filepath.Abs(given.Data)
			part.Data = &given.Data
		}
		return part, err
	}
}

func proposeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "propose NAME",
		Short: "Put a study to the members, and accept it",
		Long: "Put a study to the members, and accept it for this site. It begins when all have accepted, and the study before it is done.\n" +
			"Its settings start from the defaults, as those of 'charter new' do.",
		Example: "  consilium study propose stock --kind census\n" +
			"  consilium study propose triage --classes normal,pneumonia --set rounds=20\n" +
			"  consilium study propose vendor --kind evaluate --weights theirs.safetensors",
		Args: arguments("NAME"),
	}
	flags, home, asJSON := cmd.Flags(), homeFlag(cmd), jsonFlag(cmd)
	kind := flags.String("kind", "", "the `KIND` of study: train (the default), evaluate or census")
	classes := flags.StringSlice("classes", nil, "the classes' `NAMES`, separated by commas (default: those of the weights, or of the study before)")
	weights := flags.String("weights", "", "the model `FILE` to evaluate, or to train from")
	about := flags.String("about", "", "a few words of `TEXT` for the other admins")
	readSettings, readPart := settingsFlags(cmd, tasks.Defaults()), partFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx, notes := cmd.Context(), cmd.ErrOrStderr()
		var first []string
		if flags.Changed("kind") {
			first = append(first, "study.kind="+*kind)
		}
		if flags.Changed("weights") {
			first = append(first, "model.init="+*weights)
		}
		part, err := readPart()
		if err := errors.Join(err, usageError(charter.CheckStudyName(args[0]))); err != nil {
			return err
		}
		chosen, err := readSettings(first...)
		if err != nil {
			return err
		}
		var members []charter.Member
		card, err := withSite(ctx, node.Place{Dir: *home}, func(site admin.Site, ctx context.Context) (_ admin.ModelCard, err error) {
			if members, err = site.Members(ctx); err != nil {
				return admin.ModelCard{}, err
			}
			return site.ModelCard(ctx)
		})
		if err != nil {
			return err
		}
		if needClasses(chosen, *classes) != nil && len(card.Classes) > 0 {
			*classes = card.Classes
		}
		if err := needClasses(chosen, *classes); err != nil {
			return err
		}
		if delegator, ok := tasks.ForSettings(chosen).(task.Delegator); ok && chosen.Model.Init == "" {
			start, err := node.TrainersModel(ctx, *home, part)
			if err == nil {
				*classes, err = delegator.StartFrom(&chosen, start, *classes)
			}
			if err != nil {
				return err
			}
		}
		c, err := draftCharter(notes, chosen, *classes, members, nil)
		if err != nil {
			return err
		}
		answered, err := node.Propose(ctx, *home, args[0], *about, c, part, chosen.InitFiles()...)
		if err != nil {
			return err
		}
		return printAccepted(cmd, c, answered, *asJSON)
	}
	return cmd
}

func acceptCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "accept NAME",
		Short: "Agree to a study, and name this site's data for it",
		Long:  "Agree to a study, once this site's data has been read as the study would read it. 'study show' describes it first.\nUntil it begins, accepting again changes the data.",
		Args:  arguments("NAME"),
	}
	home, asJSON, readPart := homeFlag(cmd), jsonFlag(cmd), partFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		part, err := readPart()
		if err != nil {
			return err
		}
		c, err := node.Proposed(cmd.Context(), *home, args[0])
		if err != nil {
			return err
		}
		answered, err := node.Accept(cmd.Context(), *home, c, part)
		if err != nil {
			return err
		}
		return printAccepted(cmd, c, answered, *asJSON)
	}
	return cmd
}

func printAccepted(cmd *cobra.Command, c *charter.Charter, a admin.Answered, asJSON bool) error {
	w := cmd.OutOrStdout()
	printFindings(cmd.ErrOrStderr(), a.Images)
	if task.Can[task.Drafter](tasks.For(c)) {
		fmt.Fprintln(cmd.ErrOrStderr(), recitalNotice)
	}
	if asJSON {
		return printJSON(w, a)
	}
	fmt.Fprintf(w, "This site has accepted %s (%.12s).\n", plain(a.Name), a.Federation)
	printTerms(w, c)
	if a.Earlier != nil {
		fmt.Fprintln(w, plain(a.Earlier.String()))
	}
	if a.State == admin.Running {
		a.Why = "It is running. Stop the node and start it again, and it takes part."
	}
	fmt.Fprintln(w, plain(a.Why))
	return nil
}

// printTerms is what an admin agrees to: all that differs from the defaults.
func printTerms(w io.Writer, c *charter.Charter) {
	fmt.Fprintf(w, "Its kind is %s, and its classes are %s.\n", c.StudyKind(), plain(listOr(c.Classes, "not fixed")))
	var changed []string
	for _, key := range tasks.Used(&c.Settings) {
		if key.Value != key.Default && key.Value != key.Blank {
			changed = append(changed, fmt.Sprintf("%s=%.80s", key.Key, key.Value))
		}
	}
	fmt.Fprintf(w, "Settings other than the defaults: %s.\n", plain(listOr(changed, "none")))
	if c.Private() {
		fmt.Fprintf(w, "By accepting, a site consents to spend up to ε = %g at δ = %g for each %s.\n", c.Privacy.Epsilon, c.Privacy.Delta, c.Privacy.Protects())
	} else {
		fmt.Fprintln(w, "Differential privacy is off.")
	}
}

func declineCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "decline NAME",
		Short: "Refuse a study, or take back an acceptance",
		Long:  "Refuse a study that has not begun, which ends it for all members. To let it run without this site's data, use 'study accept --no-data'.",
		Args:  arguments("NAME"),
	}
	home, asJSON := homeFlag(cmd), jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		c, err := node.Proposed(cmd.Context(), *home, args[0])
		if err != nil {
			return err
		}
		answered, err := node.Decline(cmd.Context(), *home, c)
		switch {
		case err != nil:
			return err
		case *asJSON:
			return printJSON(cmd.OutOrStdout(), answered.Study)
		}
		fmt.Fprintf(cmd.OutOrStdout(), "This site has declined %s, and will bring no data to it.\n", plain(answered.Name))
		return nil
	}
	return cmd
}
