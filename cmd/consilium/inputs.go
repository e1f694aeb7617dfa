package main

import (
	"errors"
	"fmt"
	"image"
	"io"

	"github.com/spf13/cobra"

	"consilium/model"
	"consilium/model/data"
)

// maxSkippedShown keeps a long list of skipped files from burying the result.
const maxSkippedShown = 10

func weightsFlag(cmd *cobra.Command) *string {
	return cmd.Flags().String("weights", "", "the model `FILE`, such as the model.safetensors that simulate --out writes")
}

func loadWeights(path string) (*model.Model, error) {
	if path == "" {
		return nil, usageError(errors.New("no model is named; add --weights FILE"))
	}
	return model.Load(path)
}

func needImages(_ *cobra.Command, args []string) error {
	if len(args) == 0 {
		return errors.New("no image is named; add one or more PNG or JPEG files, or folders of them")
	}
	return nil
}

func noArguments(cmd *cobra.Command, args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("%s takes no arguments, but was given %q; leave it out, or put its flag before it", cmd.Name(), args[0])
	}
	return nil
}

// eachImage calls use on every file that holds an image, and returns skipped with the others added.
// It fails if there is no image at all.
func eachImage(cmd *cobra.Command, files []string, skipped []data.Skipped, use func(path string, img image.Image) error) ([]data.Skipped, error) {
	skipped = append([]data.Skipped{}, skipped...)
	used := 0
	for _, path := range files {
		if err := cmd.Context().Err(); err != nil {
			return nil, err
		}
		img, err := data.ReadImage(path)
		if err != nil {
			skipped = append(skipped, data.Skipped{Path: path, Reason: err.Error()})
			continue
		}
		if err := use(path, img); err != nil {
			return nil, err
		}
		used++
	}
	printSkipped(cmd.ErrOrStderr(), skipped)
	if used == 0 {
		return nil, errors.New("there is no image to read; name PNG or JPEG files, or folders that hold some")
	}
	return skipped, nil
}

func printSkipped(w io.Writer, skipped []data.Skipped) {
	for _, s := range skipped[:min(len(skipped), maxSkippedShown)] {
		fmt.Fprintf(w, "skipped %s: %s\n", plain(s.Path), plain(s.Reason))
	}
	if more := len(skipped) - maxSkippedShown; more > 0 {
		fmt.Fprintf(w, "skipped %d more; --json lists them all\n", more)
	}
}
