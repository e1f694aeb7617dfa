package main

import (
	"cmp"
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

const imageKinds = data.Formats

func weightsFlag(cmd *cobra.Command) *string {
	return cmd.Flags().String("weights", "", "the model `FILE`, such as the model.safetensors that simulate --out writes")
}

var errNoWeights = usageError(errors.New("no model is named; add --weights FILE"))

func loadWeights(path string) (*model.Model, error) {
	m, _, err := loadClassifier(path)
	return m, err
}

func needImages(_ *cobra.Command, args []string) error {
	if len(args) == 0 {
		return errors.New("no image is named; add one or more " + imageKinds + " files, or folders of them")
	}
	return nil
}

func noArguments(cmd *cobra.Command, args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("%s takes no arguments, but was given %q; leave it out, or put its flag before it", cmd.Name(), args[0])
	}
	return nil
}

// A place is where an image came from.
type place struct {
	Path  string `json:"path"`
	Frame int    `json:"frame,omitempty"` // from 1, in a file that has several
}

func (p place) String() string {
	if p.Frame == 0 {
		return p.Path
	}
	return fmt.Sprintf("%s[%d]", p.Path, p.Frame)
}

// eachImage calls use on every image in the files, and returns skipped with the other files added.
// It fails if there is no image at all.
func eachImage(cmd *cobra.Command, spec model.Spec, files []string, skipped []data.Skipped, use func(place, image.Image) error) ([]data.Skipped, error) {
	skipped = append([]data.Skipped{}, skipped...)
	used, review := 0, data.Review{Window: spec.Window}
	for _, path := range files {
		if err := cmd.Context().Err(); err != nil {
			return nil, err
		}
		before := used
		for frame, err := range data.Frames(path, spec.DataOptions()) {
			from := place{path, frame.Number}
			if err != nil {
				skipped = append(skipped, data.Skipped{Path: from.String(), Reason: err.Error()})
				continue
			}
			if err := cmp.Or(cmd.Context().Err(), use(from, frame.Image)); err != nil {
				return nil, err
			}
			if used++; used == before+1 {
				review.Add(path, frame)
			}
		}
	}
	printSkipped(cmd.ErrOrStderr(), skipped)
	printWarnings(cmd.ErrOrStderr(), review.Warnings())
	if used == 0 {
		return nil, errors.New("there is no image to read; name " + imageKinds + " files, or folders that hold some")
	}
	return skipped, nil
}

func printSkipped(w io.Writer, skipped []data.Skipped) { printSomeSkipped(w, skipped, maxSkippedShown) }

func printSomeSkipped(w io.Writer, skipped []data.Skipped, most int) {
	for _, s := range skipped[:min(len(skipped), most)] {
		fmt.Fprintf(w, "skipped %s: %s\n", plain(s.Path), plain(s.Reason))
	}
	if more := len(skipped) - most; more > 0 {
		fmt.Fprintf(w, "skipped %d more; --json lists them all\n", more)
	}
}
