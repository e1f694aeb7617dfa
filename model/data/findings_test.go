package data

import (
	"archive/zip"
	"fmt"
	"image"
	"image/png"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/xuri/excelize/v2"
)

// findingsFolder holds a.png to e.png, and a sheet.
func findingsFolder(t testing.TB, sheet string) string {
	dir := t.TempDir()
	for i, name := range "abcde" {
		picture := image.NewGray(image.Rect(0, 0, 4, 4))
		picture.Pix[i] = 255
		file, err := os.Create(filepath.Join(dir, string(name)+".png"))
		if err != nil || png.Encode(file, picture) != nil || file.Close() != nil {
			t.Fatal("an image cannot be written")
		}
	}
	path := filepath.Join(dir, "labels.csv")
	if err := os.WriteFile(path, []byte(sheet), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// readMarked gives the findings and each image's marks, or else the error.
func readMarked(t *testing.T, path string, o Options) (text, warnings string) {
	source, err := OpenEither(t.Context(), path, o)
	if err != nil {
		return err.Error(), ""
	}
	defer source.Close() //nolint:errcheck // only read
	text = strings.Join(source.All.Classes(), "/")
	for _, sample := range source.All.samples {
		text += " " + sample.marks
	}
	if err := source.All.checkFindings(); err != nil {
		source.Warnings = append(source.Warnings, err.Error())
	}
	return text, strings.Join(source.Warnings, "\n")
}

func TestEveryLayoutOfFindingsGivesTheSameMarks(t *testing.T) {
	const want = "Effusion/Lung mass 00 10 01 11"
	columns := Arrangement{LabelColumn: Columns{"Lung mass", "Effusion"}}
	cells := func(none, one, other, both string) string {
		return fmt.Sprintf("path,label\na.png,%s\nb.png,%s\nc.png,%s\nd.png,%s\n", none, one, other, both)
	}
	for sheet, a := range map[string]Arrangement{
		cells("No Finding", "Effusion", "Lung mass", "Effusion|Lung mass"):                                    {},
		cells("normal", "Effusion", "Lung mass", "lung_mass ; Effusion;"):                                     {},
		cells("none", "Effusion", "Lung mass", `"Effusion, Lung mass"`):                                       {},
		cells("-", "Effusion", "Lung mass", "Effusion + Lung mass"):                                           {},
		cells("0", "Effusion", "Lung mass", "\"Effusion\nLung mass\""):                                        {},
		cells("[]", "['Effusion']", "['Lung mass']", `"['Effusion', 'Lung mass']"`):                           {},
		cells("", "Effusion", "Lung mass", "Effusion~Lung mass"):                                              {LabelSeparator: "~", ClassMap: []string{"=0"}},
		cells("clear", "fluid", "Lung mass", "fluid|Lung mass"):                                               {ClassMap: []string{"clear=normal", "fluid=Effusion"}},
		cells("No finding", "Effusion", "Lung mass", "Lung mass") + "d.png,Effusion\n" + "b.png,No finding\n": {},
		"path,Lung mass,Effusion\na.png,0,0\nb.png,0.0,1.0\nc.png,yes,no\nd.png,TRUE,1\n":                     columns,
		"path,Lung mass,Effusion\na.png,,\nb.png,,x\nc.png,x,\nd.png,x,x\n":                                   columns,
		"path,Lung mass,Effusion\na.png,,0\nb.png,0,-1\nc.png,1,\nd.png,1,1\n":                                {LabelColumn: columns.LabelColumn, ClassMap: []string{"=0", "-1=1"}},
		"path,No Finding,Lung mass,Effusion\na.png,1,,\nb.png,,0,1\nc.png,,1,0\nd.png,,1,1\n":                 {LabelColumn: Columns{"No Finding", "Lung mass", "Effusion"}},
	} {
		if got, _ := readMarked(t, findingsFolder(t, sheet), Options{Arrangement: a}); got != want {
			t.Errorf("%q gives %s", sheet, got)
		}
	}
	path := findingsFolder(t, "path,first,second\na.png,normal,\nb.png,Effusion,\nc.png,Lung mass,\nd.png,Lung mass,Effusion\n")
	if got, _ := readMarked(t, path, Options{Multilabel: true, Arrangement: Arrangement{LabelColumn: Columns{"first", "second"}}}); got != want {
		t.Errorf("names in two columns give %s", got)
	}
	book := excelize.NewFile()
	for i, row := range [][]any{{"path", "Lung mass", "Effusion"}, {"a.png", 0, false}, {"b.png", 0, true}, {"c.png", 1, 0}, {"d.png", 1, 1}} {
		if err := book.SetSheetRow("Sheet1", fmt.Sprint("A", i+1), &row); err != nil {
			t.Fatal(err)
		}
	}
	if err := book.SaveAs(path + ".xlsx"); err != nil {
		t.Fatal(err)
	}
	if got, _ := readMarked(t, path+".xlsx", Options{Arrangement: columns}); got != want {
		t.Errorf("a workbook gives %s", got)
	}
}

func TestFindingsThatAreUnknownOrAtFault(t *testing.T) {
	columns := Options{Multilabel: true, Arrangement: Arrangement{LabelColumn: Columns{"A", "B"}}}
	known := Options{Multilabel: true, Classes: []string{"B", "A"}}
	for _, c := range []struct {
		sheet         string
		o             Options
		want, warning string
	}{
		{"path,A,B\na.png,1,\nb.png,(1),0\nc.png,0,1\nd.png,NA,", columns, "A/B 1? ?0 01", "4 of the 8 labels"},
		{"path,label\na.png,A?|B\nb.png,A\nc.png,\nd.png,normal", Options{}, "A/B ?1 10 00", "Left out for no label"},
		{"path,label\na.png,\"A, B\"\na.png,C\nb.png,A", Options{}, "A/A, B/C 011 100", ""},
		{"path,label\na.png,0 2\nb.png,0\nc.png,2", Options{}, "0/2 11 10 01", "read as 2 findings"},
		{"path,label\na.png,A|C\nb.png,B|A\nc.png,C", known, "B/A 01 11 00", `ignored: 1, such as ["C"]`},
		{"path,label\na.png,A|Bee\nb.png,normal", known, "B/A ?1 ?0", `unknown on every image: ["B"]`},
		{"path,label\na.png,A\nb.png,normal", known, "B/A 01 00", `no image with the finding "B"`},
		{"path,A\na.png,1\nb.png,0", Options{Multilabel: true, Classes: known.Classes, Arrangement: Arrangement{LabelColumn: Columns{"A"}}}, "B/A ?1 ?0", "Never named"},
		{"path,A,B\na.png,1,1\nb.png,0,", columns, "A/B 11 0?", `known to lack the finding "B"`},
		{"path,A,B\na.png,1,1\nb.png,0,2", columns, `line 3 has "2"`, ""},
		{"path,label\na.png,normal", Options{Multilabel: true}, "names no finding", ""},
	} {
		if got, warnings := readMarked(t, findingsFolder(t, c.sheet), c.o); !strings.Contains(got, c.want) || !strings.Contains(warnings, c.warning) {
			t.Errorf("%q gives %s, with the warnings\n%s", c.sheet, got, warnings)
		}
	}
}

func TestAnArchiveOfFindings(t *testing.T) {
	write := func(header, labels string) string {
		path := filepath.Join(t.TempDir(), "chest.npz")
		file, _ := os.Create(path)
		archive := zip.NewWriter(file)
		for name, array := range map[string][2]string{"images": {"'|u1', 'fortran_order': False, 'shape': (3, 1, 2)", "abcdef"}, "labels": {header, labels}} {
			w, _ := archive.Create("train_" + name + ".npy")
			fmt.Fprintf(w, "\x93NUMPY\x01\x00v\x00%-117s\n%s", "{'descr': "+array[0]+"}", array[1])
		}
		if archive.Close() != nil || file.Close() != nil {
			t.Fatal("the archive cannot be written")
		}
		return path
	}
	named := Options{Multilabel: true, Arrangement: Arrangement{ClassMap: []string{"0=Mass", "1=Edema"}}}
	for _, c := range []struct {
		header, labels string
		o              Options
		want           string
	}{
		{"'|i1', 'fortran_order': False, 'shape': (3, 2)", "\x01\x01\x00\xff\x01\x00", Options{}, "0/1 11 0? 10"},
		{"'>i2', 'fortran_order': True, 'shape': (3, 2)", "\x00\x01\x00\x00\x00\x01\x00\x01\xff\xff\x00\x00", named, "Edema/Mass 11 ?0 01"},
		{"'|u1', 'fortran_order': False, 'shape': (3, 2)", "\x01\x01\x00\x02\x01\x00", Options{}, "above 1 at train_labels[1, 1]"},
		{"'|u1', 'fortran_order': False, 'shape': (3, 1)", "\x01\x01\x00", named, "has one class for each"},
	} {
		if got, _ := readMarked(t, write(c.header, c.labels), c.o); !strings.Contains(got, c.want) {
			t.Errorf("%s gives %s", c.header, got)
		}
	}
}

func FuzzFindings(f *testing.F) {
	f.Add("A|B", "['A', \"B\"]", "A?", "")
	f.Add("1", "", "-1", "0")
	f.Fuzz(func(t *testing.T, a, b, c, d string) {
		for _, headings := range [][]string{{"label"}, {"A", "B"}} {
			rows := []findingRow{{1, "x", []string{a, b}[:len(headings)]}, {2, "y", []string{c, d}[:len(headings)]}, {3, "x", []string{d, a}[:len(headings)]}}
			l := newListing()
			marks, err := l.readFindings(headings, rows, Options{})
			if err == nil && (marks[0] != marks[2] || len(marks[1]) != len(l.findings) || slices.Contains(l.findings, "")) {
				t.Errorf("the findings %q have the marks %q", l.findings, marks)
			}
		}
	})
}
