package main

import (
	"errors"
	"fmt"
	"image"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"consilium/model/data"
	"consilium/xai"
)

type explanation struct {
	place
	Class        string  `json:"class"`
	Probability  float64 `json:"probability"`
	Overlay      string  `json:"overlay"`
	Peak         pixel   `json:"peak"`
	DeletionAUC  float64 `json:"deletion_auc"`
	Faithfulness float64 `json:"faithfulness"`
	Increase     float64 `json:"increase_in_confidence"`
	Blank        bool    `json:"blank"`
	Unfamiliar   *bool   `json:"unfamiliar"`
}

type pixel struct {
	X int `json:"x"`
	Y int `json:"y"`
}

func explainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "explain --weights FILE --out DIR IMAGE...",
		Short: "Draw a heat map of what the model looked at in each image",
		Long: "Draw a heat map of what the model looked at in each image, and score how faithful it is.\n" +
			"IMAGE is a " + imageKinds + " file, or a folder of them. No file in DIR is overwritten.",
		Example: "  consilium explain --weights run/model.safetensors --out maps scan.png",
		Args:    needImages,
	}
	weights, asJSON := weightsFlag(cmd), jsonFlag(cmd)
	out := cmd.Flags().String("out", "", "the folder, `DIR`, to write the heat maps to")
	method := cmd.Flags().String("method", xai.GradCAM, "the `NAME` of the method: gradcam, gradcam++, or for a ViT rollout")
	className := cmd.Flags().String("class", "", "the `NAME` of the class to explain (default: the predicted one, or each finding that is named)")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *out == "" {
			return usageError(errors.New("no folder is named for the heat maps; add --out DIR"))
		}
		m, err := loadWeights(*weights)
		if err != nil {
			return err
		}
		if err := xai.CheckMethod(*method, m.Spec()); err != nil {
			return usageError(err)
		}
		classes := m.Spec().Classes
		class := slices.Index(classes, *className)
		if class < 0 && *className != "" {
			return usageError(fmt.Errorf("the model has no class %q; choose one of %s", *className, strings.Join(classes, ", ")))
		}
		files, skipped, err := data.Files(cmd.Context(), args, *out)
		if err != nil {
			return err
		}
		var explanations []explanation
		skipped, err = eachImage(cmd, m.Spec(), withoutOverlays(files, *out), skipped, func(from place, img image.Image) error {
			for _, class := range toExplain(m, img, class) {
				e, err := xai.Explain(m, img, class, *method)
				if err != nil {
					return err
				}
				overlay, err := writeOverlay(*out, from.Path, findingInName(m, e.Class)+*method, e.Overlay())
				if err != nil {
					return err
				}
				explanations = append(explanations, explanation{
					from, classes[e.Class], e.Probability, overlay, pixel(e.Peak), e.DeletionAUC, e.Faithfulness, e.IncreaseInConfidence, e.Blank(), e.Unfamiliar,
				})
			}
			return nil
		})
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), map[string]any{"explanations": explanations, "skipped": skipped})
		}
		printExplanations(cmd.OutOrStdout(), explanations)
		return nil
	}
	return cmd
}

func printExplanations(w io.Writer, explanations []explanation) {
	rows := [][]string{{"image", "class", "probability", "peak x,y", "deletion AUC", "faithfulness", "increase in confidence", "heat map"}}
	var unfamiliar []*bool
	for _, e := range explanations {
		unfamiliar = append(unfamiliar, e.Unfamiliar)
		peak := fmt.Sprintf("%d,%d", e.Peak.X, e.Peak.Y)
		if e.Blank {
			peak = "blank map"
		}
		rows = append(rows, []string{e.String(), e.Class, threePlaces(e.Probability), peak, threePlaces(e.DeletionAUC), threePlaces(e.Faithfulness), threePlaces(e.Increase), e.Overlay})
	}
	printMarked(w, rows, unfamiliar)
	fmt.Fprintln(w, "\nA lower deletion AUC is better. Faithfulness above zero beats a shuffled map.")
}
