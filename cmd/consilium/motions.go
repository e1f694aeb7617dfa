package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"strconv"

	"github.com/spf13/cobra"

	"consilium/aggregate"
	"consilium/node/admin"
	"consilium/node/charter"
	"consilium/node/task/tasks"
)

func motionsCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "motions", Short: "List the motions that await signatures"}
	return asking(cmd, "motions", admin.Site.Motions, func(w io.Writer, motions []admin.Motion) {
		rows := [][]string{{"motion", "signatures", "signed by", "this site"}}
		for _, m := range motions {
			here := "has not signed"
			if m.SignedHere {
				here = "has signed"
			}
			rows = append(rows, []string{m.Motion, fmt.Sprintf("%d of %d", len(m.Signers), m.Needed), listOr(m.Signers, "-"), here})
		}
		printRows(w, rows, "No motion awaits a signature.")
	})
}

// motionCommand signs the request that draft makes from the arguments. draft may be nil.
func motionCommand(kind, short string, argNames []string, draft func(r *admin.Request, args []string) error) *cobra.Command {
	cmd := &cobra.Command{
		Use: kind, Short: short, Args: noArguments,
		Long: short + ".\n\nThis signs a motion, which passes when a quorum of admins have each typed the same command.\nThe site's node must be running.",
	}
	for _, name := range argNames {
		cmd.Use, cmd.Args = cmd.Use+" "+name, arguments(argNames...)
	}
	home, asJSON := placeFlags(cmd), jsonFlag(cmd)
	request, invitation := admin.Request{Kind: kind}, ""
	switch kind {
	case aggregate.Add, aggregate.Replace:
		cmd.Flags().StringVar(&invitation, "invitation", "", "write the `FILE` that the newcomer gives to 'consilium join'")
	case aggregate.Rollback:
		cmd.Flags().BoolVar(&request.Pause, "pause", false, "pause there, so that a cause can be mended first")
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if draft != nil {
			if err := draft(&request, args); err != nil {
				return err
			}
		}
		motion, err := withSite(cmd.Context(), *home, func(site admin.Site, ctx context.Context) (motion admin.Motion, err error) {
			if invitation == "" {
				return site.Sign(ctx, request)
			}
			err = invitationFile(invitation).write(cmd.ErrOrStderr(), func(w io.Writer) (err error) {
				if motion, err = site.Sign(ctx, request); err != nil {
					return err
				}
				return site.Invitation(ctx, w)
			})
			return motion, err
		})
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), motion)
		}
		printSigned(cmd.OutOrStdout(), motion, invitation)
		return nil
	}
	return cmd
}

func printSigned(w io.Writer, m admin.Motion, invitation string) {
	if m.Passed && !m.SignedHere {
		fmt.Fprintf(w, "This motion has just passed without this site's signature: %s\nNothing more is needed.\n", plain(m.Motion))
	} else {
		fmt.Fprintf(w, "Signed: %s\nIt has %d of the %d signatures that it needs (%s).\n", plain(m.Motion), len(m.Signers), m.Needed, plain(listOr(m.Signers, "")))
		switch {
		case m.Passed:
			fmt.Fprintln(w, "It has passed, and takes effect now.")
		case len(m.Signers) < m.Needed:
			fmt.Fprintln(w, "Ask the other admins to type the same command.")
		default:
			fmt.Fprintln(w, "It has not passed yet. It waits for the round in progress, or for a newcomer to catch up, and lapses if another motion passes first.\n"+
				"'consilium audit' lists it once it has passed, and 'consilium status' says if it has lapsed.")
		}
	}
	if invitation != "" {
		fmt.Fprintf(w, "Send %s to the newcomer, for 'consilium join' and then 'consilium run'.\n", plain(invitation))
	}
}

func membersCommand() *cobra.Command {
	return parent("members", "Sign a motion to add, remove or re-key a member",
		motionCommand(aggregate.Add, "Admit the site whose card this is", []string{"CARD"}, func(r *admin.Request, args []string) error {
			return attachCard(r, args[0])
		}),
		motionCommand(aggregate.Remove, "Put a member out of the federation", []string{"NAME"}, func(r *admin.Request, args []string) error {
			r.Name = args[0]
			return nil
		}),
		motionCommand(aggregate.Replace, "Give a member the keys of its new home", []string{"NAME", "CARD"}, func(r *admin.Request, args []string) error {
			r.Name = args[0]
			return attachCard(r, args[1])
		}))
}

func attachCard(r *admin.Request, path string) (err error) {
	if _, err = charter.ReadCard(path); err == nil {
		r.Card, err = os.ReadFile(path)
	}
	return err
}

func pauseCommand() *cobra.Command {
	return motionCommand(aggregate.Pause, "Stop training after the round in progress", nil, nil)
}

func resumeCommand() *cobra.Command {
	return motionCommand(aggregate.Resume, "Let a paused federation go on", nil, nil)
}

func rollbackCommand() *cobra.Command {
	return motionCommand(aggregate.Rollback, "Go back to the model of an earlier round", []string{"ROUND"}, draftNumber)
}

func extendCommand() *cobra.Command {
	return motionCommand(aggregate.Extend, "Add rounds to the run, finished or not", []string{"ROUNDS"}, draftNumber)
}

func draftNumber(r *admin.Request, args []string) (err error) {
	if r.Number, err = strconv.Atoi(args[0]); err != nil {
		return usageError(fmt.Errorf("%q is no whole number; write, say, 'consilium %s 5'", args[0], r.Kind))
	}
	return nil
}

func setCommand() *cobra.Command {
	return motionCommand(aggregate.Set, "Change a setting that 'charter keys' lists", []string{"KEY=VALUE"}, func(r *admin.Request, args []string) error {
		r.Setting = args[0]
		_, err := tasks.Set(new(tasks.Defaults()), r.Setting)
		return usageError(err)
	})
}
