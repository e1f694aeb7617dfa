package main

import (
	"errors"
	"fmt"
	"image"

	"github.com/spf13/cobra"

	"consilium/model"
	"consilium/model/data"
	"consilium/model/report"
)

const (
	draftNotice   = "A machine's draft, for a radiologist's review. It may miss findings or invent them."
	recitalNotice = "Warning: this model learns to write reports, and can recite passages of those it trained on. Every member will hold it.\n" +
		"Take names, dates and numbers out of this site's reports first."
)

type draft struct {
	place
	Text string `json:"text"`
	Cut  bool   `json:"cut"`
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
		files, skipped, err := data.Files(cmd.Context(), args, "")
		if err != nil {
			return err
		}
		var drafts []draft
		skipped, err = eachImage(cmd, m.Spec().Image(), files, skipped, func(from place, img image.Image) error {
			d, err := m.DraftPicture(cmd.Context(), img, report.Search{Beams: *beams})
			drafts = append(drafts, draft{from, d.Text, d.Cut})
			return err
		})
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), map[string]any{"reports": drafts, "notice": draftNotice, "skipped": skipped})
		}
		for _, d := range drafts {
			if d.Cut {
				d.Text += " [cut off]"
			}
			fmt.Fprintf(cmd.OutOrStdout(), "%s\n%s\n%s\n\n", plain(d.String()), draftNotice, plain(d.Text))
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
