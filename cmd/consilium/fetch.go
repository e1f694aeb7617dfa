package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"

	"consilium/gossip/proxy"
	"consilium/model"
	"consilium/model/hub"
	"consilium/node/charter"
	"consilium/node/task/tasks"
)

func fetchCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "fetch NAME",
		Short: "Download a model's pretrained weights from huggingface.co",
		Long: "Download a model's pretrained weights from huggingface.co, or from $HF_ENDPOINT, as BACKBONE.safetensors.\n" +
			"A hybrid has two files. vit_gpt2 has its encoder and merges.txt, and distilgpt2 and gpt2 add their decoder to those.\n" +
			"A file that is there already is kept, and a download that broke off goes on. $HF_TOKEN is sent to the hub alone.\n" +
			"No other command reaches outside the federation.",
		Args: arguments("NAME"),
	}
	dir, asJSON := cmd.Flags().String("dir", ".", "the folder, `DIR`, to write to"), jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		settings, names, err := tasks.ToFetch(args[0])
		if err != nil {
			return usageError(err)
		}
		paths, err := fetchAll(cmd, settings, names, *dir)
		if err != nil {
			return err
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
		fmt.Fprintf(cmd.OutOrStdout(), "To start from these weights, add --set model.name=%s%s --set model.init=%s\n", settings.Model.Name, decoder, plain(strings.Join(paths, ",")))
		return nil
	}
	return cmd
}

// fetchAll gives the downloads their names only once the model has loaded from them.
func fetchAll(cmd *cobra.Command, settings charter.Settings, names []string, dir string) (paths []string, err error) {
	client, err := hub.NewClient(proxy.ForRequest)
	if err != nil {
		return nil, err
	}
	var current []string // where each file lies so far
	for _, name := range names {
		stem := strings.TrimSuffix(name, ".txt")
		path := filepath.Join(dir, name+".safetensors")
		if name == hub.Vocabulary {
			path = filepath.Join(dir, name)
		}
		paths = append(paths, path)
		if _, err := os.Stat(path); err != nil {
			scratch := filepath.Join(dir, stem+".partial") // whose config is that of path
			if err := fetchOne(cmd, client, name, fetchedFile(path), scratch); err != nil {
				return nil, err
			}
			path = scratch
		}
		current = append(current, path)
	}
	settings.Model.Init = strings.Join(current, ",")
	if err := tasks.CheckFetched(settings); err != nil {
		return nil, dropDownloads(err, paths, current)
	}
	for i, name := range names {
		if current[i] == paths[i] { // the hub's config need not be that of a file that was there
			continue
		}
		if err := fetchConfig(cmd, client, name, current[i]); err != nil {
			return nil, err
		}
		if err := os.Rename(current[i], paths[i]); err != nil {
			return nil, err
		}
	}
	return paths, nil
}

// dropDownloads follows a failed check, and keeps the downloads only if the fault is with a file that was there.
func dropDownloads(cause error, paths, current []string) error {
	for i, path := range paths {
		if current[i] == path && (strings.Contains(cause.Error(), path) || slices.Equal(paths, current)) {
			return fmt.Errorf("%w, or delete it and fetch again", cause)
		}
	}
	for i, path := range paths {
		if current[i] != path {
			_ = os.Remove(current[i]) // it was just written
		}
	}
	return fmt.Errorf("what the hub sent is not this model, and was not kept (%w); check HF_ENDPOINT", cause)
}

func fetchOne(cmd *cobra.Command, client *hub.Client, name string, file outFile, scratch string) error {
	if _, err := file.check(); err != nil {
		return err
	}
	if _, err := os.Stat(filepath.Dir(file.path)); err != nil {
		return file.unwritable(err)
	}
	p := newProgress(cmd.ErrOrStderr())
	p.line("Fetching %s.", plain(file.path))
	client.Progress = p.download()
	proven, err := client.Fetch(cmd.Context(), name, scratch)
	if p.clear(); err == nil && !proven {
		fmt.Fprintf(p.w, "Warning: the hub gave no SHA-256 for %s, and this release does not know the file's, so only its form is checked.\n", plain(file.path))
	}
	return err
}

// download shows a bar, or else a line for each tenth, and for each half minute.
func (p *progress) download() func(have, total int64) {
	var tenth int64
	said := time.Now()
	return func(have, total int64) {
		if p.terminal {
			if p.bar == nil {
				p.bar = progressbar.NewOptions64(total, progressbar.OptionSetWriter(p.w), progressbar.OptionShowBytes(true), progressbar.OptionShowCount(),
					progressbar.OptionSetWidth(20), progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())
			}
			_ = p.bar.Set64(have) // there is nowhere to report a closed terminal
			return
		}
		line, reached := humanize.Bytes(uint64(have)), tenth
		if total > 0 {
			line, reached = fmt.Sprintf("%s of %s (%d%%)", line, humanize.Bytes(uint64(total)), 100*have/total), 10*have/total
		}
		if reached > tenth || time.Since(said) > 30*time.Second {
			p.line("%s", line)
			said = time.Now()
		}
		tenth = reached
	}
}

func fetchedFile(path string) outFile {
	return outFile{path, 0o666, func(string) bool { return false }, "choose another --dir"}
}

// fetchConfig gets the normalisation of a backbone whose file the hub has changed since this program was built.
func fetchConfig(cmd *cobra.Command, client *hub.Client, name, path string) error {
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
	return fetchedFile(hub.ConfigPath(path)).write(cmd.ErrOrStderr(), func(w io.Writer) error { return client.FetchConfig(cmd.Context(), name, w) })
}
