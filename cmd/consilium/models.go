package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"consilium/node/task/tasks"
)

func modelsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "models",
		Short: "List the models that model.name can choose, or fetch pretrained weights",
		Args:  noArguments,
	}
	cmd.AddCommand(fetchCommand())
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		type entry struct {
			Name        string `json:"name"`
			Description string `json:"description"`
			MinSize     int    `json:"min_size"`
			MaxSize     int    `json:"max_size"`
			SizeStep    int    `json:"size_step"`
		}
		var entries []entry
		rows := [][]string{{"model.name", "model.size", "description"}}
		for _, info := range tasks.Models() {
			if info.MaxSize == 0 { // it is not built in
				rows = append(rows, []string{info.Name, "-", info.Description})
				continue
			}
			entries = append(entries, entry{info.Name, info.Description, info.MinSize, info.MaxSize, info.SizeStep})
			sizes := fmt.Sprintf("%d to %d", info.MinSize, info.MaxSize)
			if info.SizeStep > 1 {
				sizes += fmt.Sprint(", by ", info.SizeStep)
			}
			rows = append(rows, []string{info.Name, sizes, info.Description})
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), map[string]any{"models": entries})
		}
		printTable(cmd.OutOrStdout(), rows)
		return nil
	}
	return cmd
}
