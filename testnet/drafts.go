package testnet

import (
	"errors"
	"fmt"

	"consilium/node/task"
)

func (o Options) checkDrafts() error {
	switch drafts := task.Can[task.Drafter](o.task()); {
	case drafts && o.Data == "":
		return errors.New(`the synthetic images have no reports; add --data with a manifest that has a column "report"`)
	case !keepsFeatures(o.task()) && o.Cache != "":
		return errors.New("--cache keeps the features of a frozen encoder, as with model.freeze=4 and pretrained weights, and this model has none; leave it out")
	}
	return nil
}

func (s *simulation) prepareDrafts(drafter task.Drafter) (err error) {
	if s.start, err = s.task().Start(s.Settings.InitFiles()...); err != nil {
		return err
	}
	reports, warnings := drafter.CheckReports(s.start, s.source.Train)
	if reports == 0 {
		return fmt.Errorf(`%s has no report to learn from; give --data a manifest that has a column "report"`, s.Data)
	}
	s.source.Warnings = append(s.source.Warnings, warnings...)
	return nil
}
