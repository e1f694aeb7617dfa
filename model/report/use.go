package report

import (
	"context"
	"fmt"
	"image"
	"slices"

	"gorgonia.org/tensor"

	"consilium/model"
	"consilium/model/data"
	"consilium/model/metrics"
	"consilium/model/report/internal/encoder"
	"consilium/model/report/mask"
)

// DraftPicture is Draft for one image of any size.
func (m *Model) DraftPicture(ctx context.Context, picture image.Image, s Search) (Draft, error) {
	input := data.Input(picture, m.spec.DataOptions())
	drafts, err := m.Draft(ctx, tensor.New(tensor.WithShape(1, m.spec.Size, m.spec.Size, m.spec.Channels), tensor.WithBacking(input)), s)
	if err != nil {
		return Draft{}, err
	}
	return drafts[0], nil
}

// Warnings says what training on a set leaves out.
func (m *Model) Warnings(train *data.Set) (warnings []string) {
	counts := m.Count(train)
	if counts.Empty > 0 {
		warnings = append(warnings, fmt.Sprintf("Empty reports: %d of %d training images have none, and train only the class head. "+
			`A report belongs in the manifest's column "report".`, counts.Empty, train.Len()))
	}
	if counts.Cut > 0 {
		warnings = append(warnings, fmt.Sprintf("Long reports: %d of %d are cut to %d tokens. Raise report.longest to learn their ends.", counts.Cut, counts.Reports, m.spec.Longest))
	}
	if counts.Garbled > 0 {
		warnings = append(warnings, fmt.Sprintf("Garbled reports: %d of %d have lost letters such as é or °. Save the manifest as CSV UTF-8.", counts.Garbled, counts.Reports))
	}
	if m.Unmasked {
		if s := mask.Summarise(train); s.Changed > 0 {
			warnings = append(warnings, fmt.Sprintf("Unmasked reports: %d of %d hold dates, numbers, addresses or names, which the model can recite, and the charter does not mask them. "+
				"'consilium data check' lists them. Take them out, or found a federation with report.mask=identifiers.", s.Changed, s.Reports))
		}
	}
	return warnings
}

// WithReports is the class head's metrics, with the scores of the drafts.
func (e Evaluation) WithReports() metrics.Metrics {
	e.Metrics.Reports = new(e.Text.Comparison())
	return e.Metrics
}

// DefaultSpec suits grey X-rays and two cores, with an encoder that may be left empty. It has no classes yet.
func DefaultSpec(name string) Spec {
	if name == encoder.DINOv2 {
		return Spec{Encoder: name, Size: 168, Channels: 1, Normalise: "imagenet"}.withDefaults()
	}
	return Spec{Encoder: name, Size: 160, Channels: 1}.withDefaults()
}

// Info is the model's entry in a catalogue.
func Info() model.Info {
	catalogue := model.Catalogue()
	info := catalogue[slices.IndexFunc(catalogue, func(encoder model.Info) bool { return encoder.Name == Encoders[0] })]
	info.Name, info.Description = Name, "a frozen ViT and a GPT-2 decoder, which draft reports"
	return info
}
