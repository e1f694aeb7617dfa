package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"consilium/model"
)

func modelsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "models",
		Short: "List the models that model.name can choose",
		Args:  noArguments,
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		type entry struct {
			Name        string `json:"name"`
			Description string `json:"description"`
			MinSize     int    `json:"min_size"`
			MaxSize     int    `json:"max_size"`
		}
		var entries []entry
		rows := [][]string{{"model.name", "model.size", "description"}}
		for _, info := range model.Catalogue() {
			entries = append(entries, entry{info.Name, info.Description, info.MinSize, info.MaxSize})
			rows = append(rows, []string{info.Name, fmt.Sprintf("%d to %d", info.MinSize, info.MaxSize), info.Description})
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), map[string]any{"models": entries})
		}
		printTable(cmd.OutOrStdout(), rows)
		return nil
	}
	return cmd
}
