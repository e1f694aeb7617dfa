package main

import (
	"errors"
	"fmt"
	"image"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"consilium/model"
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
	// These are set for a slice that decided a case. The class and the probability are then the case's.
	Case  string `json:"case,omitempty"`
	Slice int    `json:"slice,omitempty"`
}

func newExplanation(from place, class, overlay string, e xai.Explanation) explanation {
	return explanation{
		place: from, Class: class, Probability: e.Probability, Overlay: overlay, Peak: pixel(e.Peak), DeletionAUC: e.DeletionAUC,
		Faithfulness: e.Faithfulness, Increase: e.IncreaseInConfidence, Blank: e.Blank(), Unfamiliar: e.Unfamiliar,
	}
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
	format := cmd.Flags().String("format", pngFormat, "the `NAME` of the files' format: png, or dicom for a new series in each source's study")
	className := cmd.Flags().String("class", "", "the `NAME` of the class to explain (default: the predicted one, or each finding that is named)")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *out == "" {
			return usageError(errors.New("no folder is named for the heat maps; add --out DIR"))
		}
		if *format != pngFormat && *format != dicomFormat {
			return usageError(fmt.Errorf("there is no format %q; choose %s or %s", *format, pngFormat, dicomFormat))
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
		in, err := namedInputs(cmd, args, *out)
		if err != nil {
			return err
		}
		explain := explainImages
		if m.Spec().OfCases() {
			explain = explainCases
		}
		in.Files = withoutOverlays(in.Files, *out)
		explanations, err := explain(cmd, m, in, class, &overlays{dir: *out, method: *method, format: *format})
		if err != nil {
			return err
		}
		if explanations == nil && len(in.Skipped) > 0 && *format == dicomFormat {
			return errors.New("no heat map was written; name DICOM files that belong to a study, or use --format png")
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), map[string]any{"explanations": explanations, "skipped": in.Skipped})
		}
		printExplanations(cmd.OutOrStdout(), explanations)
		return nil
	}
	return cmd
}

func explainImages(cmd *cobra.Command, m *model.Model, in *data.Inputs, class int, out *overlays) (all []explanation, _ error) {
	err := eachImage(cmd, m.Spec(), in, func(from place, img image.Image) error {
		if !out.follow(from, in) {
			return nil
		}
		for _, class := range toExplain(m, img, class) {
			e, err := xai.Explain(m, img, class, out.method)
			if err != nil {
				return err
			}
			if from.Frame > 0 {
				e.Caption.Title += fmt.Sprintf(", frame %d", from.Frame)
			}
			overlay, err := out.write(strings.TrimSuffix(filepath.Base(from.Path), filepath.Ext(from.Path)), findingInName(m, e.Class), e)
			if err != nil {
				return err
			}
			all = append(all, newExplanation(from, m.Spec().Classes[e.Class], overlay, e))
		}
		return nil
	})
	return all, err
}

func printExplanations(w io.Writer, explanations []explanation) {
	rows := [][]string{{"image", "class", "probability", "peak x,y", "deletion AUC", "faithfulness", "increase in confidence", "heat map"}}
	unfamiliar := 0
	for _, e := range explanations {
		if e.Unfamiliar != nil && *e.Unfamiliar {
			e.Class, unfamiliar = e.Class+unfamiliarMark, unfamiliar+1
		}
		peak := fmt.Sprintf("%d,%d", e.Peak.X, e.Peak.Y)
		if e.Blank {
			peak = "blank map"
		}
		rows = append(rows, []string{e.String(), e.Class, threePlaces(e.Probability), peak, threePlaces(e.DeletionAUC), threePlaces(e.Faithfulness), threePlaces(e.Increase), e.Overlay})
	}
	printTable(w, rows)
	printUnfamiliar(w, unfamiliar, len(explanations))
	fmt.Fprintln(w, "\nA lower deletion AUC is better. Faithfulness above zero beats a shuffled map.")
}
