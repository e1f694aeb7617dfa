package main

import (
	"cmp"
	"errors"
	"fmt"
	"image"
	"io"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"consilium/model"
	"consilium/model/data"
)

func dataPrepareCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "prepare --weights FILE --out FILE.npz (IMAGE... | --data PATH)",
		Short: "Write images exactly as a model sees them, for its ONNX graph",
		Long: "Write images exactly as a model sees them: windowed, resized and equalised, with values from 0 to 1.\n" +
			"The file has the arrays images, of float32 (N, C, H, W), paths and frames. A model of cases takes one case at a time.",
		Example: "  consilium data prepare --weights model.safetensors --out batch.npz scans/",
	}
	weights, asJSON, listInputs := weightsFlag(cmd), jsonFlag(cmd), inputFlags(cmd)
	out := cmd.Flags().String("out", "", "the .npz `FILE` to write")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if !strings.EqualFold(filepath.Ext(*out), ".npz") {
			return usageError(errors.New("the arrays go to an .npz file; add --out FILE.npz"))
		}
		m, err := loadWeights(*weights)
		if err != nil {
			return err
		}
		spec := m.Spec()
		in, err := listInputs(args, spec)
		if err != nil {
			return err
		}
		defer in.Close() //nolint:errcheck // only read
		count, file := 0, outFile{*out, 0o600, data.IsPrepared, "only what data prepare wrote is replaced, so choose another --out"}
		err = file.write(cmd.ErrOrStderr(), func(w io.Writer) (err error) {
			count, err = prepare(cmd, w, file, spec, in)
			return err
		})
		if err != nil {
			return err
		}
		shape := []int{count, spec.Channels, spec.Size, spec.Size}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), map[string]any{"out": *out, "shape": shape, "skipped": in.Skipped})
		}
		fmt.Fprintf(cmd.OutOrStdout(), "Wrote %s, with images of shape (%d, %d, %d, %[5]d).\n", plain(*out), count, spec.Channels, spec.Size, spec.Size)
		return nil
	}
	return cmd
}

func prepare(cmd *cobra.Command, w io.Writer, file outFile, spec model.Spec, in *data.Inputs) (count int, err error) {
	prepared, err := data.NewPrepared(filepath.Dir(file.path), spec.DataOptions())
	if err != nil {
		return 0, file.unwritable(err)
	}
	defer func() { err = errors.Join(err, prepared.Close()) }()
	add, each := func(from place, img image.Image) error {
		if err := prepared.Add(from.Path, from.Frame, img); err != nil {
			return file.unwritable(err)
		}
		return nil
	}, eachImage
	if spec.OfCases() {
		each = eachSliceOfOne
	}
	if err := each(cmd, spec, in, add); err != nil {
		return 0, err
	}
	return prepared.Len(), prepared.Save(w)
}

// eachSliceOfOne refuses a second case, since the graph would pool the two into one answer.
func eachSliceOfOne(cmd *cobra.Command, spec model.Spec, in *data.Inputs, use func(place, image.Image) error) error {
	cases, err := in.Cases(cmd.Context())
	if err != nil {
		return err
	}
	if len(cases) != 1 {
		printSkipped(cmd.ErrOrStderr(), in.Skipped)
		return fmt.Errorf("the model takes one case at a time, and there are %d; name one DICOM series, NIfTI volume or folder of patches", len(cases))
	}
	c, review := cases[0], data.Review{Window: spec.Window}
	var last data.Frame
	var failed error
	err = c.Slices(cmd.Context(), spec.DataOptions(), func(s data.Slice) {
		last, failed = s.Frame, cmp.Or(failed, use(place{c.Name, s.Number}, s.Image))
	})
	if fault, is := errors.AsType[*data.FileError](err); is {
		return fmt.Errorf("%s: %w", fault.Path, err)
	}
	review.Add(c.Name, last)
	printFaults(cmd, in, review)
	return cmp.Or(err, failed)
}
