package main

import (
	"fmt"
	"image"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"consilium/model"
	"consilium/model/metrics"
)

// This file has what the commands do differently for a multi-label model.

const noFinding = "no finding"

func classesFlag(cmd *cobra.Command, classes *[]string) {
	cmd.Flags().StringSliceVar(classes, "classes", nil, "the `NAMES` of the findings to learn, separated by commas (default: all that the labels name)")
}

// choseTask reports whether task is set, since classify leaves no trace in the settings.
func choseTask(cmd *cobra.Command, varied ...string) bool {
	assignments, _ := cmd.Flags().GetStringArray("set") // settingsFlags has defined it
	return slices.ContainsFunc(append(assignments, varied...), func(assignment string) bool {
		key, _, _ := strings.Cut(assignment, "=")
		return strings.TrimSpace(key) == "task"
	})
}

func printFindingScores(w io.Writer, m metrics.Metrics) {
	switch {
	case m.Ranked() > 0:
		fmt.Fprintf(w, "Mean AUC %.3f and average precision %.3f, over %d of %d findings, on %d images. Macro-F1 %.3f.\n\n", m.AUC, m.AveragePrecision, m.Ranked(), len(m.Classes), m.Count, m.MacroF1)
	case m.Count > 0:
		fmt.Fprintf(w, "No finding is present and absent often enough among the %d images for an AUC.\n\n", m.Count)
	}
	printTable(w, m.FindingsTable())
}

func findingsRow(p prediction) []string {
	var named []string
	for _, finding := range p.Findings {
		named = append(named, fmt.Sprintf("%s %.3f", finding, p.Probabilities[finding]))
	}
	return []string{p.String(), listOr(named, noFinding)}
}

func printThresholds(w io.Writer, m predictor) {
	var thresholds, never []string
	for finding, threshold := range m.Thresholds() {
		if name := plain(m.Spec().Classes[finding]); threshold < 1 {
			thresholds = append(thresholds, fmt.Sprintf("%s %.3g", name, threshold))
		} else {
			never = append(never, name)
		}
	}
	if fmt.Fprintf(w, "\nA finding is named above its threshold: %s.\n", listOr(thresholds, "there is none")); never != nil {
		fmt.Fprintf(w, "Not assessed, as the model could not learn them: %s.\n", strings.Join(never, ", "))
	}
}

// toExplain lists the findings that a model names, unless a class is chosen. With none, it leaves the choice to xai.Explain.
func toExplain(m *model.Model, img image.Image, chosen int) []int {
	if chosen < 0 && m.Spec().Multilabel {
		if named := m.Classify(img).Findings; named != nil {
			return named
		}
	}
	return []int{chosen}
}

var unsafeInName = regexp.MustCompile(`[^\pL\pN]+`)

// findingInName tells one image's heat maps apart.
func findingInName(m *model.Model, finding int) string {
	const mostBytes = 30
	if !m.Spec().Multilabel {
		return ""
	}
	name := unsafeInName.ReplaceAllString(m.Spec().Classes[finding], "_")
	return strings.ToValidUTF8(name[:min(len(name), mostBytes)], "") + "."
}
