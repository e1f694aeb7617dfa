package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/pelletier/go-toml/v2"
	"github.com/spf13/cobra"

	"consilium/node"
	"consilium/node/admin"
	"consilium/node/charter"
)

func studyListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List the studies, and whom each waits for"}
	return asking(cmd, "studies", admin.Site.Studies, func(w io.Writer, studies []admin.Study) {
		rows := [][]string{{"study", "kind", "state", "accepted by", "note"}}
		for _, s := range studies {
			rows = append(rows, []string{s.Name, s.Kind, s.State, listOr(s.Accepted, "-"), s.Why})
		}
		printTable(w, rows)
	})
}

func studyShowCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "show NAME", Short: "Describe a study, before answering it", Args: arguments("NAME")}
	home, asJSON := homeFlag(cmd), jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		c, s, err := findStudy(cmd.Context(), *home, args[0])
		if err != nil {
			return err
		}
		w := cmd.OutOrStdout()
		if *asJSON {
			text, err := toml.Marshal(c)
			return errors.Join(err, printJSON(w, struct {
				admin.Study
				Charter string `json:"charter"`
			}{s, string(text)}))
		}
		fmt.Fprintln(w, strings.TrimSpace(fmt.Sprintf("%s (%.12s) is %s. %s", plain(s.Name), s.Federation, s.State, plain(s.Why))))
		if s.Proposer != "" {
			fmt.Fprintf(w, "%s proposed it.\n", plain(s.Proposer))
		}
		if s.About != "" {
			fmt.Fprintf(w, "In the proposer's words: %s\n", plain(s.About))
		}
		printTerms(w, c)
		return nil
	}
	return cmd
}

// restartPatience outlasts the pause of the documented service before it starts a node again.
const restartPatience = 45 * time.Second

func studyWaitCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "wait NAME", Short: "Return when a study is done, or fail if it is declined", Args: arguments("NAME")}
	home := homeFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		for ctx, seen := cmd.Context(), time.Now(); ctx.Err() == nil; time.Sleep(500 * time.Millisecond) {
			switch _, s, err := findStudy(ctx, *home, args[0]); {
			case err != nil:
				return err
			case s.State == admin.Done:
				fmt.Fprintf(cmd.OutOrStdout(), "%s is done.\n", plain(s.Name))
				return nil
			case s.State == admin.Declined:
				return fmt.Errorf("%s will not run. %s Propose it again, under another name", s.Name, s.Why)
			case node.IsRunning(ctx, *home):
				seen = time.Now()
			case time.Since(seen) > restartPatience:
				return fmt.Errorf("%s is %s, and this site's node is not running; start it with 'consilium run'", s.Name, s.State)
			}
		}
		return cmd.Context().Err()
	}
	return cmd
}

func findStudy(ctx context.Context, home, name string) (*charter.Charter, admin.Study, error) {
	c, err := node.Proposed(ctx, home, name)
	if err != nil {
		return nil, admin.Study{}, err
	}
	studies, err := withSite(ctx, node.Place{Dir: home}, admin.Site.Studies)
	if i := slices.IndexFunc(studies, func(s admin.Study) bool { return s.Federation == fmt.Sprintf("%x", c.Hash()) }); i >= 0 {
		return c, studies[i], nil
	}
	return nil, admin.Study{}, cmp.Or(err, errors.New("the node does not list that study; ask again"))
}
