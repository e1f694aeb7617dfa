package main

import (
	"fmt"
	"image"
	"math"
	"slices"

	"github.com/spf13/cobra"
	"gorgonia.org/tensor"

	"consilium/model"
	"consilium/model/data"
)

type prediction struct {
	place
	Class         string             `json:"class"`
	Probabilities map[string]float32 `json:"probabilities"`
}

func predictCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "predict --weights FILE IMAGE...",
		Short:   "Name the class of each image",
		Long:    "Name the class of each image. IMAGE is a " + imageKinds + " file, or a folder of them.",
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
		var predictions []prediction
		skipped, err = eachImage(cmd, m.Spec(), files, skipped, func(from place, img image.Image) error {
			p, err := predictOne(m, from, img)
			predictions = append(predictions, p)
			return err
		})
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), map[string]any{"predictions": predictions, "skipped": skipped})
		}
		rows := [][]string{{"image", "class", "probability"}}
		for _, p := range predictions {
			rows = append(rows, []string{p.String(), p.Class, threePlaces(float64(p.Probabilities[p.Class]))})
		}
		printTable(cmd.OutOrStdout(), rows)
		return nil
	}
	return cmd
}

func predictOne(m *model.Model, from place, img image.Image) (prediction, error) {
	spec := m.Spec()
	input := data.Input(img, spec.DataOptions())
	output, err := m.Predict(tensor.New(tensor.WithShape(1, spec.Size, spec.Size, spec.Channels), tensor.WithBacking(input)))
	if err != nil {
		return prediction{}, err
	}
	probabilities := output.Float32s()
	highest := slices.Max(probabilities)
	if math.IsNaN(float64(highest)) {
		return prediction{}, fmt.Errorf("the model's output for %s is not a number; its weights are damaged or its training diverged, so use another checkpoint", from)
	}
	p := prediction{from, spec.Classes[slices.Index(probabilities, highest)], map[string]float32{}}
	for i, class := range spec.Classes {
		p.Probabilities[class] = probabilities[i]
	}
	return p, nil
}
