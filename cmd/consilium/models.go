package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"consilium/model"
	"consilium/model/hub"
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

func fetchCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "fetch NAME",
		Short: "Download a model's pretrained weights from huggingface.co",
		Long: "Download a model's pretrained weights from huggingface.co, or from $HF_ENDPOINT, as BACKBONE.safetensors.\n" +
			"A hybrid has two files. vit_gpt2 has its encoder and merges.txt, and distilgpt2 and gpt2 add their decoder to those.\n" +
			"A file that is there already is kept. No other command reaches outside the federation.",
		Args: arguments("NAME"),
	}
	dir, asJSON := cmd.Flags().String("dir", ".", "the folder, `DIR`, to write to"), jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		settings, names, err := tasks.ToFetch(args[0])
		if err != nil {
			return usageError(err)
		}
		var paths []string
		fetched := map[string]bool{}
		for _, name := range names {
			file := fetchedFile(filepath.Join(*dir, name+".safetensors"))
			if name == hub.Vocabulary {
				file.path = filepath.Join(*dir, name)
			}
			paths = append(paths, file.path)
			if _, err := os.Stat(file.path); err == nil {
				continue
			}
			fetched[name] = true
			fmt.Fprintf(cmd.ErrOrStderr(), "Fetching %s.\n", plain(file.path))
			if err := file.write(cmd.ErrOrStderr(), func(w io.Writer) error { return hub.Fetch(cmd.Context(), name, w) }); err != nil {
				return err
			}
		}
		settings.Model.Init = strings.Join(paths, ",")
		if err := tasks.CheckFetched(settings); err != nil {
			return fmt.Errorf("%w, or delete it and fetch again", err)
		}
		for i, name := range names {
			if !fetched[name] { // the hub's config need not be that of a file that was there
				continue
			}
			if err := fetchConfig(cmd, name, paths[i]); err != nil {
				return err
			}
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), map[string]any{"model": settings.Model.Name, "files": paths})
		}
		if args[0] == hub.Vocabulary {
			fmt.Fprintf(cmd.OutOrStdout(), "Name %s in model.init, after the encoder's file and a comma.\n", plain(paths[0]))
			return nil
		}
		decoder := ""
		if settings.Report.Decoder != "" {
			decoder = " --set report.decoder=" + settings.Report.Decoder
		}
		fmt.Fprintf(cmd.OutOrStdout(), "To start from these weights, add --set model.name=%s%s --set model.init=%s\n", settings.Model.Name, decoder, plain(settings.Model.Init))
		return nil
	}
	return cmd
}

func fetchedFile(path string) outFile {
	return outFile{path, 0o666, func(string) bool { return false }, "choose another --dir"}
}

// fetchConfig gets the normalisation of a backbone whose file the hub has changed since this program was built.
func fetchConfig(cmd *cobra.Command, name, path string) error {
	if (model.Spec{Name: name}).Backbones() == nil { // a decoder, or the vocabulary
		return nil
	}
	origin, err := model.ReadOrigin(path)
	if err == nil {
		_, err = origin.Normalise()
	}
	if !errors.Is(err, model.ErrUnknownNormalisation) {
		return err
	}
	return fetchedFile(hub.ConfigPath(path)).write(cmd.ErrOrStderr(), func(w io.Writer) error { return hub.FetchConfig(cmd.Context(), name, w) })
}
