package charter

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"consilium/model/report"
	"consilium/model/report/textmetrics"
)

const maxTermsBytes = 1 << 20

// Report is what a charter says of a model that drafts reports.
type Report struct {
	Encoder       string  `toml:"encoder" cbor:"1,keyasint,omitempty"`
	Decoder       string  `toml:"decoder" cbor:"2,keyasint,omitempty"`
	Layers        int     `toml:"layers" cbor:"3,keyasint,omitempty"`
	Prefix        int     `toml:"prefix" cbor:"4,keyasint,omitempty"`
	Longest       int     `toml:"longest" cbor:"5,keyasint,omitempty"`
	Lambda        float64 `toml:"lambda" cbor:"6,keyasint,omitempty"`
	Drafts        int     `toml:"drafts" cbor:"7,keyasint,omitempty"`
	Beams         int     `toml:"beams" cbor:"8,keyasint,omitempty"`
	RewardFrom    int     `toml:"reward_from" cbor:"9,keyasint,omitempty"`
	BLEU          float64 `toml:"reward_bleu" cbor:"10,keyasint,omitempty"`
	RougeL        float64 `toml:"reward_rouge_l" cbor:"11,keyasint,omitempty"`
	FindingF1     float64 `toml:"reward_finding_f1" cbor:"12,keyasint,omitempty"`
	Hallucination float64 `toml:"reward_hallucination" cbor:"13,keyasint,omitempty"`
	// Terms is a path until ApplyDefaults has read it. A charter holds the list itself, even the built-in one, which a later release may change.
	Terms string `toml:"terms" cbor:"14,keyasint,omitempty"`
}

func defaultReport() Report {
	spec, t := report.DefaultSpec(), report.DefaultTraining()
	return Report{
		Encoder: spec.Encoder, Decoder: spec.Decoder, Prefix: spec.Prefix, Longest: spec.Longest, Lambda: t.Lambda, Drafts: 32, Beams: 1,
		BLEU: t.Reward.BLEU, RougeL: t.Reward.RougeL, FindingF1: t.Reward.FindingF1, Hallucination: t.Reward.Hallucination,
	}
}

// drafts reports whether the model writes reports.
func (s *Settings) drafts() bool { return s.Model.Name == report.Name }

func (r *Report) keys() []Setting {
	terms := checked("report.terms", &r.Terms, "a text file", nil, "the terms by which findings are read from a report; by default those for English chest X-rays")
	terms.valid = func() bool { return true }
	fixed := []Setting{
		choice("report.encoder", &r.Encoder, []string{"vit_base_patch16_224", "vit_tiny_patch16_224"}, "vit_gpt2's frozen ViT"),
		choice("report.decoder", &r.Decoder, []string{"small", "distilgpt2", "gpt2"}, "its decoder; small starts from scratch"),
		whole("report.layers", &r.Layers, 0, 13, "how many of a pretrained decoder's layers train, from the top, with the embeddings as the lowest; 0 means the top one"),
		whole("report.prefix", &r.Prefix, 1, 32, "how many of the decoder's positions the image takes"),
		whole("report.longest", &r.Longest, 2, 960, "the most tokens in a report; longer ones are cut"),
		terms,
	}
	movable := []Setting{
		number("report.lambda", &r.Lambda, 1e-3, 100, "the weight of the report's loss, beside the class loss"),
		whole("report.drafts", &r.Drafts, 2, 100_000, "validation images whose drafts each site scores in a round"),
		whole("report.beams", &r.Beams, 1, report.MaxBeams, "the width of the search for a draft; 1 is greedy"),
		whole("report.reward_from", &r.RewardFrom, 0, MaxRounds, "the first round of the reward stage; 0 is never"),
		number("report.reward_bleu", &r.BLEU, 0, 1, "BLEU-4's weight in the reward"),
		number("report.reward_rouge_l", &r.RougeL, 0, 1, "ROUGE-L's weight in the reward"),
		number("report.reward_finding_f1", &r.FindingF1, 0, 1, "finding F1's weight in the reward"),
		number("report.reward_hallucination", &r.Hallucination, 0, 1, "hallucination's weight, which is subtracted"),
	}
	for i := range movable {
		movable[i].Movable = true
	}
	return slices.Concat(fixed, movable)
}

