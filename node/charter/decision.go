package charter

import (
	"cmp"
	"errors"

	"consilium/model/head"
)

// DecisionKey names the rule by which probabilities become a class.
const DecisionKey = "decision.rule"

// decisionKey holds a built-in classifier's default as the empty text, which for a trainer is no rule at all.
func (s *Settings) decisionKey() Setting {
	field, empty := &s.Decision.Rule, head.Balanced
	if s.hasTrainer() {
		empty = "none"
	}
	return Setting{
		Key: DecisionKey, Value: cmp.Or(*field, empty), Takes: head.Rules,
		Meaning: "how the final model names a class, chosen on validation images. An external model has no rule and no calibration unless this is set",
		parse: func(text string) error {
			rule, err := head.ParseRule(text)
			if text == "" {
				return errors.New("no value")
			}
			if *field = rule.String(); *field == empty {
				*field = ""
			}
			return err
		},
		valid: func() bool { _, err := head.ParseRule(*field); return err == nil },
	}
}

func (c *Charter) checkDecision() error {
	switch rule, _ := head.ParseRule(c.Decision.Rule); {
	case c.Decision.Rule == "":
		return nil
	case len(c.Classes) == 0:
		return errors.New("decision.rule chooses among classes, and the trainer has none; leave it out")
	default:
		return cmp.Or(c.CheckUse(DecisionKey), rule.Check(c.Classes))
	}
}
