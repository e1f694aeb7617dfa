package main

import (
	"errors"
	"fmt"
	"image"
	"strings"

	"github.com/spf13/cobra"

	"consilium/model"
	"consilium/model/report"
)

const (
	draftNotice   = "A machine's draft, for a radiologist's review. It may miss findings or invent them."
	recitalNotice = "Warning: this model learns to write reports, and can recite passages of those it trained on. Every member will hold it.\n" +
		"'consilium data check' shows what is masked. Take any other names out of this site's reports first."
	unfinishedNotice = "This model has no calibrated head for its findings, so its drafts name them on weak evidence. A finished run's export has one."
)

type draft struct {
	place
	Text        string           `json:"text"`
	Cut         bool             `json:"cut"`
	Findings    []report.Finding `json:"findings"`
	NotAssessed []string         `json:"not_assessed"`
}

func reportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "report --weights FILE IMAGE...",
		Short:   "Draft a report on each image, for a radiologist to review",
		Long:    "Draft a report on each image with a " + report.Name + " model, for a radiologist to review.\nIMAGE is a " + imageKinds + " file, or a folder of them.",
		Example: "  consilium report --weights run/model.safetensors scan.png",
		Args:    needImages,
	}
	weights, asJSON := weightsFlag(cmd), jsonFlag(cmd)
	beams := cmd.Flags().Int("beams", 1, "the width of the search; 1 is greedy")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *beams < 1 || *beams > report.MaxBeams {
			return usageError(fmt.Errorf("--beams is %d; give a number from 1 to %d", *beams, report.MaxBeams))
		}
		if *weights == "" {
			return errNoWeights
		}
		m, err := report.Load(*weights)
		if err != nil {
			return err
		}
		if !m.Finished() {
			printWarnings(cmd.ErrOrStderr(), []string{unfinishedNotice})
		}
		in, err := namedInputs(cmd, args, "")
		if err != nil {
			return err
		}
		var drafts []draft
		err = eachImage(cmd, m.Spec().Image(), in, func(from place, img image.Image) error {
			d, err := m.DraftPicture(cmd.Context(), img, report.Search{Beams: *beams})
			drafts = append(drafts, draft{from, d.Text, d.Cut, append([]report.Finding{}, d.Findings...), append([]string{}, d.NotAssessed...)})
			return err
		})
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), map[string]any{"reports": drafts, "notice": draftNotice, "skipped": in.Skipped})
		}
		for _, d := range drafts {
			if d.Cut {
				d.Text += " [cut off]"
			}
			fmt.Fprintf(cmd.OutOrStdout(), "%s\n%s\n%s\n", plain(d.String()), draftNotice, plain(d.Text))
			if len(d.NotAssessed) > 0 {
				fmt.Fprintf(cmd.OutOrStdout(), "Not assessed: %s.\n", plain(strings.Join(d.NotAssessed, ", ")))
			}
			fmt.Fprintln(cmd.OutOrStdout())
		}
		return nil
	}
	return cmd
}

// loadClassifier also returns the report generator whose class head it is, if the file holds one.
func loadClassifier(path string) (*model.Model, *report.Model, error) {
	if path == "" {
		return nil, nil, errNoWeights
	}
	m, err := model.Load(path)
	if !errors.Is(err, model.ErrDrafts) {
		return m, nil, err
	}
	generator, err := report.Load(path)
	if err != nil {
		return nil, nil, err
	}
	m, err = generator.Classifier()
	return m, generator, err
}
