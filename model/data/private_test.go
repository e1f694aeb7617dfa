package data

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestUnderPrivacyOneRowChangesNoOther(t *testing.T) {
	columns := Arrangement{LabelColumn: Columns{"A", "B"}}
	for _, c := range []struct {
		sheet, more   string
		a             Arrangement
		without, with string
	}{
		{"path,label\na.png,A|C\nb.png,normal", "B", Arrangement{}, "10 00", "10 00 01"},
		{"path,label\na.png,A\nb.png,normal", "C", Arrangement{}, "10 00", "10 00 00"},
		{"path,A,B\na.png,x,\nb.png,,x", "0,-1", columns, "--class-map =0", "1? ?1 0?"},
		{"path,A,B\na.png,x,\nb.png,,x", "0,-1", Arrangement{LabelColumn: columns.LabelColumn, ClassMap: []string{"=0"}}, "10 01", "10 01 0?"},
		{"path,C,B\na.png,no,no\nb.png,no,no", "no,yes", Arrangement{LabelColumn: Columns{"C", "B"}}, "?0 ?0", "?0 ?0 ?1"},
		{"path,label\na.png,\"A, C\"\nb.png,B", "A|B", Arrangement{}, "--label-separator", "00 01 11"},
		{"path,label\na.png,\"A, C\"\nb.png,B", "A|B", Arrangement{LabelSeparator: ","}, "10 01", "10 01 00"},
		{"path,label\na.png,1\nb.png,0", "B", Arrangement{}, "gives no image a class", "00 00 01"},
	} {
		o := Options{Multilabel: true, Private: true, Classes: []string{"A", "B"}, Arrangement: c.a}
		for sheet, want := range map[string]string{c.sheet: c.without, c.sheet + "\nc.png," + c.more: c.with} {
			if got, _ := readMarked(t, findingsFolder(t, sheet), o); !strings.Contains(got, want) {
				t.Errorf("%q gives %s, want %s", sheet, got, want)
			}
		}
	}
	if labels := labelMarks([]string{"11", "10", "00"}, 2, true); labels["11"] != 0 {
		t.Errorf("an image's class goes by the others': %v", labels)
	}
}

func TestUnderPrivacyFilesAreNotGuessedFromTheirNeighbours(t *testing.T) {
	path := findingsFolder(t, "path,label\na,A\nb,B")
	if err := os.CopyFS(filepath.Join(filepath.Dir(path), "a"), os.DirFS(filepath.Dir(findingsFolder(t, "")))); err != nil {
		t.Fatal(err)
	}
	o := Options{Private: true, Arrangement: Arrangement{Exclude: []string{"a/a.png", "a/b.png"}}}
	if got, _ := readMarked(t, path, o); !strings.Contains(got, "could be a or a.png") {
		t.Errorf("an id of both a file and a folder gives %s", got)
	}
}

func TestUnderPrivacyADamagedFileSpoilsNoNeighbour(t *testing.T) {
	o := byCase
	o.Private = true
	refused(t, tree{"b/s/5.dcm": nil}.withSeries("a/s/", 1).withSeries("b/s/", 2).write(t), o, "b/s/5.dcm, and under privacy")
}
