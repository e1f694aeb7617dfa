package main

import (
	"bufio"
	"cmp"
	"fmt"
	"image"
	"io"
	"math"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"consilium/model"
	"consilium/model/data"
)

type prediction struct {
	place
	Class         string             `json:"class,omitempty"`
	Findings      []string           `json:"findings,omitzero"` // in its place, of a multi-label model
	Probabilities map[string]float32 `json:"probabilities"`
	Unfamiliar    *bool              `json:"unfamiliar"`
	ListedAs      string             `json:"listed_as,omitempty"` // in the manifest
}

// named is the class or the findings. With no finding it has one empty name.
func (p prediction) named() []string {
	if len(p.Findings) == 0 {
		return []string{p.Class}
	}
	return p.Findings
}

func predictCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "predict --weights FILE (IMAGE... | --data PATH)",
		Short: "Name the class of each image, or its findings",
		Long: "Name the class of each image. IMAGE is a " + imageKinds + " file, or a folder of them.\n" +
			"A model of cases answers for each series, NIfTI volume or folder of patches, and names the slices that decided it.",
		Example: "  consilium predict --weights run/model.safetensors scans/\n" +
			"  consilium predict --weights run/model.safetensors --data list.csv --csv answers.csv",
	}
	weights, asJSON, listInputs := weightsFlag(cmd), jsonFlag(cmd), inputFlags(cmd)
	load := predictorFlags(cmd)
	csvPath := cmd.Flags().String("csv", "", "write a row for each image to a CSV `FILE`, in place of the table")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		m, predictAll, err := load(*weights)
		if err != nil {
			return err
		}
		if manifest := cmd.Flag("data").Value.String(); sameFile(manifest, *csvPath) {
			return fmt.Errorf("%s is the manifest too, and was left alone; choose another --csv", *csvPath)
		}
		in, err := listInputs(args, m.Spec())
		if err != nil {
			return err
		}
		defer in.Close() //nolint:errcheck // only read
		var shown predictionWriter = newTablePredictions(cmd.OutOrStdout(), m)
		if *asJSON {
			shown = &jsonPredictions{w: bufio.NewWriterSize(cmd.OutOrStdout(), 1<<20), ofCases: m.Spec().OfCases()}
		} else if *csvPath != "" {
			shown = &tallyPredictions{w: cmd.OutOrStdout(), m: m, file: *csvPath, named: map[string]int{}}
		}
		if *csvPath == "" {
			err = predictAll(in, shown.add)
		} else {
			err = predictedFile(*csvPath).write(cmd.ErrOrStderr(), func(w io.Writer) error {
				table := newCSVPredictions(w, m.Spec(), in.IsManifest())
				return cmp.Or(predictAll(in, func(p casePrediction) error { return cmp.Or(table.add(p), shown.add(p)) }), table.flush())
			})
		}
		if err != nil {
			return err
		}
		return shown.end(in.Skipped)
	}
	return cmd
}

func sameFile(a, b string) bool {
	first, _ := os.Stat(a) // what does not exist is like no other
	second, _ := os.Stat(b)
	return os.SameFile(first, second)
}

func predict(cmd *cobra.Command, m *model.Model, in *data.Inputs, use func(casePrediction) error) error {
	if m.Spec().OfCases() {
		return eachCase(cmd, m, in, -1, func(c data.Case, p casePrediction) error {
			p.ListedAs = in.ListedAs(c.FirstFile())
			return use(p)
		})
	}
	return eachImage(cmd, m.Spec(), in, func(from place, img image.Image) error {
		p, err := newPrediction(m, from, m.Classify(img))
		if err != nil {
			return err
		}
		p.ListedAs = in.ListedAs(from.Path)
		return use(casePrediction{prediction: p})
	})
}

func newPrediction(m *model.Model, from place, c model.Classification) (prediction, error) {
	classes := m.Spec().Classes
	if math.IsNaN(float64(slices.Max(c.Probabilities))) {
		return prediction{}, fmt.Errorf("the model's output for %s is not a number; its weights are damaged or its training diverged, so use another checkpoint", from)
	}
	p := prediction{place: from, Class: classes[c.Class], Probabilities: map[string]float32{}, Unfamiliar: c.Unfamiliar}
	if m.Spec().Multilabel {
		p.Class, p.Findings = "", []string{}
	}
	for _, finding := range c.Findings {
		p.Findings = append(p.Findings, classes[finding])
	}
	for i, class := range classes {
		p.Probabilities[class] = c.Probabilities[i]
	}
	return p, nil
}

const unfamiliarMark = " (unfamiliar)"

func printUnfamiliar(w io.Writer, marked, all int) {
	if marked > 0 {
		fmt.Fprintf(w, "\nUnfamiliar: %d of %d. Such an image is unlike those that the model learned from, so do not rely on its class or its probability.\n", marked, all)
	}
}
