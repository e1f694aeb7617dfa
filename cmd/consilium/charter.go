package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"consilium/aggregate"
	"consilium/model/privacy"
	"consilium/node/charter"
	"consilium/node/task"
	"consilium/node/task/tasks"
)

func charterCommand() *cobra.Command {
	return parent("charter", "Write the file that all members share, or list its keys", charterNewCommand(), charterKeysCommand())
}

func charterNewCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "new --classes A,B,C --out FILE CARD...",
		Short:   "Write a charter from the members' cards",
		Example: "  consilium charter new --classes normal,pneumonia --set rounds=50 --out charter.toml cards/*.toml",
	}
	cmd.Args = func(_ *cobra.Command, args []string) error {
		if len(args) == 0 {
			return errors.New("no card is named; add the card.toml that 'consilium init' wrote at each site")
		}
		return nil
	}
	classes := cmd.Flags().StringSlice("classes", nil, "the classes' `NAMES`, as the sites' folders have them, separated by commas")
	out := cmd.Flags().String("out", "charter.toml", "the `FILE` to write, which must not exist")
	settings, asJSON := settingsFlags(cmd, tasks.Defaults()), jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, cards []string) error {
		chosen, err := settings()
		if err != nil {
			return err
		}
		if err := errors.Join(needClasses(chosen, *classes), need(*out, "--out is empty; name the charter's file")); err != nil {
			return err
		}
		members, offered := make([]charter.Member, len(cards)), make([]*charter.TrainersModel, len(cards))
		for i, card := range cards {
			if members[i], offered[i], err = charter.ReadCardWithModel(card); err != nil {
				return err
			}
		}
		c, err := draftCharter(cmd.ErrOrStderr(), chosen, *classes, members, offered)
		if err != nil {
			return err
		}
		if err := c.Write(*out); err != nil {
			return err
		}
		if err := copyWeights(cmd.ErrOrStderr(), chosen.InitFiles(), c.Pretrained(), filepath.Dir(*out)); err != nil {
			return errors.Join(err, os.Remove(*out))
		}
		if !slices.ContainsFunc(members, func(m charter.Member) bool { return len(m.Addresses) > 0 }) {
			fmt.Fprintln(cmd.ErrOrStderr(), "Warning: no member has an address, so none can reach another. One at least must listen;\n"+
				"put its address in the charter, and in listen in its site.toml.")
		}
		return printCharter(cmd, c, *asJSON, fmt.Sprintf("Send %s to every member, for 'consilium join'.", plain(*out)))
	}
	return cmd
}

// needClasses refuses a charter with no classes, unless its task needs none or finds them in a file.
func needClasses(chosen charter.Settings, classes []string) error {
	if t := tasks.ForSettings(chosen); task.Can[task.Delegator](t) || task.Can[task.Observer](t) {
		return nil
	}
	return need(strings.Join(classes, ""), "no class is named; add --classes A,B,C")
}

// draftCharter makes a checked charter of any study.kind from settings that settingsFlags has read. Their model.init gives
// paths, and the charter's gives hashes. offered, which may be nil, is the trainers' models on the members' cards.
func draftCharter(notes io.Writer, chosen charter.Settings, classes []string, members []charter.Member, offered []*charter.TrainersModel) (*charter.Charter, error) {
	if delegator, delegates := tasks.ForSettings(chosen).(task.Delegator); delegates && chosen.Model.Init == "" {
		start, err := offeredModel(notes, members, offered)
		if err == nil {
			classes, err = delegator.StartFrom(&chosen, *start, classes)
		}
		if err != nil {
			return nil, err
		}
	}
	if chosen.Private() {
		chosen.Privacy.Unit = cmp.Or(chosen.Privacy.Unit, privacy.Patient)
	}
	c, err := tasks.NewCharter(chosen, classes, members)
	if files := chosen.InitFiles(); err == nil && files != nil { // only now are the classes known that the files must suit
		_, err = tasks.For(c).Start(files...)
	}
	return c, err
}

// offeredModel is that of the first card that names one.
func offeredModel(notes io.Writer, members []charter.Member, offered []*charter.TrainersModel) (*charter.TrainersModel, error) {
	first := slices.IndexFunc(offered, func(t *charter.TrainersModel) bool { return t != nil })
	if first < 0 {
		return nil, errors.New(`no card names a trainer's model; make one site's home with 'consilium init --trainer "COMMAND"', or give an exported model as model.init`)
	}
	fmt.Fprintf(notes, "Every site will start from the weights of %s, and get them from there.\n", plain(members[first].Name))
	for i, t := range offered {
		if t != nil && t.Values != offered[first].Values {
			fmt.Fprintf(notes, "Warning: the trainer of %s has another model. Once that site runs, 'consilium status' there names the tensor.\n", plain(members[i].Name))
		}
	}
	return offered[first], nil
}

