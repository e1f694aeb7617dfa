package charter_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"consilium/node/charter"
	"consilium/node/task/tasks"
)

func TestADecisionRuleIsWrittenOnlyIfItChangesSomething(t *testing.T) {
	for assignments, want := range map[string]string{
		"seed=1":                                     "",
		"decision.rule=balanced":                     "",
		"decision.rule=sensitivity:0.9:a":            "sensitivity:0.9:a",
		"model.name=external":                        "",
		"model.name=external decision.rule=balanced": "balanced",
		"decision.rule=balanced model.name=external": "balanced",
	} {
		s := tasks.Defaults()
		if _, err := tasks.Configure(&s, strings.Fields(assignments)...); err != nil || s.Decision.Rule != want {
			t.Errorf("%s gives %q and %v, want %q", assignments, s.Decision.Rule, err, want)
		}
		path := filepath.Join(t.TempDir(), "charter.toml")
		if err := (&charter.Charter{Settings: s}).Write(path); err != nil {
			t.Fatal(err)
		}
		if text, err := os.ReadFile(path); err != nil || strings.Contains(string(text), "[decision]") != (want != "") {
			t.Errorf("%s wrote %s and %v", assignments, text, err)
		}
	}
}

func TestABadDecisionRuleIsNamed(t *testing.T) {
	for rule, want := range map[string]string{"sensitivity:90": "decision.rule is missing or out of range", "sensitivity:0.9:gout": `names the class "gout"`} {
		if _, err := read(t, sample(t, "charter-1.toml")+"\n[decision]\nrule = '"+rule+"'\n"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want %q", rule, err, want)
		}
	}
}
