package head

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// The goals of a Rule.
const (
	Balanced    = "balanced"
	Sensitivity = "sensitivity"
	Specificity = "specificity"
	// BestF1 is for several findings, and for a task to choose: ParseRule does not take it.
	BestF1 = "f1"
)

// Rules says what ParseRule takes.
const Rules = "balanced, sensitivity:0.9 or specificity:0.9; the last two are for the last class, or for another as in sensitivity:0.9:CLASS"

// A Rule says how a class is to be named from the probabilities.
type Rule struct {
	Goal  string
	Level float64
	Class string // empty for the last
}

// ParseRule takes the empty text for balanced.
func ParseRule(text string) (r Rule, err error) {
	if text == "" || text == Balanced {
		return Rule{Goal: Balanced}, nil
	}
	goal, rest, _ := strings.Cut(text, ":")
	level, class, named := strings.Cut(rest, ":")
	r = Rule{Goal: goal, Class: class}
	if r.Level, err = strconv.ParseFloat(level, 64); err != nil || goal != Sensitivity && goal != Specificity || !(r.Level > 0 && r.Level < 1) || named && class == "" {
		return Rule{}, fmt.Errorf("%q is no decision rule; give %s, with a share above 0 and below 1", text, Rules)
	}
	return r, nil
}

func (r Rule) String() string {
	if r.Goal == Balanced || r.Goal == BestF1 {
		return r.Goal
	}
	return strings.TrimSuffix(fmt.Sprintf("%s:%g:%s", r.Goal, r.Level, r.Class), ":")
}

// Check refuses a rule for a class that there is not.
func (r Rule) Check(classes []string) error {
	if r.class(classes) < 0 {
		return fmt.Errorf("decision.rule names the class %q; choose one of %q", r.Class, classes)
	}
	return nil
}

func (r Rule) class(classes []string) int {
	if r.Class == "" {
		return len(classes) - 1
	}
	return slices.Index(classes, r.Class)
}
