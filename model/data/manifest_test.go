package data

import (
	"fmt"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/text/encoding/charmap"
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
		"pipes":             replace(",", "|"),
		"guarded ids":       replace("007", `"=""007"""`),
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
		PathColumn: "image", LabelColumn: Columns{"finding"}, PatientColumn: "mrn", ClassMap: []string{"0=well", "1=ill"}, Exclude: []string{"003.*"},
	}})
	equal(t, "training", described(src.Train), []string{"scans/000.png well a"})
	equal(t, "validation", described(src.Validation), []string{"scans/001.png ill b"})
	equal(t, "test", described(src.Test), []string{"scans/002.png ill c"})
}

func TestRowsThatGiveNoImageAreListed(t *testing.T) {
	src := open(t, manifestFile(t, strings.Replace(cleanManifest, "benign,P3", ",P3", 1)+"gone.png,benign,P4\n"), Options{})
	if src.All.Len() != 3 || len(src.Skipped) != 2 || src.Skipped[0].Reason != "line 5 gives it no label" || !strings.HasPrefix(src.Skipped[1].Reason, "line 6 names it") {
		t.Errorf("read %d images, and skipped %v", src.All.Len(), src.Skipped)
	}
}

func TestAmbiguousManifestsNameTheLine(t *testing.T) {
	for want, text := range map[string]string{
		`no header with the columns "path" and "label"`:          "file,class\n",
		`line 2 has two columns for "label"`:                     "title\npath,label,Label\n",
		"line 6 has 4 cells and the header has 3":                cleanManifest + "x.png,benign,Doe, Jo\n",
		"line 6 has a stray or unclosed quote":                   cleanManifest + "\"x.png,benign,P4\n",
		"line 7 has letters that are damaged":                    "\uFEFF" + cleanManifest + "x.png,bénin,P4\ny.png,b\xe9nin,P4\n",
		"line 6 has a formula with no value (#REF!)":             cleanManifest + "x.png,#REF!,P4\n",
		`line 1 has no column "label", only ["path" "problems"]`: "path,problems\nx.png,a;b;c;d\n",
		`the likeliest, line 2, has ["file" "problems"]`:         "Cases\nfile,problems\nx.png,a;b;c;d\n",
		"has no rows below its header on line 1":                 "path,label\n,\n",
		"line 6 has the patient id 1.23E+11":                     cleanManifest + "x.png,benign,1.23E+11\n",
		`line 2 has the split "holdout"`:                         "path,label,split\nx.png,a,holdout\n",
		"line 6 gives scans/003.png another patient or split":    cleanManifest + "003,benign,P4\n",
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
		table, err := parseCSV([]byte(text), Options{})
		if err != nil {
			if !strings.Contains(err.Error(), "; ") {
				t.Errorf("%v gives no next step", err)
			}
			return
		}
		rows := table.rows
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

func TestAccentsSurviveWhereverTheyFirstStand(t *testing.T) {
	for _, above := range []int{0, 400} {
		text := "path;label\r\n" + strings.Repeat("000;malin\r\n", 1+above) + "001;malin\r\n002;bénin\r\n003;bénin"
		for name, saved := range map[string]string{"UTF-8": text, "Windows-1252": must(charmap.Windows1252.NewEncoder().String(text))} {
			all := open(t, manifestFile(t, saved), Options{Size: 4}).All
			equal(t, name, all.Classes(), []string{"bénin", "malin"})
			equal(t, name, all.Counts(), []int{2, 2})
		}
	}
	equal(t, "the last letter", open(t, manifestFile(t, "path,label\n000,opacité"), Options{Size: 4}).All.Classes(), []string{"opacité"})
}

func TestPathsMayBeginWithTheSheetsOwnFolder(t *testing.T) {
	for _, start := range []string{"set-small/", `Data\Set-Small\`, "./set-small/"} {
		sheet := fmt.Sprintf("path,label\n%strain/p1/000.png,a\n%[1]strain/p2/000,b\nother/train/p3/000.png,b\n", start)
		root := tree{"data/set-small/train.csv": []byte(sheet)}.with("data/set-small/train/p1", 1).with("data/set-small/train/p2", 1).with("data/set-small/train/p3", 1).write(t)
		t.Chdir(filepath.Join(root, "data", "set-small"))
		src := open(t, "train.csv", Options{Size: 4})
		equal(t, start, described(src.All), []string{"train/p1/000.png a ", "train/p2/000.png b "})
		if len(src.Skipped) != 1 || !strings.Contains(src.Skipped[0].Reason, "line 4 names it, and no file or folder below") {
			t.Errorf("skipped %v", src.Skipped)
		}
	}
}

func TestARowMayNameAFolder(t *testing.T) {
	for _, sheet := range []string{"scans/00,a\nscans/01/,a\nSCANS\\02,b\nscans/03,b\n", "0,a\n1,a\n2,b\n3,b\n"} {
		files := tree{"labels.csv": []byte("path,label\n" + sheet), "scans/00/notes.txt": []byte("seen")}
		for folder := range 4 {
			files.with(fmt.Sprintf("scans/0%d/study", folder), 2) // whose stems are 0 and 1 too
		}
		all := open(t, filepath.Join(files.write(t), "labels.csv"), Options{Size: 4}).All
		equal(t, "images by class", all.Counts(), []int{4, 4})
		equal(t, "series, and the class of the third", []int{all.Patients(), all.Label(4)}, []int{4, 1})
	}
	classes := tree{"labels.csv": []byte("path,label\nx,a\ny,b\n")}.with("x", 3).with("y", 3).write(t)
	if all := open(t, filepath.Join(classes, "labels.csv"), Options{Size: 4}).All; all.Patients() != 6 {
		t.Errorf("the images of two class folders count as %d patients", all.Patients())
	}
	refused(t, manifestFile(t, "path,label\nscans,a\n001,b\n"), Options{}, "lines 2 and 3 give scans/001.png several findings")
}

func TestASplitColumnIsUsedOrNamed(t *testing.T) {
	sheet := func(heading string, cells ...any) string {
		return manifestFile(t, fmt.Sprintf("path,label,"+heading+"\n000,a,%s\n001,a,%s\n002,b,%s\n003,b,%s\n", cells...))
	}
	path := sheet("set", "train", "Test", "train", "val")
	src := open(t, path, Options{Size: 4, Arrangement: Arrangement{SplitColumn: "Set"}})
	equal(t, "test images", names(src.Test), []string{"scans/001.png"})
	equal(t, "the warning", []string{warned(src, "The column")}, []string{""})
	for path, want := range map[string]string{
		path:                                     `; add --split-column "set"`,
		sheet("cohort", "", "test", "", ""):      `; add --split-column "cohort"`,
		sheet("is_test", "0", "1", "0", "0"):     `; write train, val or test in its cells, and add --split-column "is_test"`,
		sheet("fold", "0", "1", "2", "3"):        `--split-column "fold"`,
		sheet("test", "CT", "PCR", "CT", "CT"):   "",
		sheet("read", "valid", "valid", "", "?"): "",
	} {
		if got := warned(open(t, path, Options{Size: 4}), "The column"); !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("the warning is %q, want %q", got, want)
		}
	}
	refused(t, path, Options{Arrangement: Arrangement{SplitColumn: "part"}}, "name the right one with --split-column")
}

func longManifest() []byte {
	return []byte("path,label\n" + strings.Repeat("scans/000.png,benign\n", maxImages+1))
}

func TestTooManyRowsAreRefusedBeforeAnyIsKept(t *testing.T) {
	text := longManifest()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := parseCSV(text, Options{})
	runtime.ReadMemStats(&after)
	if used := after.TotalAlloc - before.TotalAlloc; err == nil || !strings.Contains(err.Error(), "more than 2000000 rows") || used > 5*uint64(len(text)) {
		t.Errorf("got %v, after allocating %d bytes for a file of %d", err, used, len(text))
	}
}

func BenchmarkRefusingTooManyRows(b *testing.B) {
	text := longManifest()
	for b.ReportAllocs(); b.Loop(); {
		if _, err := parseCSV(text, Options{}); err == nil {
			b.Fatal("it was read")
		}
	}
}
