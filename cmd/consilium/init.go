package main

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"consilium/gossip"
	"consilium/model/external"
	"consilium/node"
	"consilium/node/task"
	"consilium/node/task/tasks"
)

func initCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "init --name NAME",
		Short: "Make a site's home, with its keys and its public card",
		Long: "Make a site's home: its secret keys, its editable site.toml and its public card.toml.\n" +
			"Nothing is overwritten.",
		Example: "  consilium init --name north --data /srv/scans\n" +
			"  consilium init --name hub --listen /ip4/0.0.0.0/tcp/4710 --announce /dns4/hub.example/tcp/4710",
		Args: noArguments,
	}
	var s node.Settings
	flags, home, asJSON := cmd.Flags(), homeFlag(cmd), jsonFlag(cmd)
	flags.StringVar(&s.Name, "name", "", "the `NAME` by which the other members know this site")
	flags.StringVar(&s.Data, "data", "", dataHelp+" (default: the site only relays and votes)")
	arrangementFlags(cmd, &s.Images)
	flags.StringSliceVar(&s.Listen, "listen", nil, "a `MULTIADDR` to listen on; may be repeated (default none: the site only dials out)")
	flags.StringSliceVar(&s.Announce, "announce", nil, "the `MULTIADDR` at which others reach this site, if it is not --listen; may be repeated")
	flags.StringVar(&s.Admin, "admin", "", "the loopback `HOST:PORT` of the admin API (default: any free port of 127.0.0.1)")
	roleFlags(cmd, &s)
	trainer := flags.String("trainer", "", trainerHelp)
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if err := need(s.Name, "the site has no name; add --name NAME"); err != nil {
			return err
		}
		if slices.Equal(s.Listen, []string{"none"}) {
			s.Listen = nil
		}
		if flags.Changed("trainer") {
			if s.Trainer, err = node.NewTrainer(*trainer); err != nil {
				return usageError(err)
			}
		}
		if err := cmp.Or(s.Check(), gossip.CheckListen(s.Listen)); err != nil {
			return usageError(err)
		}
		if flags.Changed("data") {
			if err := need(s.Data, "--data is empty; name the images, or drop it for a site that only relays and votes"); err != nil {
				return err
			}
			if s.Data, err = filepath.Abs(s.Data); err != nil {
				return err
			}
		}
		self, err := node.Init(*home, s)
		if err != nil {
			return err
		}
		if len(s.Listen) > 0 && len(self.Addresses) == 0 {
			fmt.Fprintln(cmd.ErrOrStderr(), "Warning: others cannot dial a --listen address of 0.0.0.0, :: or port 0, so the card gives none.\n"+
				"Put the public address in announce in site.toml, and in addresses in card.toml.")
		}
		if s.Trainer != nil {
			offerModel(cmd, *home)
		}
		card, w := filepath.Join(*home, "card.toml"), cmd.OutOrStdout()
		if *asJSON {
			return printJSON(w, map[string]any{"name": self.Name, "home": *home, "card": card, "addresses": append([]string{}, self.Addresses...)})
		}
		printMembers(w, self)
		if s.Data == "" && s.Trainer == nil {
			fmt.Fprintln(w, "\nIt has no images, so it will only relay and vote.")
		}
		fmt.Fprintf(w, "\nSend %s to whoever writes the charter; it holds no secret.\nThen run 'consilium join' with the charter that comes back.\n", plain(card))
		return nil
	}
	return cmd
}

// roleFlags adds what a site's admin decides about its part in a study.
func roleFlags(cmd *cobra.Command, s *node.Settings) {
	cmd.Flags().TextVar(&s.Role, "role", s.Role, "the site's `ROLE`: train, or validate to add nothing to the model and test it on all the images")
	cmd.Flags().BoolVar(&s.PublishSiteResults, "publish-site-results", false, "let the other members see this site's own test result")
}

// offerModel only warns of a failure, since one card with a model is enough for a charter.
func offerModel(cmd *cobra.Command, home string) {
	notes := cmd.ErrOrStderr()
	fmt.Fprintln(notes, "Asking the trainer for its model.")
	offered, err := node.OfferModel(cmd.Context(), home)
	if device, ok := errors.AsType[external.NoModelError](err); ok {
		fmt.Fprintf(notes, "It will run the charter's built-in model, on %s.\n", plain(device.Device))
		return
	} else if err != nil {
		fmt.Fprintf(notes, "Warning: %s\nThe card names no model, so a charter must take it from another. The command can be mended in site.toml.\n", err)
		return
	}
	fmt.Fprintf(notes, "The card names the trainer's model, of %s shared values. If the charter starts from it, every member gets those first weights.\n",
		humanize.Comma(int64(offered.Values)))
}

func joinCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "join FILE",
		Short: "Bind a home to a charter, or to an invitation",
		Long: "Bind a home to a charter, or to the invitation that 'members add' writes. It takes the charter's\n" +
			"pretrained weights if they lie beside FILE. Joining the same federation again only takes in those and the addresses.",
		Args: arguments("FILE"),
	}
	home, asJSON := homeFlag(cmd), jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		c, err := tasks.ReadCharter(args[0])
		if err != nil {
			return err
		}
		if err := node.Join(cmd.Context(), *home, c, weightsIn(filepath.Dir(args[0]))...); err != nil {
			return err
		}
		if task.Can[task.Drafter](tasks.For(c)) {
			fmt.Fprintln(cmd.ErrOrStderr(), recitalNotice)
		}
		if node.LacksWeights(*home) {
			fmt.Fprintln(cmd.ErrOrStderr(), "The charter's pretrained weights are not beside it, so 'consilium run' will get them from a member that has them.")
		}
		return printCharter(cmd, c, *asJSON, "Joined. 'consilium doctor' checks this site, and 'consilium run' starts it.")
	}
	return cmd
}

func listOr(items []string, none string) string {
	if len(items) == 0 {
		return none
	}
	return strings.Join(items, ", ")
}
