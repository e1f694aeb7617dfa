package data

import (
	"path/filepath"
	"strings"
	"testing"
)

func TestAnErrorMayNameFilesUnlessItIsKnownNotTo(t *testing.T) {
	// Folders of patients, taken for classes.
	dir := tree{}.with("Lovelace", 2).with("Turing", 2).write(t)
	_, err := Open(t.Context(), dir, Options{Classes: []string{"well", "ill"}})
	if err == nil || !strings.Contains(err.Error(), "Turing") && !strings.Contains(err.Error(), "Lovelace") || !MayNameFiles(err) {
		t.Errorf("an unknown class gives %v, which must be marked as naming files", err)
	}
	blocked := filepath.Join(tree{"file": []byte("x")}.write(t), "file", "cache")
	for path, o := range map[string]Options{filepath.Join(dir, "absent"): {}, dir: {Cache: blocked}} {
		if _, err := Open(t.Context(), path, o); err == nil || MayNameFiles(err) {
			t.Errorf("%v quotes nothing of the data, and should be fit for a log", err)
		}
	}
}
