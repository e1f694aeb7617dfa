package main

import (
	"fmt"
	"runtime"

	"github.com/spf13/cobra"

	"consilium/node/admin"
)

func versionCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "version",
		Short: "Print this program's version",
		Args:  noArguments,
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		version := admin.Version()
		platform := runtime.GOOS + "/" + runtime.GOARCH
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), map[string]string{"version": version, "go": runtime.Version(), "platform": platform})
		}
		fmt.Fprintln(cmd.OutOrStdout(), "consilium", version, runtime.Version(), platform)
		return nil
	}
	return cmd
}