// reportKeys allows an empty table for another model.
func (s *Settings) reportKeys() []Setting {
	keys := s.Report.keys()
	for i, usual := range new(defaultReport()).keys() {
		valid := keys[i].valid
		keys[i].valid = func() bool { return !s.drafts() && s.Report == Report{} || valid() }
		if usual.Value != "" && usual.Value != "0" {
			keys[i].Meaning += fmt.Sprintf(". For %s the default is %s", report.Name, usual.Value)
		}
	}
	return keys
}

func (s *Settings) reportSpec() report.Spec {
	r := s.Report
	return report.Spec{
		Encoder: r.Encoder, Size: s.Model.Size, Channels: s.Model.Channels, Window: s.Preprocess.Window, CLAHE: s.Preprocess.CLAHE,
		Normalise: s.Preprocess.Normalise, Decoder: r.Decoder, Layers: r.Layers, Prefix: r.Prefix, Longest: r.Longest,
	}
}

// ReportSpec is the report generator that the charter describes.
func (c *Charter) ReportSpec() (spec report.Spec, err error) {
	spec = c.reportSpec()
	spec.Classes = c.Classes
	if spec.Terms, err = textmetrics.ParseTerms(c.Report.Terms); err != nil {
		return spec, fmt.Errorf("report.terms: %w", err)
	}
	return spec, nil
}

// notForReports are the keys, or their beginnings, that a frozen encoder with cached features leaves no use for.
var notForReports = []string{"model.patch", "model.head", "model.norm", "model.freeze", "augment."}

func (s *Settings) checkReport() error {
	if s.Private() {
		return report.ErrPrivacy
	}
	return s.reportSpec().Check()
}

// suitReport gives the keys that were not chosen this model's own defaults, and takes in the terms.
func (s *Settings) suitReport(chosen map[string]bool) error {
	spec, t, usual := report.DefaultSpec(), report.DefaultTraining(), *s
	usual.Report, usual.Model.Size, usual.Model.Channels, usual.Preprocess.Normalise = defaultReport(), spec.Size, spec.Channels, spec.Normalise
	usual.Rounds, usual.Train.Epochs, usual.Train.Batch, usual.Train.LR, usual.Train.WeightDecay = t.Rounds, t.Epochs, t.Batch, t.LR, t.WeightDecay
	usual.Explain.Probe = 2 // with one, a site of three could solve the sums for the others' images
	own, suited := s.Keys(), []string{"model.size", "model.channels", "preprocess.normalise", "rounds", "train.epochs", "train.batch", "train.lr", "train.weight_decay", "explain.probe"}
	for i, key := range usual.Keys() {
		if !chosen[key.Key] && (strings.HasPrefix(key.Key, "report.") || slices.Contains(suited, key.Key)) {
			_ = own[i].parse(key.Value) // it reads its own spelling
		}
	}
	terms, err := readTerms(s.Report.Terms)
	if err != nil {
		return fmt.Errorf("report.terms: %w", err)
	}
	s.Report.Terms = terms.String()
	if s.Model.Init == "" {
		return fmt.Errorf("%s needs its encoder's weights and a vocabulary; run 'consilium models fetch %[1]s', and add the --set model.init=… that it prints", report.Name)
	}
	return s.checkReport()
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

func (c *Charter) checkReportTable() error {
	if !c.drafts() && c.Report != (Report{}) {
		return fmt.Errorf("it has a [report] table, and its model is %s; delete the table", c.Model.Name)
	} else if !c.drafts() {
		return nil
	}
	if len(c.Pretrained()) == 0 {
		return errors.New("it names no encoder and vocabulary in model.init; write it with 'consilium charter new'")
	}
	_, err := c.ReportSpec()
	return err
}
