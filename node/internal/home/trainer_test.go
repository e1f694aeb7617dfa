package home

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestATrainerIsKeptAsTheAdminsShellFindsIt(t *testing.T) {
	// A virtual environment's python is a link, and is that environment's only under the link's own path.
	bin := t.TempDir()
	python := filepath.Join(bin, "python")
	if err := os.Symlink(os.Args[0], python); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", bin)
	t.Setenv("PYTHONPATH", "/srv/lib")
	t.Setenv("LD_LIBRARY_PATH", "")
	for line, want := range map[string]string{"python train.py": python, "./train.py -v": "./train.py", "missing train.py": "missing"} {
		got, err := NewTrainer(line)
		if err != nil || got.Command[0] != want || len(got.Command) != 2 || !slices.Equal(got.Env, []string{"PATH=" + bin, "PYTHONPATH=/srv/lib"}) {
			t.Errorf("%s gives %+v and %v", line, got, err)
		}
	}
}
