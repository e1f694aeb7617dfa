package report

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"consilium/aggregate/codec"
	"consilium/model"
	"consilium/model/hub"
	"consilium/model/report"
	"consilium/model/report/textmetrics"
	"consilium/node/charter"
	"consilium/node/task"
	"consilium/node/task/keys"
)

const (
	maxTermsBytes = 1 << 20
	encoderKey    = "report.encoder"
	identifiers   = "identifiers"
)

var usualSpec, usual = report.DefaultSpec(""), report.DefaultTraining()

// Kind is this task's entry in the list.
var Kind = task.Kind{
	Models: []model.Info{report.Info()}, New: New,
	Shares: []string{keys.Images, keys.Optimiser, keys.Privacy}, Keys: ownKeys,
	WhyNot:        report.Name + ", which drafts reports from a frozen encoder that sees each image once; leave it out",
	ApplyDefaults: applyDefaults, CheckSettings: checkSettings, Adapt: adapt, CheckCharter: checkCharter, ToFetch: toFetch,
}

var ownKeys = append([]charter.Setting{
	charter.Choice(encoderKey, usualSpec.Encoder, report.Encoders, "vit_gpt2's frozen ViT; unless set, the one in model.init"),
	charter.Choice("report.decoder", usualSpec.Decoder, []string{"small", "distilgpt2", "gpt2"}, "its decoder; small starts from scratch"),
	charter.Whole("report.layers", 0, 0, 13, "how many of a pretrained decoder's layers train, from the top, with the embeddings as the lowest; 0 means the top one"),
	charter.Whole("report.prefix", int64(usualSpec.Prefix), 1, 32, "how many of the decoder's positions the image takes"),
	charter.Whole("report.longest", int64(usualSpec.Longest), 2, 960, "the most tokens in a report; longer ones are cut"),
	charter.Checked("report.terms", "", "a text file", nil, "the terms by which findings are read from a report; by default those for English chest X-rays"),
	charter.Choice("report.mask", identifiers, []string{identifiers}, "masks dates, long numbers, addresses, signatures and titled names before the decoder learns a report").
		Taking(identifiers + " or off").Or("off"),
}, keys.Movable(
	charter.Number("report.lambda", usual.Lambda, 1e-3, 100, "the weight of the report's loss, beside the class loss"),
	charter.Whole("report.drafts", 32, 2, 100_000, "validation images whose drafts each site scores in a round"),
	charter.Whole("report.beams", 1, 1, report.MaxBeams, "the width of the search for a draft; 1 is greedy"),
	charter.Whole("report.reward_from", 0, 0, charter.MaxRounds, "the first round of the reward stage; 0 is never"),
	charter.Number("report.reward_bleu", usual.Reward.BLEU, 0, 1, "BLEU-4's weight in the reward"),
	charter.Number("report.reward_rouge_l", usual.Reward.RougeL, 0, 1, "ROUGE-L's weight in the reward"),
	charter.Number("report.reward_finding_f1", usual.Reward.FindingF1, 0, 1, "finding F1's weight in the reward"),
	charter.Number("report.reward_hallucination", usual.Reward.Hallucination, 0, 1, "hallucination's weight, which is subtracted"),
)...)

func applyDefaults(s *charter.Settings, chosen keys.Chosen) {
	if !chosen[encoderKey] && chosen["model.size"] { // until adapt has seen the file, any encoder may be meant
		for _, name := range slices.Backward(report.Encoders) {
			if (report.Spec{Encoder: name, Size: s.Model.Size}).Check() == nil {
				s.Report.Encoder = name
			}
		}
	}
	suitEncoder(s, chosen)
	keys.Unless(chosen["rounds"], &s.Rounds, usual.Rounds)
	keys.Unless(chosen["train.epochs"], &s.Train.Epochs, usual.Epochs)
	keys.Unless(chosen["train.batch"], &s.Train.Batch, usual.Batch)
	keys.Unless(chosen["train.lr"], &s.Train.LR, usual.LR)
	keys.Unless(chosen["train.weight_decay"], &s.Train.WeightDecay, usual.WeightDecay)
	keys.Unless(chosen["explain.probe"], &s.Explain.Probe, 2) // with one, a site of three could solve the sums for the others' images
	if s.Private() {
		keys.Unless(chosen["train.batch"], &s.Train.Batch, 128)
		keys.Unless(chosen["privacy.scores"], &s.Privacy.Scores, 0.5) // which also pays for the findings' head
		// Noise gives top-k nothing to choose by.
		keys.Unless(chosen["exchange.density"] || s.Exchange.Codec != codec.Ballots, &s.Exchange.Density, 1)
	}
}

