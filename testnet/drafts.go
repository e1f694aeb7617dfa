package testnet

import (
	"errors"
	"fmt"
	"path/filepath"

	"consilium/model/report"
	"consilium/node/task"
)

func (o Options) checkDrafts() error {
	switch drafts := task.Can[task.Drafter](o.task()); {
	case drafts && o.Data == "":
		return errors.New(`the synthetic images have no reports; add --data with a manifest that has a column "report"`)
	case !drafts && o.Cache != "":
		return fmt.Errorf("--cache keeps the features of %s, and %s has none; leave it out", report.Name, o.Settings.Model.Name)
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
	if s.source.Warnings = append(s.source.Warnings, warnings...); s.Cache != "" {
		s.Cache, err = filepath.Abs(s.Cache)
	}
	return err
}
