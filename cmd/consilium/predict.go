package main

import (
	"fmt"
	"image"
	"io"
	"math"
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
}

func predictCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "predict --weights FILE IMAGE...",
		Short: "Name the class of each image, or its findings",
		Long: "Name the class of each image. IMAGE is a " + imageKinds + " file, or a folder of them.\n" +
			"A model of cases answers for each series, NIfTI volume or folder of patches, and names the slices that decided it.",
		Example: "  consilium predict --weights run/model.safetensors scans/",
		Args:    needImages,
	}
	weights, asJSON := weightsFlag(cmd), jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		m, err := loadWeights(*weights)
		if err != nil {
			return err
		}
		files, skipped, err := data.Files(cmd.Context(), args, "")
		if err != nil {
			return err
		}
		if m.Spec().OfCases() {
			return predictCases(cmd, m, files, skipped, *asJSON)
		}
		var predictions []prediction
		skipped, err = eachImage(cmd, m.Spec(), files, skipped, func(from place, img image.Image) error {
			p, err := newPrediction(m, from, m.Classify(img))
			predictions = append(predictions, p)
			return err
		})
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), map[string]any{"predictions": predictions, "skipped": skipped})
		}
		if m.Spec().Multilabel {
			printDetections(cmd.OutOrStdout(), predictions, m)
			return nil
		}
		rows := [][]string{{"image", "class", "probability"}}
		var unfamiliar []*bool
		for _, p := range predictions {
			rows, unfamiliar = append(rows, []string{p.String(), p.Class, threePlaces(float64(p.Probabilities[p.Class]))}), append(unfamiliar, p.Unfamiliar)
		}
		printMarked(cmd.OutOrStdout(), rows, unfamiliar)
		printDecision(cmd.OutOrStdout(), m.Decision(), m.Spec().Classes)
		return nil
	}
	return cmd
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

// printMarked prints a heading and a row for each image, and marks those that are unfamiliar.
func printMarked(w io.Writer, rows [][]string, unfamiliar []*bool) {
	marked := 0
	for i, is := range unfamiliar {
		if is != nil && *is {
			rows[1+i][1], marked = rows[1+i][1]+" (unfamiliar)", marked+1
		}
	}
	if printTable(w, rows); marked > 0 {
		fmt.Fprintf(w, "\nUnfamiliar: %d of %d. Such an image is unlike those that the model learned from, so do not rely on its class or its probability.\n", marked, len(unfamiliar))
	}
}