func suitEncoder(s *charter.Settings, chosen keys.Chosen) {
	spec := report.DefaultSpec(s.Report.Encoder)
	keys.Unless(chosen["model.size"], &s.Model.Size, spec.Size)
	keys.Unless(chosen["model.channels"], &s.Model.Channels, spec.Channels)
	keys.Unless(chosen[keys.Normalise], &s.Preprocess.Normalise, spec.Normalise)
}

func specForSettings(s *charter.Settings) report.Spec {
	r := s.Report
	return report.Spec{
		Encoder: r.Encoder, Size: s.Model.Size, Channels: s.Model.Channels, Window: s.Preprocess.Window, CLAHE: s.Preprocess.CLAHE,
		Normalise: s.Preprocess.Normalise, Decoder: r.Decoder, Layers: r.Layers, Prefix: r.Prefix, Longest: r.Longest,
	}
}

func (g generator) spec() (spec report.Spec, err error) {
	spec = specForSettings(&g.rules.Settings)
	spec.Classes = g.rules.Classes
	if spec.Terms, err = textmetrics.ParseTerms(g.rules.Report.Terms); err != nil {
		return spec, fmt.Errorf("report.terms: %w", err)
	}
	return spec, nil
}

func checkSettings(s *charter.Settings) error {
	if s.Private() && s.Report.RewardFrom > 0 {
		return report.ErrPrivateReward
	}
	return specForSettings(s).Check()
}

func checkCharter(c *charter.Charter) error {
	if len(c.Pretrained()) == 0 || c.Report == (charter.Report{}) {
		return errors.New("it names no encoder and vocabulary in model.init, or has no [report] table; write it with 'consilium charter new'")
	}
	_, err := generator{c}.spec()
	return err
}

// adapt takes in the terms, and prepares images as they were for the encoder. Start checks the files, once the classes are known.
func adapt(s *charter.Settings, chosen keys.Chosen) error {
	terms, err := readTerms(s.Report.Terms)
	if err != nil {
		return fmt.Errorf("report.terms: %w", err)
	}
	if s.Report.Terms = terms.String(); s.Model.Init == "" {
		return fmt.Errorf("%s needs its encoder's weights and a vocabulary; run 'consilium models fetch %[1]s', and add the --set model.init=… that it prints", report.Name)
	}
	for _, path := range s.InitFiles() {
		origin, err := model.ReadOrigin(path)
		if err != nil || !origin.Transformer && origin.Exported == nil { // the vocabulary, or the decoder
			continue
		}
		if !chosen[encoderKey] {
			s.Report.Encoder = cmp.Or(report.EncoderIn(path), s.Report.Encoder)
			suitEncoder(s, chosen)
		}
		if origin.Exported != nil {
			chosen.KeepPreprocessing(s, *origin.Exported)
		}
		return cmp.Or(chosen.TakeNormalisation(s, keys.Normalise, origin), checkSettings(s))
	}
	return nil
}

func readTerms(path string) (*textmetrics.Terms, error) {
	if path == "" {
		return textmetrics.DefaultTerms(), nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("%w; check the path", err)
	}
	text, err := io.ReadAll(io.LimitReader(file, maxTermsBytes+1)) // ParseTerms has a lower limit
	if err := cmp.Or(err, file.Close()); err != nil {
		return nil, err
	}
	return textmetrics.ParseTerms(string(text))
}

// toFetch also takes the name of a pretrained decoder, or of the vocabulary.
func toFetch(s *charter.Settings) []string {
	switch name := s.Model.Name; name {
	case hub.Vocabulary:
		return []string{name}
	case "distilgpt2", "gpt2":
		s.Model.Name, s.Report.Decoder = report.Name, name
		fallthrough
	case report.Name:
		applyDefaults(s, nil)
		return specForSettings(s).Files()
	}
	return nil
}