// copyWeights puts the pretrained files beside the charter, where join looks for them.
func copyWeights(notes io.Writer, paths, hashes []string, dir string) error {
	for i, path := range paths {
		if !slices.ContainsFunc(weightsIn(dir), func(other string) bool { hash, _ := charter.HashFile(other); return hash == hashes[i] }) {
			extension := ".safetensors"
			if hasExtension(path, ".txt") {
				extension = ".txt"
			}
			copied := outFile{filepath.Join(dir, hashes[i][:12]+extension), 0o666, func(string) bool { return false }, "move it away"}
			contents, err := os.ReadFile(path)
			if err == nil {
				err = copied.write(notes, func(w io.Writer) error { _, err := w.Write(contents); return err })
			}
			if err != nil {
				return err
			}
			path = copied.path
		}
		fmt.Fprintf(notes, "One site at least must join with %s beside the charter. The others get it from there.\n", plain(path))
	}
	return nil
}

func hasExtension(path, extension string) bool {
	return strings.EqualFold(filepath.Ext(path), extension)
}

func weightsIn(dir string) (paths []string) {
	entries, _ := os.ReadDir(dir) // a folder that cannot be listed offers none
	for _, entry := range entries {
		if hasExtension(entry.Name(), ".safetensors") || hasExtension(entry.Name(), ".txt") { // a vocabulary is text
			paths = append(paths, filepath.Join(dir, entry.Name()))
		}
	}
	return paths
}

// printCharter shows what an admin should check before taking part, and then the next step.
func printCharter(cmd *cobra.Command, c *charter.Charter, asJSON bool, next string) error {
	w, members := cmd.OutOrStdout(), c.Members
	if len(c.Contacts) > 0 {
		members = c.Contacts
	}
	if asJSON {
		var epsilon, delta *float64
		if c.Private() {
			epsilon, delta = &c.Privacy.Epsilon, &c.Privacy.Delta
		}
		var names []string
		for _, m := range members {
			names = append(names, m.Name)
		}
		return printJSON(w, map[string]any{"federation": fmt.Sprintf("%x", c.Hash()), "members": names, "classes": append([]string{}, c.Classes...), "epsilon": epsilon, "delta": delta})
	}
	if observer, ok := tasks.For(c).(task.Observer); ok {
		fmt.Fprintf(w, "Federation %.16x %s. Classes: %s.\n", c.Hash(), observer.Purpose(), plain(listOr(c.Classes, "none given")))
	} else if task.Can[task.Delegator](tasks.For(c)) {
		fmt.Fprintf(w, "Federation %.16x trains the model of each site's own trainer, and picks the best by %s. Classes: %s.\n", c.Hash(), c.External.Best, plain(listOr(c.Classes, "none")))
	} else {
		fmt.Fprintf(w, "Federation %.16x trains a %s at %d px on the classes %s.\n", c.Hash(), c.Model.Name, c.Model.Size, plain(strings.Join(c.Classes, ", ")))
	}
	if c.Private() {
		fmt.Fprintf(w, "By joining, a site consents to spend up to ε = %g at δ = %g for each %s.\nNo motion can raise that.\n", c.Privacy.Epsilon, c.Privacy.Delta, c.Privacy.Protects())
	} else {
		fmt.Fprintln(w, "Differential privacy is off.")
	}
	quorum := aggregate.Quorum(len(members))
	fmt.Fprintf(w, "A decision needs %d of its %d members, so %d may be away.\n\n", quorum, len(members), len(members)-quorum)
	printMembers(w, members...)
	fmt.Fprintf(w, "\n%s\n", next)
	return nil
}

func printMembers(w io.Writer, members ...charter.Member) {
	rows := [][]string{{"site", "signing_key", "addresses"}}
	for _, m := range members {
		rows = append(rows, []string{m.Name, fmt.Sprintf("%.8x…", m.SigningKey[:]), listOr(m.Addresses, "none: it only dials out")})
	}
	printTable(w, rows)
}

func charterKeysCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "keys", Short: "List the keys that --set takes, with their defaults", Args: noArguments}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		keys := tasks.Keys(new(tasks.Defaults()))
		for i, key := range keys {
			if key.Blank == "" && key.Value != key.Default { // a task's own key, which the default model's charter leaves out
				keys[i].Meaning += fmt.Sprintf(". For %s the default is %s", key.Owner, key.Default)
			}
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), map[string]any{"keys": keys})
		}
		for _, key := range keys {
			fixed := ""
			if !key.Movable {
				fixed = "; 'consilium set' cannot change it"
			}
			fmt.Fprintf(cmd.OutOrStdout(), "%s=%s\n    %s\n    %s%s\n", key.Key, cmp.Or(key.Blank, key.Default), key.Meaning, key.Takes, fixed)
		}
		return nil
	}
	return cmd
}
