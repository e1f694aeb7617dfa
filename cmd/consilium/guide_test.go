package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

// The guide's commands are run as they stand, but on free ports. Each line of the output that it shows must appear, with … for anything.
func TestTheGuideToStudies(t *testing.T) {
	guide, err := os.ReadFile("../../docs/studies.md")
	if err != nil {
		t.Fatal(err)
	}
	script, block := []string{"ports"}, ""
	for line := range strings.Lines(string(guide)) {
		line = strings.TrimSpace(line)
		if language, fence := strings.CutPrefix(line, "```"); fence {
			block = language
		} else if command, _, _ := strings.Cut(line, " # "); block == "sh" && strings.HasPrefix(command, "consilium ") {
			script = append(script, "exec "+strings.Replace(command, "testnet init", "testnet init --base-port $PORT1", 1))
		} else if block == "text" && line != "" {
			pattern := strings.ReplaceAll(strings.Join(strings.Fields(regexp.QuoteMeta(line)), " +"), "…", ".*")
			script = append(script, "stdout '"+strings.ReplaceAll(pattern, "'", "''")+"'")
		}
	}
	if len(script) < 20 {
		t.Fatalf("the guide gives only %q", script)
	}
	params := scriptParams()
	params.Dir = t.TempDir()
	if err := os.WriteFile(filepath.Join(params.Dir, "studies.txtar"), []byte(strings.Join(script, "\n")+"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	testscript.Run(t, params)
}
