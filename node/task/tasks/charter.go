package tasks

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"consilium/aggregate"
	"consilium/model/head"
	"consilium/node/charter"
	"consilium/node/task"
)

// NewCharter returns a checked charter, which names the files in model.init by their hashes.
func NewCharter(s charter.Settings, classes []string, members []charter.Member) (*charter.Charter, error) {
	classes, err := classesFor(&s, classes)
	if err != nil {
		return nil, err
	}
	if delegator, ok := ForSettings(s).(task.Delegator); ok && s.InitFiles() != nil {
		start, err := task.DescribeModel(s.Model.Init)
		if err == nil {
			classes, err = delegator.StartFrom(&s, start, classes)
		}
		if err != nil {
			return nil, err
		}
	}
	return charter.New(s, classes, members, checkFounding)
}

// ReadCharter reads and checks a charter or an invitation.
func ReadCharter(path string) (*charter.Charter, error) { return charter.Read(path, checkFounding) }

// CheckCharter finds what is wrong with the settings of a charter that a member has proposed.
func CheckCharter(c *charter.Charter) error { return checkFounding(c) }

// Amend returns the charter as motions have amended it. The result has another hash, which names nothing.
func Amend(c *charter.Charter, motions ...aggregate.Motion) (*charter.Charter, error) {
	return c.After(Keys(&c.Settings), check, motions...)
}

// checkFounding also checks the privacy budget, which no motion changes.
func checkFounding(c *charter.Charter) error {
	if err := check(c); err != nil || !c.Private() {
		return err
	}
	return task.Budget(&c.Settings, len(c.Members)).Check()
}

func check(c *charter.Charter) error {
	s := &c.Settings
	// CheckTables cannot see this one, as other tasks have keys in its table.
	if s.Data.Unit != "" && !slices.ContainsFunc(kindFor(s).Keys, func(key charter.Setting) bool { return key.Key == "data.unit" }) {
		return fmt.Errorf("data.unit has no effect on %s; delete its line", s.Model.Name)
	}
	if err := s.CheckRanges(Keys(s)); err != nil {
		return err
	}
	if err := cmp.Or(Check(s, len(c.Members)), s.CheckTables(slices.DeleteFunc(Used(s), isOff)), optional(kindFor(s).CheckCharter, c)); err != nil {
		return err
	}
	switch rule, _ := head.ParseRule(s.Decision.Rule); {
	case len(c.Classes) == 0 && task.Can[task.ImageReader](For(c)) && !task.Can[task.Surveyor](For(c)):
		return charter.ErrClasses
	case s.Decision.Rule == "":
		return nil
	case len(c.Classes) == 0:
		return errors.New("decision.rule chooses among classes, and the trainer has none; leave it out")
	default:
		return rule.Check(c.Classes)
	}
}

// Check finds the settings that do not suit each other, or a federation of this many members.
func Check(s *charter.Settings, members int) error {
	if cohort, least := aggregate.CohortSize(s.Exchange.Participation, members), s.Exchange.MinSites; cohort < least && members >= least {
		return fmt.Errorf("a participation of %g leaves %d of the %d sites in a round, and exchange.min_sites is %d; set exchange.participation=%g or more",
			s.Exchange.Participation, cohort, members, least, float64(1000*least/members)/1000)
	}
	switch err := optional(kindFor(s).CheckSettings, s); {
	case err != nil || !s.Private():
		return err
	case s.Privacy.Epsilon == 0:
		return errors.New("the other privacy keys do nothing by themselves; add privacy.epsilon, such as 2")
	case s.Train.Schedule == "plateau" || s.Train.Patience > 0 || s.Trust.Floor > -1:
		return errors.New("with privacy on, a round's validation score is too noisy to steer by; leave out train.patience and trust.faithfulness_floor, and choose train.schedule=cosine or constant")
	}
	return nil
}
