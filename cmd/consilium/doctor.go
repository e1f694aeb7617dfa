package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"consilium/node"
)

func doctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check a site's images and disk, and which members it can reach",
		Long: "Check a site's keys, images, disk and store, and which members it can reach, and estimate a\n" +
			"round's time. The node may be running or not. The exit status is 1 if a check fails.",
		Args: noArguments,
	}
	home, asJSON := placeFlags(cmd), jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		checks, err := node.Doctor(cmd.Context(), *home)
		if err != nil {
			return err
		}
		var rows [][]string
		var failed []string
		for _, check := range checks {
			verdict := "ok"
			if !check.OK {
				verdict, failed = "FAIL", append(failed, check.Name)
			} else if strings.HasSuffix(check.Name, "warning") {
				verdict = "note"
			}
			rows = append(rows, []string{verdict, check.Name, check.Detail})
		}
		if *asJSON {
			err = printJSON(cmd.OutOrStdout(), map[string]any{"ok": failed == nil, "checks": checks})
		} else {
			printTable(cmd.OutOrStdout(), rows)
		}
		if failed != nil {
			return fmt.Errorf("these checks failed: %s; each one's line says what to do", listOr(failed, ""))
		}
		return err
	}
	return cmd
}
