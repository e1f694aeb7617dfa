package main

import (
	"errors"
	"fmt"
	"image"
	"io"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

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

func namedInputs(cmd *cobra.Command, paths []string, except string) (*data.Inputs, error) {
	files, skipped, err := data.Files(cmd.Context(), paths, except)
	return &data.Inputs{Files: files, Skipped: skipped}, err
}

// inputFlags lets a command take --data in place of its arguments, and returns what lists either.
// The flags for labels are accepted, so that a data set is named in the same words everywhere.
func inputFlags(cmd *cobra.Command) func(args []string, spec model.Spec) (*data.Inputs, error) {
	var arrangement data.Arrangement
	path := cmd.Flags().String("data", "", "the `PATH` of a CSV or .xlsx manifest, a folder or a MedMNIST .npz, in place of IMAGE")
	arrangementFlags(cmd, &arrangement)
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		flag.Hidden = slices.Contains([]string{"layout", "label-column", "label-separator", "patient-column", "split-column", "class-map", "blocks"}, flag.Name)
	})
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		for _, flag := range []string{"path-column", "case-column", "sheet", "exclude"} {
			if *path == "" && cmd.Flags().Changed(flag) {
				return fmt.Errorf("--%s goes with --data; name the images with --data PATH", flag)
			}
		}
		switch {
		case *path == "":
			return needImages(cmd, args)
		case len(args) > 0:
			return errors.New("name images or --data, not both")
		}
		return arrangement.Check()
	}
	return func(args []string, spec model.Spec) (*data.Inputs, error) {
		if *path == "" {
			return namedInputs(cmd, args, "")
		}
		o := spec.DataOptions()
		o.Arrangement = arrangement
		return data.List(cmd.Context(), *path, o)
	}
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

// eachImage calls use on every image, and adds the other files to those that are skipped. It fails if there is no image at all.
func eachImage(cmd *cobra.Command, spec model.Spec, in *data.Inputs, use func(place, image.Image) error) error {
	used, total, review := 0, 0, data.Review{Window: spec.Window}
	for _, path := range in.Files {
		total += in.Len(path)
	}
	meter := newMeter(cmd.ErrOrStderr(), "images", total)
	defer meter.clear()
	for _, path := range in.Files {
		before := used
		for frame, err := range in.Frames(path, spec.DataOptions()) {
			from := place{path, frame.Number}
			if frame.Number <= in.Len(path) {
				meter.count()
			}
			if cmd.Context().Err() != nil {
				return cmd.Context().Err()
			}
			if err != nil {
				in.Skipped = append(in.Skipped, data.Skipped{Path: from.String(), Reason: err.Error()})
				continue
			}
			if err := use(from, frame.Image); err != nil {
				return err
			}
			if used++; used == before+1 {
				review.Add(path, frame)
			}
		}
	}
	meter.clear()
	if printFaults(cmd, in, review); used == 0 {
		return errors.New("there is no image to read; name " + imageKinds + " files, or folders that hold some")
	}
	return nil
}

func printFaults(cmd *cobra.Command, in *data.Inputs, review data.Review) {
	in.Skipped = append([]data.Skipped{}, in.Skipped...) // JSON has a list, even of none
	printSkipped(cmd.ErrOrStderr(), in.Skipped)
	printWarnings(cmd.ErrOrStderr(), review.Warnings())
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
