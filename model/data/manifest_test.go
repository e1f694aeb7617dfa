package data

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

const cleanManifest = "path,label,patient\nscans/000.png,benign,007\nscans/001.png,malignant,007\nscans/002.png,benign,P2\nscans/003.png,benign,P3\n"

func manifestFile(t *testing.T, text string) string {
	return filepath.Join(tree{"labels.csv": []byte(text)}.with("scans", 4).write(t), "labels.csv")
}

func described(set *Set) (rows []string) {
	for i := range set.Len() {
		rows = append(rows, fmt.Sprint(set.Name(i), " ", strings.ToLower(set.Classes()[set.Label(i)]), " ", set.Patient(i)))
	}
	return rows
}

func savedManifests() map[string]string {
	replace := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(cleanManifest) }
	return map[string]string{
		"clean":             cleanManifest,
		"semicolons":        replace(",", ";"),
		"BOM and CRLF":      "\uFEFF" + replace("\n", "\r\n"),
		"old Mac":           replace("\n", "\r"),
		"UTF-16 with tabs":  must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(replace(",", "\t"))),
		"a title":           "Cases, \"final\" list,,\n,,\n" + cleanManifest,
		"empty rows":        replace("\n", "\n,,\n\n"),
		"case and spaces":   replace("path,label,patient", " Path , LABEL,Patient_ID ", ",benign,P2", ", Benign ,p2 "),
		"backslashes":       replace("scans/", `.\Scans\`),
		"bare stems":        replace("scans/", "", ".png", ""),
		"stems as numbers":  replace("scans/00", "", ".png", "", "malignant,007", "malignant,7"),
		"other order":       "patient,notes,label,path\nP3,\"a, b\nc\",benign,scans/003.png\nP2,,benign,scans/002.png\n7,,malignant,scans/001.png\n7,,benign,scans/000.png",
		"a repeated row":    cleanManifest + "scans/003.png,benign,P3\n",
		"trailing commas":   replace("\n", ",,\n"),
		"Excel's separator": "sep=;\n" + replace(",", ";"),
	}
}

func TestEveryWayOfSavingAManifestGivesTheSameData(t *testing.T) {
	for name, text := range savedManifests() {
		src := open(t, manifestFile(t, text), Options{Size: 4})
		equal(t, name, described(src.All), []string{"scans/000.png benign 7", "scans/001.png malignant 7", "scans/002.png benign p2", "scans/003.png benign p3"})
		equal(t, name+" skipped", src.Skipped, []Skipped{})
	}
}

func TestManifestFlags(t *testing.T) {
	path := manifestFile(t, "Image,Finding,MRN,split\n000,0,a,Train\n001,1.0,b,val\n002,1,c,TEST\n003,2,d,test\n")
	src := open(t, path, Options{Classes: []string{"ill", "well"}, Arrangement: Arrangement{
		PathColumn: "image", LabelColumn: "finding", PatientColumn: "mrn", ClassMap: []string{"0=well", "1=ill"}, Exclude: []string{"003.*"},
	}})
	equal(t, "training", described(src.Train), []string{"scans/000.png well a"})
	equal(t, "validation", described(src.Validation), []string{"scans/001.png ill b"})
	equal(t, "test", described(src.Test), []string{"scans/002.png ill c"})
}

func TestRowsThatGiveNoImageAreListed(t *testing.T) {
	src := open(t, manifestFile(t, strings.Replace(cleanManifest, "benign,P3", "N/A,P3", 1)+"gone.png,benign,P4\n"), Options{})
	if src.All.Len() != 3 || len(src.Skipped) != 2 || src.Skipped[0].Reason != "line 5 gives it no label" || !strings.HasPrefix(src.Skipped[1].Reason, "line 6 names it") {
		t.Errorf("read %d images, and skipped %v", src.All.Len(), src.Skipped)
	}
}

func TestAmbiguousManifestsNameTheLine(t *testing.T) {
	for want, text := range map[string]string{
		`no header with the columns "path" and "label"`:       "file,class\n",
		`line 2 has two columns for "label"`:                  "title\npath,label,Label\n",
		"line 6 has 4 cells and the header has 3":             cleanManifest + "x.png,benign,Doe, Jo\n",
		"line 6 has a stray or unclosed quote":                cleanManifest + "\"x.png,benign,P4\n",
		"line 6 is not UTF-8":                                 cleanManifest + "x.png,b\xe9nin,P4\n",
		"line 6 has the patient id 1.23E+11":                  cleanManifest + "x.png,benign,1.23E+11\n",
		`line 2 has the split "holdout"`:                      "path,label,split\nx.png,a,holdout\n",
		"line 6 gives 003 another label, patient or split th": cleanManifest + "003,malignant,P3\n",
	} {
		refused(t, manifestFile(t, text), Options{}, want)
	}
	twins := tree{"labels.csv": []byte("path,label\n000,a\n")}.with("left", 1).with("right", 1).write(t)
	refused(t, filepath.Join(twins, "labels.csv"), Options{}, `line 2: "000" could be left/000.png or right/000.png`)
	refused(t, manifestFile(t, cleanManifest), Options{Arrangement: Arrangement{PatientColumn: "mrn"}}, `line 1 has no column "mrn"`)
	refused(t, manifestFile(t, cleanManifest), Options{Classes: []string{"benign", "cancer"}}, `--class-map "malignant=NAME"`)
}

func FuzzManifest(f *testing.F) {
	for _, text := range savedManifests() {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		rows, err := readRows(strings.NewReader(text), Options{})
		if err != nil && !strings.Contains(err.Error(), "; ") {
			t.Errorf("%v gives no next step", err)
		}
		for i, r := range rows {
			if r.line < 2 || i > 0 && r.line <= rows[i-1].line || r.path != strings.TrimSpace(r.path) {
				t.Errorf("row %d is %+v", i, r)
			}
		}
	})
}

func TestReportsSurviveAManifest(t *testing.T) {
	want := []string{`A "ground-glass" area, 3 cm; stable.`, "Heart: normal.\n\nLungs:\tclear.", "Größe 5 µm — 肺は正常 🫁", ""}
	text := "path,label,Report\n"
	for i, report := range want {
		text += fmt.Sprintf("scans/00%d.png,class%d,\"%s\"\n", i, i%2, strings.ReplaceAll(report, `"`, `""`))
	}
	for name, saved := range map[string]string{
		"clean":        text,
		"BOM and CRLF": "\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n"),
		"UTF-16":       must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)),
	} {
		set := open(t, manifestFile(t, saved), Options{Size: 4}).All
		var got []string
		for i := range set.Len() {
			got = append(got, set.Report(i))
		}
		equal(t, name, got, want)
	}
}

func TestReportsMayBePastedOrMissingInASecondPart(t *testing.T) {
	text := "path,label,report\nscans/000.png,a,\"\nClear, bilaterally.\n\"\npath,label\nscans/001.png,b\n"
	set := open(t, manifestFile(t, text), Options{Size: 4}).All
	equal(t, "reports", []string{set.Report(0), set.Report(1)}, []string{"Clear, bilaterally.", ""})
}
