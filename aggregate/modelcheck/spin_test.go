package modelcheck

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestTheModelsKeepThePromises(t *testing.T) {
	for _, name := range []string{"height.pml", "rollback.pml"} {
		t.Run(name, func(t *testing.T) {
			report := search(t, read(t, name))
			// A step that is never reached would pass for a safe one.
			cutShort := regexp.MustCompile(`Search not completed|search depth too small|state \d+, "[^-]`)
			if !strings.Contains(report, "errors: 0") || cutShort.MatchString(report) {
				t.Fatal(report)
			}
			t.Log(regexp.MustCompile(`\S+ states, stored`).FindString(report))
		})
	}
}

func TestPlantedBugsAreFound(t *testing.T) {
	const broken, stuck = "assertion violated", "invalid end state"
	for _, bug := range []struct{ name, model, right, wrong, want string }{
		{"a lock is ignored", "height.pml", " && free(r)", "", broken},
		{"a restored member votes before repair", "height.pml", "wary = true", "wary = false", broken},
		{"shares are revealed on prevotes", "height.pml", "!revealed && certified(r)", "!revealed && since(0, VIEWS, prevotes, r)", broken},
		{"a rollback keeps what the height before set", "rollback.pml", " own.best = (next == attesting);", "", broken},
		{"an unapplied height spends no budget", "rollback.pml", "own.spent++; here = unapplied", "here = unapplied", broken},
		{"a member trains on from an unapplied height", "rollback.pml", "here == applied && next", "here != waiting && next", broken},
		{"a member gives up with no rollback due", "rollback.pml", " && (rollbackSigned || rollsBack)", "", stuck},
		{"who has applied refuses a bare rollback", "rollback.pml", "count(applied) + count(unapplied)", "count(unapplied)", stuck},
	} {
		t.Run(bug.name, func(t *testing.T) {
			model := read(t, bug.model)
			if n := strings.Count(model, bug.right); n != 1 {
				t.Fatalf("%s holds %q %d times", bug.model, bug.right, n)
			}
			if report := search(t, strings.Replace(model, bug.right, bug.wrong, 1)); !strings.Contains(report, "pan:1: "+bug.want) {
				t.Errorf("want %q, got:\n%s", bug.want, report)
			}
		})
	}
}

func read(t *testing.T, name string) string {
	t.Helper()
	model, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	return string(model)
}

// search returns the report of the verifier that Spin generates and compiles.
func search(t *testing.T, model string) string {
	t.Helper()
	for _, program := range []string{"spin", "gcc"} {
		if _, err := exec.LookPath(program); err != nil {
			t.Skipf("this needs %s", program)
		}
	}
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "model.pml"), []byte(model), 0o600); err != nil {
		t.Fatal(err)
	}
	spin := exec.CommandContext(t.Context(), "spin", "-search", "-O0", "model.pml")
	spin.Dir = dir
	report, err := spin.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, report)
	}
	return string(report)
}
