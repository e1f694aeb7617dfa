package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/spf13/cobra"

	"consilium/node"
	"consilium/node/admin"
)

const homeVariable = "CONSILIUM_HOME"

func homeFlag(cmd *cobra.Command) *string {
	dir := new(string)
	addHomeFlag(cmd, dir)
	return dir
}

func addHomeFlag(cmd *cobra.Command, given *string) {
	dir := os.Getenv(homeVariable)
	roams := false
	if config, err := os.UserConfigDir(); dir == "" && err == nil {
		dir, roams = defaultHome(runtime.GOOS, config, os.Getenv("LocalAppData"))
	}
	cmd.Flags().StringVar(given, "home", dir, "the site's own folder, `DIR`; $CONSILIUM_HOME sets the default")
	_ = cmd.MarkFlagDirname("home") // fails for a flag that is not defined
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		if roams && !cmd.Flags().Changed("home") {
			fmt.Fprintf(cmd.ErrOrStderr(), "Warning: %s is in the roaming profile, which Windows may copy to a server with its keys and images. "+
				"Move that folder into %%LocalAppData%%.\n", plain(dir))
		}
		return need(*given, "no home is named; add --home DIR")
	}
}

const studyHelp = "the study's `NAME` (default: the newest that has begun)"

// placeFlags adds --home and --study.
func placeFlags(cmd *cobra.Command) *node.Place {
	place := new(node.Place)
	addHomeFlag(cmd, &place.Dir)
	cmd.Flags().StringVar(&place.Study, "study", "", studyHelp)
	return place
}

// defaultHome is in the user's config folder, but not on Windows, where that roams. A home that is already there is still found.
func defaultHome(system, config, localAppData string) (dir string, roams bool) {
	dir = filepath.Join(config, "consilium")
	if system != "windows" {
		return dir, false
	}
	local := filepath.Join(localAppData, "consilium")
	switch {
	case node.IsHome(dir) && (localAppData == "" || !node.IsHome(local)):
		return dir, true
	case localAppData == "":
		return "", false
	}
	return local, false
}

// need refuses a flag's value that is missing or empty.
func need(value, otherwise string) error {
	if value == "" {
		return usageError(errors.New(otherwise))
	}
	return nil
}

// arguments demands exactly the named ones.
func arguments(names ...string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) != len(names) {
			return fmt.Errorf("%s takes %s, but was given %q; put quotes around a name that has spaces", cmd.Name(), strings.Join(names, " and "), args)
		}
		return nil
	}
}

func withSite[T any](ctx context.Context, place node.Place, ask func(admin.Site, context.Context) (T, error)) (answer T, err error) {
	site, err := node.Connect(ctx, place)
	if err != nil {
		return answer, err
	}
	answer, err = ask(site, ctx)
	return answer, errors.Join(err, site.Close())
}

// asking makes cmd put one question to a site, running or not. In JSON, an answer that is a list goes under listKey.
func asking[T any](cmd *cobra.Command, listKey string, ask func(admin.Site, context.Context) (T, error), show func(io.Writer, T)) *cobra.Command {
	home, asJSON := placeFlags(cmd), jsonFlag(cmd)
	cmd.Args = noArguments
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		answer, err := withSite(cmd.Context(), *home, ask)
		switch {
		case err != nil:
			return err
		case *asJSON && listKey != "":
			return printJSON(cmd.OutOrStdout(), map[string]T{listKey: answer})
		case *asJSON:
			return printJSON(cmd.OutOrStdout(), answer)
		}
		show(cmd.OutOrStdout(), answer)
		return nil
	}
	return cmd
}
